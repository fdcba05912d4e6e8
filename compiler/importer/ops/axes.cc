#include "compiler/importer/ops/axes.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/importer/sizes.h"

namespace kiln::importer {
namespace {

// Choices among sizes that have more symbols grow with each layer of a model.
constexpr size_t kMaxSymbolsOfPlaceholder = 4;
// A chain of more choices than this is too long a polynomial.
constexpr size_t kMaxChoices = 4;

// Whether the sizes are simple, and no two have a symbol in common. Sizes that
// were worked out from one another are not those of a placeholder.
bool AreUnrelated(const Shape& sizes, size_t most_symbols) {
  absl::flat_hash_set<Dim> seen;
  bool unrelated = true;
  for (const Dim size : absl::flat_hash_set<Dim>(sizes.begin(), sizes.end())) {
    const size_t before = seen.size();
    ForEachLeaf(size, [&](Dim leaf) { unrelated &= seen.insert(leaf).second; });
    unrelated &= seen.size() - before <= most_symbols;
  }
  return unrelated;
}

// Dimension `k` of the parts that have something along `axis`.
Dim CommonSize(GraphBuilder& b, const std::vector<Value>& parts, int axis,
               int k, size_t most_symbols) {
  Shape sizes;
  Shape certain;
  Dim length = 0;
  for (const Value& part : parts) {
    sizes.push_back(part.dim(k));
    if (part.dim(axis).lower() > 0) certain.push_back(part.dim(k));
    length = length + part.dim(axis);
  }
  const auto simplest_of = [](const Shape& dims) {
    return std::accumulate(dims.begin(), dims.end(), dims.front(), Simpler);
  };
  const Dim simplest = simplest_of(sizes);
  // A result whose size the caller can know beforehand stays one.
  const bool adds_data_size =
      !(simplest + length).has_runtime_symbols() &&
      std::ranges::any_of(sizes, &Dim::has_runtime_symbols);
  // Kernels gain from a fixed size, unless it is a placeholder's 0 or 1.
  const bool is_fixed = std::ranges::any_of(
      sizes, [](Dim size) { return size.AsConstant().value_or(0) > 1; });
  if (is_fixed || adds_data_size || !AreUnrelated(sizes, most_symbols)) {
    return simplest;
  }
  if (!certain.empty()) return simplest_of(certain);
  Dim size = sizes.front();
  if (parts.size() > kMaxChoices && !length.has_runtime_symbols()) {
    size = size * (1 - IsLess(0, length));
    for (const Value& part : parts) {
      size = Max(size, part.dim(k) * IsLess(0, part.dim(axis)));
    }
    return size;
  }
  for (const Value& part : parts) {
    size = Pick(b, IsLess(0, part.dim(axis)), part.dim(k), size);
  }
  return size;
}

std::string Mismatch(const Value& a, const Value& b, int axis) {
  return absl::StrCat("cannot concatenate ", a.TypeString(), " with ",
                      b.TypeString(), " along axis ", axis);
}

// Concatenates parts of one rank. An error compares a part with `first`.
absl::StatusOr<Value> FitTogether(OpContext& op, std::vector<Value> parts,
                                  const Value& first, int axis,
                                  size_t most_symbols) {
  Shape common = first.shape();
  for (int k = 0; k < first.rank(); ++k) {
    if (k != axis) common[k] = CommonSize(op.b, parts, axis, k, most_symbols);
  }
  const Value other = parts.front() == first ? parts.back() : parts.front();
  for (Value& part : parts) {
    const Shape shape = Replaced(common, axis, part.dim(axis));
    if (shape == part.shape()) continue;
    Expr fits = Expr::Bool(true);
    for (int k = 0; k < part.rank(); ++k) {
      fits = fits & Eq(shape[k], part.dim(k));
    }
    // Sizes that can never fit are a fault of the model.
    if (fits != Expr::Bool(false)) fits = fits | Eq(part.dim(axis), 0);
    KILN_RETURN_IF_ERROR(op.b.Require(
        fits, Mismatch(first, part == first ? other : part, axis)));
    // Only an image gains from a view that passes see through, which for an
    // input of the model would be one more copy.
    const bool is_image = part.rank() >= 4 && (part.dim(1).is_constant() ||
                                               part.dim(-1).is_constant());
    part = is_image ? WithShape(op.b, part, shape) : op.b.Reshape(part, shape);
  }
  return op.b.Concat(parts, axis);
}

// How many parts to join first, if all would be slow to compile as one node:
// its kernel has code for each, and each is checked against a size that depends
// on all the others' shapes.
std::optional<size_t> GroupSize(const std::vector<Value>& parts, int axis) {
  constexpr size_t kMaxShapes = 16;
  constexpr size_t kMaxParts = 256;
  absl::flat_hash_set<Shape> shapes;
  for (const Value& part : parts) {
    shapes.insert(Replaced(part.shape(), axis, 0));
  }
  if (shapes.size() > kMaxShapes) return kMaxShapes;
  if (parts.size() > kMaxParts) return kMaxParts / 4;
  return std::nullopt;
}

}  // namespace

absl::StatusOr<std::vector<Dim>> DistinctAxes(OpContext& op,
                                              absl::Span<const Dim> axes,
                                              int rank) {
  if (std::ssize(axes) > rank) {
    return Invalid(axes.size(), " axes are too many for rank ", rank);
  }
  std::vector<Dim> result;
  Expr distinct = Expr::Bool(true);
  for (const Dim given : axes) {
    KILN_ASSIGN_OR_RETURN(const Dim axis, op.Axis(given, rank));
    for (const Dim earlier : result) distinct = distinct & Ne(earlier, axis);
    result.push_back(axis);
  }
  KILN_RETURN_IF_ERROR(op.b.Require(distinct, "an axis is given twice"));
  return result;
}

absl::StatusOr<std::vector<Dim>> AxesOrFirst(OpContext& op, int input, int rank,
                                             int count) {
  KILN_ASSIGN_OR_RETURN(std::optional<std::vector<Dim>> axes,
                        op.DimsFrom("axes", input));
  if (!axes) {
    axes.emplace();
    for (int axis = 0; axis < count; ++axis) axes->emplace_back(axis);
  }
  return DistinctAxes(op, *axes, rank);
}

std::vector<Dim> Spread(GraphBuilder& b, absl::Span<const Dim> axes,
                        absl::Span<const Dim> values,
                        std::vector<Dim> defaults) {
  for (int axis = 0; axis < std::ssize(defaults); ++axis) {
    for (size_t k = 0; k < axes.size(); ++k) {
      defaults[axis] =
          Pick(b, IsEqual(axes[k], axis), values[k], defaults[axis]);
    }
  }
  return defaults;
}

Value Narrow(GraphBuilder& b, const Value& x, int axis, Dim start, Dim size) {
  if (size == x.dim(axis)) return x;
  return b.Map(x.dtype(), Replaced(x.shape(), axis, size), [&](const Index& i) {
    return x(Replaced(i, axis, i[axis] + start));
  });
}

Value TakeAt(GraphBuilder& b, const Value& x, int axis, Dim position) {
  const Shape shape = Join(Before(x.shape(), axis), From(x.shape(), axis + 1));
  return b.Map(x.dtype(), shape, [&](const Index& i) {
    return x(Join(Before(i, axis), position, From(i, axis)));
  });
}

Value MoveAxis(GraphBuilder& b, const Value& x, int from, int to) {
  if (from == to) return x;
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return b.Transpose(x, order);
}

absl::StatusOr<Value> Concatenate(OpContext& op, std::vector<Value> parts,
                                  int64_t given_axis) {
  const auto is_empty = [](const Value& part) { return part.size() == 0; };
  const auto filled = std::ranges::find_if_not(parts, is_empty);
  const Value first = filled == parts.end() ? parts.front() : *filled;
  KILN_ASSIGN_OR_RETURN(const int axis, op.Axis(given_axis, first.rank()));
  std::erase_if(parts, [&](const Value& part) {
    return part.rank() == first.rank() ? part.dim(axis) == 0 : is_empty(part);
  });
  if (parts.empty()) return first;
  for (const Value& part : parts) {
    if (part.rank() != first.rank())
      return Invalid(Mismatch(first, part, axis));
  }
  size_t most_symbols = kMaxSymbolsOfPlaceholder;
  while (const std::optional<size_t> count = GroupSize(parts, axis)) {
    std::vector<Value> groups;
    for (size_t k = 0; k < parts.size(); k += *count) {
      const auto group = absl::MakeConstSpan(parts).subspan(k, *count);
      KILN_ASSIGN_OR_RETURN(groups.emplace_back(),
                            FitTogether(op, {group.begin(), group.end()},
                                        group.front(), axis, most_symbols));
    }
    parts = std::move(groups);
    most_symbols *= 2 * *count;
  }
  return FitTogether(op, parts, first, axis, most_symbols);
}

absl::StatusOr<std::vector<Value>> SplitBySizes(OpContext& op, const Value& x,
                                                int axis,
                                                absl::Span<const Dim> sizes) {
  Expr fits = Expr::Bool(true);
  Dim total = 0;
  for (const Dim size : sizes) {
    fits = fits & Ge(size, 0) & Le(size, x.dim(axis));
    total = total + size;
  }
  KILN_RETURN_IF_ERROR(
      op.b.Require(fits & Eq(total, x.dim(axis)),
                   absl::StrCat("cannot split axis ", axis, " of ",
                                x.TypeString(), " into ", ToString(sizes))));
  std::vector<Value> parts;
  Dim start = 0;
  for (const Dim size : sizes) {
    parts.push_back(Narrow(op.b, x, axis, start,
                           size.has_runtime_symbols() ? Max(size, 0) : size));
    start = start + size;
  }
  return parts;
}

}  // namespace kiln::importer
