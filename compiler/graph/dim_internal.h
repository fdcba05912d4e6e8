#ifndef KILN_COMPILER_GRAPH_DIM_INTERNAL_H_
#define KILN_COMPILER_GRAPH_DIM_INTERNAL_H_

// What the files that implement Dim share.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "compiler/graph/dim.h"

namespace kiln {

struct Dim::Rep {
  int64_t offset = 0;
  std::vector<DimTerm> terms;
  const DimAtom* atom = nullptr;
  size_t hash = 0;
  uint64_t magnitude = 0;  // of the largest coefficient or the offset
  uint64_t axes = 0;       // see AxisBit
  int depth = 0;           // of the most deeply nested atom
  bool has_runtime_symbols = false;
  // Whether the value may lie near an end of i64, as a Slice's bounds do.
  // Arithmetic on anything else is taken not to overflow.
  bool near_lowest = false;
  bool near_highest = false;

  mutable bool has_bounds = false;
  mutable int64_t lower = kNoLowerBound;
  mutable int64_t upper = kNoUpperBound;
};

namespace dim_internal {

using Kind = DimAtom::Kind;

inline constexpr int kLastAxisBit = 63;  // shared by all later positions
inline uint64_t AxisBit(int position) {
  return uint64_t{1} << (position < kLastAxisBit ? position : kLastAxisBit);
}

// A polynomial with a number this large may have wrapped, so the algebra of the
// integers does not apply to it.
inline constexpr uint64_t kExtreme = uint64_t{1} << 48;
inline bool IsExtreme(Dim dim) { return dim.rep().magnitude >= kExtreme; }
inline bool MayOverflow(Dim dim) {
  return IsExtreme(dim) ||
         (!dim.has_axes() && (dim.rep().near_lowest || dim.rep().near_highest));
}

// Neither simplifies. The terms may come in any order, and may repeat.
Dim MakePolynomial(int64_t offset, std::vector<DimTerm> terms);
Dim MakeAtom(Kind kind, Dim a, Dim b, int64_t lower, int64_t upper);

// A total order by structure: negative, zero or positive.
int Compare(Dim a, Dim b);

// Nothing if the product would be extreme, or too long to multiply out.
std::optional<Dim> ExactProduct(Dim a, Dim b);

struct Division {
  Dim quotient;
  Dim remainder;
};
// Takes out of `a` the terms that are multiples of `b`, which is not 0.
Division DividePolynomial(Dim a, Dim b);
std::optional<Dim> ExactQuotient(Dim a, Dim b);

// The value of FloorDiv on numbers.
int64_t FloorDivide(int64_t a, int64_t b);

// Fills in the bounds of a polynomial.
void ComputeBounds(Dim dim);

// Whether 0 <= value < divisor wherever the axes of `context` exist and the
// divisor is not 0.
bool ProvablyRemainder(Dim value, Dim divisor, Dim context);

// Substitute, remembering its results from one Dim to the next.
class Substitution {
 public:
  using Replacement = absl::FunctionRef<std::optional<Dim>(Dim leaf)>;
  Substitution(Replacement replacement, bool only_axes)
      : replacement_(replacement), only_axes_(only_axes) {}
  Dim operator()(Dim dim);

 private:
  Dim OfAtom(Dim dim);

  Replacement replacement_;
  bool only_axes_;
  absl::flat_hash_map<Dim, Dim> done_;
};

// The polynomial as text, given the text of each of its atoms.
std::string Format(Dim dim, absl::FunctionRef<std::string(Dim atom)> name);
// "floordiv", "min", "max" or "broadcast".
const char* FunctionName(Kind kind);
// The simplifying function of that kind.
Dim ApplyFunction(Kind kind, Dim a, Dim b);

inline bool IsLeaf(const DimAtom& atom) { return atom.kind <= Kind::kAxis; }

}  // namespace dim_internal
}  // namespace kiln

#endif  // KILN_COMPILER_GRAPH_DIM_INTERNAL_H_
