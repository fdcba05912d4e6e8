#ifndef KILN_COMPILER_PASSES_REQUANTIZATION_H_
#define KILN_COMPILER_PASSES_REQUANTIZATION_H_

// What passes share about how a sum of bytes becomes a byte again.

#include <limits>
#include <optional>

#include "compiler/graph/graph.h"

namespace kiln::passes {

inline constexpr int kByteLevels = 256;

// Whether a Map's body rounds floats to bytes.
bool Quantizes(const Expr& body);

// The elements of an expression of constants over `axes`.
Tensor Evaluated(const Expr& expr, const Index& axes);

// Their largest magnitude, or infinity if one is a NaN.
double Largest(const Expr& expr, const Index& axes);

// The largest magnitude of a sum of products of bytes, if it is one.
std::optional<double> Reach(const Node& node);

// clamp(sum * slope + offset, low, high), perhaps rounded to a whole number.
struct Line {
  Expr slope;  // f64, as is the offset
  Expr offset;
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  bool rounded = false;
};

// Of an i32 sum and of constants.
std::optional<Line> MatchLine(const Expr& e);

// Float arithmetic itself misplaces about one result in 100,000, those within
// its rounding error of a tie. Where the two differ much more often than that,
// as when round scales make exact ties common, the floats must decide.
bool AgreeButForRounding(const Expr& floats, const Expr& fixed,
                         const Line& line, Index axes, double reach);

}  // namespace kiln::passes

#endif  // KILN_COMPILER_PASSES_REQUANTIZATION_H_
