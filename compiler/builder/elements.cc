#include "compiler/builder/elements.h"

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/types/span.h"
#include "compiler/graph/dim_growth.h"
#include "compiler/graph/traversal.h"

namespace kiln {
namespace {

constexpr int64_t kMaxElements = 64;
// Longer expressions would be copied into each user, and grow along a chain.
constexpr int kMaxOperations = 64;

// Turns loads at indices that only the run knows into chains of Selects.
Expr WithoutLoads(const Expr& root) {
  if (!root.has_loads()) return root;
  return Rewrite(root, [](const Expr& expr) {
    if (expr.op() != Op::kLoad) return expr;
    const Value& source = expr.source();
    const int64_t size = SizeWithin(source.shape(), kMaxElements).value_or(0);
    Expr offset = Dim(0);
    for (int axis = 0; axis < source.rank(); ++axis) {
      offset = (offset * Expr(source.dim(axis))) + expr.operand(axis);
    }
    if (size == 0 || offset.AsConstant()) return expr;
    Expr chain = source(Delinearize(size - 1, source.shape()));
    for (int64_t i = size - 2; i >= 0; --i) {
      chain =
          Select(Eq(offset, i), source(Delinearize(i, source.shape())), chain);
    }
    return chain;
  });
}

// These give null where the element is out of reach.
Expr ElementOf(const Reduce& reduce, const Index& index) {
  const std::optional<int64_t> count = SizeWithin(reduce.extents, kMaxElements);
  if (count.value_or(0) == 0) return {};
  Expr total;
  for (int64_t i = 0; i < count; ++i) {
    Index point = index;
    for (Dim position : Delinearize(i, reduce.extents))
      point.push_back(position);
    const Expr term = WithoutLoads(SubstituteAxes(reduce.body, point));
    total = total ? Expr::Apply(ToOp(reduce.combiner), {total, term}) : term;
  }
  return Rewrite(SubstituteAxes(reduce.epilogue, index), [&](const Expr& expr) {
    return expr.op() == Op::kAccumulator ? total : expr;
  });
}

Expr ElementOf(const Concat& concat, Index index) {
  Dim& position = index[concat.axis];
  for (const Value& input : concat.inputs) {
    if (ProvablyLess(position, input.dim(concat.axis))) return input(index);
    position = position - input.dim(concat.axis);
  }
  return {};
}

Expr ElementOf(const Node& node, int64_t offset) {
  const Index index = Delinearize(offset, node.output().shape());
  if (const auto* map = node.As<Map>()) {
    return WithoutLoads(SubstituteAxes(map->body, index));
  }
  if (const auto* reshape = node.As<Reshape>()) {
    return reshape->input(Delinearize(offset, reshape->input.shape()));
  }
  if (const auto* reduce = node.As<Reduce>()) return ElementOf(*reduce, index);
  if (const auto* concat = node.As<Concat>()) return ElementOf(*concat, index);
  return {};
}

bool IsShort(const Expr& element) {
  int operations = 0;
  bool shallow = true;
  Visit(element, [&](const Expr& part) {
    ++operations;
    shallow &= NestingDepth(part.AsDim().value_or(0)) <= kMaxDimDepth;
  });
  return shallow && operations <= kMaxOperations;
}

}  // namespace

std::optional<int64_t> SizeWithin(absl::Span<const Dim> dims, int64_t limit) {
  int64_t size = 1;
  for (Dim dim : dims) {
    if (!dim.is_constant() || dim.constant() < 0) return std::nullopt;
    if (__builtin_mul_overflow(size, dim.constant(), &size)) {
      size = kNoUpperBound;
    }
  }
  if (size > limit) return std::nullopt;
  return size;
}

std::optional<std::vector<Expr>> KnownElements(const Node& node) {
  if (node.outputs.size() != 1 || node.output().dtype() == DType::kString) {
    return std::nullopt;
  }
  const std::optional<int64_t> size =
      SizeWithin(node.output().shape(), kMaxElements);
  if (!size || !absl::c_all_of(Inputs(node), [](const Value& input) {
        return input.constant() != nullptr || input.elements() != nullptr;
      })) {
    return std::nullopt;
  }
  std::vector<Expr> elements;
  for (int64_t offset = 0; offset < *size; ++offset) {
    Expr element = ElementOf(node, offset);
    if (!element || element.has_loads() || !IsShort(element)) {
      return std::nullopt;
    }
    elements.push_back(std::move(element));
  }
  return elements;
}

}  // namespace kiln
