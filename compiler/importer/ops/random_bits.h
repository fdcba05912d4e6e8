#ifndef KILN_COMPILER_IMPORTER_OPS_RANDOM_BITS_H_
#define KILN_COMPILER_IMPORTER_OPS_RANDOM_BITS_H_

#include <optional>

#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"

namespace kiln::importer {

// A counter-based generator (SplitMix64): each draw depends only on its
// counter, so results do not depend on the order or the number of threads.
class RandomBits {
 public:
  // The stream depends on the run's seed, on the enclosing iterations, and on
  // the node's seed attribute or, when `seed` is absent, on its output's name.
  RandomBits(GraphBuilder& b, std::optional<double> seed);

  Expr Bits(Dim counter) const;  // u64
  // In [0, 1), in the type that arithmetic on `dtype`, a float, happens in.
  Expr Uniform(DType dtype, Dim counter) const;

 private:
  Expr key_;
};

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_OPS_RANDOM_BITS_H_
