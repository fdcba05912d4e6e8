#ifndef KILN_COMPILER_KERNELS_BYTE_PRODUCT_H_
#define KILN_COMPILER_KERNELS_BYTE_PRODUCT_H_

#include "compiler/analysis/microcontroller.h"
#include "compiler/kernels/emitter.h"
#include "compiler/kernels/nest.h"

namespace kiln::kernels {

// A generator, as those of generators.h, for microcontrollers.
Dim EmitByteProduct(Emitter& e, const Node& node, const ByteProduct& product,
                    const Expr& destination, TaskRange range);

}  // namespace kiln::kernels

#endif  // KILN_COMPILER_KERNELS_BYTE_PRODUCT_H_
