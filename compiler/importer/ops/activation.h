#ifndef KILN_COMPILER_IMPORTER_OPS_ACTIVATION_H_
#define KILN_COMPILER_IMPORTER_OPS_ACTIVATION_H_

#include <array>
#include <string_view>

#include "compiler/graph/expr.h"
#include "compiler/support/status.h"

namespace kiln::importer {

// Activation functions of one element, for the operators that apply them
// along with other work.

Expr Gelu(const Expr& x);
Expr TanhGelu(const Expr& x);
Expr Swish(const Expr& x, double alpha = 1);

// An activation that an attribute names, as in RNNs and fused operators.
class Activation {
 public:
  // Finds it regardless of case, with its default parameters.
  static absl::StatusOr<Activation> Named(std::string_view name);

  Expr operator()(const Expr& x) const;

  int parameter_count() const { return parameter_count_; }
  void set_parameter(int k, double value) { parameters_.at(k) = value; }

 private:
  using Function = Expr (*)(const Expr& x, double alpha, double beta);

  Activation(Function function, int parameter_count, double alpha, double beta)
      : function_(function),
        parameter_count_(parameter_count),
        parameters_{alpha, beta} {}

  Function function_;
  int parameter_count_;
  std::array<double, 2> parameters_;
};

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_OPS_ACTIVATION_H_
