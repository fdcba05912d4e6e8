#include "compiler/pipeline/cache.h"

#include <algorithm>
#include <iterator>
#include <memory>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "compiler/graph/dim.h"
#include "compiler/graph/expr.h"
#include "compiler/graph/graph.h"
#include "compiler/graph/traversal.h"

namespace kiln {
namespace {

using NodeIterator = std::vector<Node>::iterator;

std::vector<Dim> AxisToFront(std::vector<Dim> dims, int axis) {
  std::rotate(dims.begin(), dims.begin() + axis, dims.begin() + axis + 1);
  return dims;
}

std::vector<Dim> FrontToAxis(std::vector<Dim> dims, int axis) {
  std::rotate(dims.begin(), dims.begin() + 1, dims.begin() + axis + 1);
  return dims;
}

// `shape` is the new one.
Node Reordered(const Value& value, int axis, const Shape& shape,
               std::shared_ptr<const Origin> origin) {
  return {Map{value(FrontToAxis(Axes(shape), axis))},
          {Value(value.dtype(), shape)},
          {},
          std::move(origin)};
}

// Defines `original` from its reordered form.
Map Restoring(const Value& original, const Value& reordered, int axis) {
  return {reordered(AxisToFront(Axes(original.shape()), axis))};
}

NodeIterator Producer(Region& region, const Value& value) {
  return absl::c_find_if(region.nodes, [&](const Node& node) {
    return absl::c_linear_search(node.outputs, value);
  });
}

const Concat* AppendTo(const Value& past, Region& region, const Value& value) {
  const auto node = Producer(region, value);
  if (node == region.nodes.end()) return nullptr;
  const Concat* concat = node->As<Concat>();
  return concat != nullptr && concat->inputs.front() == past ? concat : nullptr;
}

// Returns the reordered concatenation, from which the old one is now read.
Value ReorderAppend(Region& region, const Value& present, const Value& past) {
  const auto node = Producer(region, present);
  const Concat old = *node->As<Concat>();
  std::vector<Node> added;
  Concat concat{{past}, 0};
  for (const Value& part : absl::MakeSpan(old.inputs).subspan(1)) {
    Shape shape = past.shape();
    shape[0] = part.dim(old.axis);
    added.push_back(Reordered(part, old.axis, shape, node->origin));
    concat.inputs.push_back(added.back().output());
  }
  Value result(present.dtype(), AxisToFront(present.shape(), old.axis));
  added.push_back({std::move(concat), {result}, {}, node->origin});
  node->primitive = Restoring(present, result, old.axis);
  region.nodes.insert(node, added.begin(), added.end());
  return result;
}

// Gives the branch that starts afresh a result of the appending one's shape.
Value ReorderFresh(Region& region, const Value& fresh, int axis,
                   const Shape& shape, const Node& owner) {
  const Shape own = AxisToFront(fresh.shape(), axis);
  Expr same = Expr::Bool(true);
  for (size_t i = 0; i < shape.size(); ++i) same = same & Eq(own[i], shape[i]);
  region.nodes.push_back(
      {Check{same, "the cache must be empty when it is not used"},
       {},
       {},
       owner.origin});
  return region.nodes.emplace_back(Reordered(fresh, axis, shape, owner.origin))
      .output();
}

// Drops an If's output, and the symbols that only it has, if nothing uses them.
void DropIfUnused(Region& body, NodeIterator node, size_t index) {
  const Value output = node->outputs[index];
  std::vector<Dim> symbols;
  for (const Dim extent : output.shape()) {
    const auto shares = [&](const Value& other) {
      return other != output && absl::c_linear_search(other.shape(), extent);
    };
    if (absl::c_linear_search(node->defines, extent) &&
        absl::c_none_of(node->outputs, shares)) {
      symbols.push_back(extent);
    }
  }
  const auto is_dropped = [&](Dim d) {
    return absl::c_linear_search(symbols, d);
  };
  const auto uses = [&](const Node& later) {
    return absl::c_linear_search(Inputs(later), output) ||
           absl::c_any_of(FreeSymbols(later), is_dropped);
  };
  if (absl::c_linear_search(body.results, output) ||
      std::any_of(std::next(node), body.nodes.end(), uses)) {
    return;
  }
  const auto at = static_cast<ptrdiff_t>(index);
  std::erase_if(node->defines, is_dropped);
  node->outputs.erase(node->outputs.begin() + at);
  for (Region* branch : Regions(*node)) {
    branch->results.erase(branch->results.begin() + at);
  }
}

}  // namespace

bool MoveGrowingAxisFirst(Region& body, int argument, int result) {
  const Value past = body.arguments[argument];
  const Value present = body.results[result];
  const auto node = Producer(body, present);
  if (node == body.nodes.end()) return false;
  const size_t index =
      absl::c_find(node->outputs, present) - node->outputs.begin();

  Region* appending = &body;
  Region* fresh = nullptr;
  if (If* branch = node->As<If>()) {
    appending = &branch->then_region;
    fresh = &branch->else_region;
    if (AppendTo(past, *fresh, fresh->results[index]))
      std::swap(appending, fresh);
  }
  const Value appended = fresh ? appending->results[index] : present;
  const Concat* concat = AppendTo(past, *appending, appended);
  if (concat == nullptr || appended.size().has_runtime_symbols()) return false;

  const int axis = concat->axis;
  const Value new_past(past.dtype(), AxisToFront(past.shape(), axis));
  const Value reordered = ReorderAppend(*appending, appended, new_past);
  if (fresh != nullptr) {
    appending->results.push_back(reordered);
    fresh->results.push_back(ReorderFresh(*fresh, fresh->results[index], axis,
                                          reordered.shape(), *node));
    body.results[result] =
        node->outputs.emplace_back(reordered.dtype(), reordered.shape());
    DropIfUnused(body, node, index);
  } else {
    body.results[result] = reordered;
  }
  body.arguments[argument] = new_past;
  body.nodes.insert(body.nodes.begin(),
                    {Restoring(past, new_past, axis), {past}});
  return true;
}

}  // namespace kiln
