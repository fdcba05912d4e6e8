#ifndef KILN_COMPILER_BUNDLE_C_HEADER_H_
#define KILN_COMPILER_BUNDLE_C_HEADER_H_

#include <string>
#include <string_view>

#include "compiler/pipeline/compile.h"

namespace kiln {

// After NAME: the weights inside a library.
inline constexpr std::string_view kEmbeddedWeightsSuffix = "_weights";

// NAME.h, which needs no other header of Kiln's.
std::string CHeader(const Bundle& bundle, bool declare_embedded_weights);

}  // namespace kiln

#endif  // KILN_COMPILER_BUNDLE_C_HEADER_H_
