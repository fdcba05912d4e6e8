#ifndef KILN_COMPILER_GRAPH_DIM_H_
#define KILN_COMPILER_GRAPH_DIM_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"

namespace kiln {

inline constexpr int64_t kNoLowerBound = std::numeric_limits<int64_t>::min();
inline constexpr int64_t kNoUpperBound = std::numeric_limits<int64_t>::max();

struct DimAtom;
struct DimTerm;

// An integer expression: a canonical, interned polynomial over atoms, so `==`
// is cheap and means "the same expression". It serves as a tensor's dimension
// and as an index into one. Arithmetic wraps at 64 bits. Not thread-safe.
class Dim {
 public:
  Dim() : Dim(0) {}
  Dim(int64_t value);  // NOLINT(google-explicit-constructor)
  template <std::floating_point T>
  Dim(T) = delete;

  // Each call makes a distinct symbol. The caller of a bundle gives the value
  // of an input symbol; a node defines that of a run-time symbol.
  static Dim InputSymbol(std::string_view name, int64_t lower = 0,
                         int64_t upper = kNoUpperBound);
  static Dim RuntimeSymbol(std::string_view name, int64_t lower = 0,
                           int64_t upper = kNoUpperBound);
  // The loop variable at `position` of a node's iteration space, which runs
  // over [0, extent). It is the constant 0 when the extent is 1.
  static Dim Axis(int position, Dim extent);

  bool is_constant() const;
  int64_t constant() const;  // requires is_constant()
  std::optional<int64_t> AsConstant() const;
  // The atom, if this is exactly one atom, or null.
  const DimAtom* AsAtom() const;

  // The polynomial is `offset()` plus `terms()`, in an order that depends on
  // structure and on the order in which symbols were made, not on addresses.
  int64_t offset() const;
  absl::Span<const DimTerm> terms() const;

  int64_t lower() const;
  int64_t upper() const;
  bool has_axes() const;
  bool has_runtime_symbols() const;

  std::string ToString() const;
  size_t hash() const;
  bool operator==(const Dim&) const = default;

  template <typename H>
  friend H AbslHashValue(H state, Dim dim) {
    return H::combine(std::move(state), dim.hash());
  }
  template <typename Sink>
  friend void AbslStringify(Sink& sink, Dim dim) {
    sink.Append(dim.ToString());
  }

  struct Rep;
  explicit Dim(const Rep& rep) : rep_(&rep) {}
  const Rep& rep() const { return *rep_; }

 private:
  const Rep* rep_;
};

struct DimAtom {
  enum class Kind : uint8_t {
    kInputSymbol,
    kRuntimeSymbol,
    kAxis,      // `position`; `a` is its extent
    kFloorDiv,  // of `a` by `b`; 0 where `b` is 0
    kMin,
    kMax,
    kBroadcast,  // `b` where `a` is 1, and otherwise `a`
  };
  Kind kind;
  std::string name;
  int position = 0;
  Dim a;
  Dim b;
  int64_t lower = kNoLowerBound;
  int64_t upper = kNoUpperBound;
  int64_t serial = 0;  // counts atoms in the order they were made
};

struct DimTerm {
  int64_t coefficient;
  std::vector<Dim> factors;  // each is one atom; a power repeats it
};

Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator-(Dim a);
Dim operator*(Dim a, Dim b);
Dim FloorDiv(Dim a, Dim b);
Dim CeilDiv(Dim a, Dim b);
Dim Mod(Dim a, Dim b);  // a - b * FloorDiv(a, b)
Dim Min(Dim a, Dim b);
Dim Max(Dim a, Dim b);
Dim Clamp(Dim value, Dim low, Dim high);
Dim Broadcast(Dim a, Dim b);
bool CanBeOne(Dim dim);  // as far as its bounds tell

// Truth values are 0 and 1, so run-time axes and sizes need no separate code.
Dim IsLess(Dim a, Dim b);
Dim IsEqual(Dim a, Dim b);
Dim Choose(Dim truth, Dim if_true, Dim if_false);

// True only if it holds for every value of the symbols and axes.
bool ProvablyLessEqual(Dim a, Dim b);
bool ProvablyLess(Dim a, Dim b);

// Replaces each symbol and axis for which `replacement` gives a value, all at
// once, and simplifies. Axes that stay have their extents rewritten too.
Dim Substitute(Dim dim,
               absl::FunctionRef<std::optional<Dim>(Dim leaf)> replacement);
// Replaces the axis at each position k by `indices[k]`.
Dim SubstituteAxes(Dim dim, absl::Span<const Dim> indices);

// Visits each distinct symbol and axis that the value depends on; an axis's
// extent is not entered.
void ForEachLeaf(Dim dim, absl::FunctionRef<void(Dim leaf)> visit);
bool UsesAxis(Dim dim, int position);
// How far `dim` moves per step of an axis, or nothing if it is not linear in
// it.
std::optional<Dim> AxisStride(Dim dim, int position);

int64_t Evaluate(Dim dim, absl::FunctionRef<int64_t(Dim leaf)> value_of);

using Shape = std::vector<Dim>;
// A point in an iteration space or a tensor.
using Index = std::vector<Dim>;

Dim Product(absl::Span<const Dim> dims);
std::optional<std::vector<int64_t>> AsConstants(absl::Span<const Dim> dims);
Shape MakeShape(absl::Span<const int64_t> sizes);
std::string ToString(absl::Span<const Dim> shape);  // "[N,3]"

// One axis per extent, at positions from `first`.
Index Axes(absl::Span<const Dim> extents, int first = 0);
// Between an index and its row-major offset.
Dim Linearize(absl::Span<const Dim> index, absl::Span<const Dim> shape);
Index Delinearize(Dim offset, absl::Span<const Dim> shape);
// The index into shape `to` of the element at `index` in shape `from`. It
// divides only within the groups of axes that the reshape merges or splits.
Index ReshapeIndex(absl::Span<const Dim> index, absl::Span<const Dim> from,
                   absl::Span<const Dim> to);

}  // namespace kiln

#endif  // KILN_COMPILER_GRAPH_DIM_H_
