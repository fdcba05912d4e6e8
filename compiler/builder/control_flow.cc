// GraphBuilder's If and While.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "compiler/builder/builder.h"
#include "compiler/builder/builder_impl.h"
#include "compiler/support/check.h"
#include "compiler/support/status.h"

namespace kiln {
namespace {

using Symbols = absl::flat_hash_set<Dim>;

void AddDefinedSymbols(const Region& region, Symbols& symbols) {
  for (const Node& node : region.nodes) {
    symbols.insert(node.defines.begin(), node.defines.end());
  }
}

bool Mentions(Dim dim, const Symbols& symbols) {
  bool found = false;
  ForEachLeaf(dim, [&](Dim leaf) { found |= symbols.contains(leaf); });
  return found;
}

bool AgreeInTypeAndRank(const Value& a, const Value& b) {
  return a.dtype() == b.dtype() && a.rank() == b.rank();
}

bool IsTrue(const Value& flag) {
  return flag.constant() != nullptr && flag.constant()->Get(0).bits != 0;
}

// Whether the condition of a loop can never stop it.
bool StaysTrue(const While& loop) {
  const Value& next = loop.body.results[0];
  return IsTrue(loop.initial[0]) &&
         (IsTrue(next) || next == loop.body.arguments[0]);
}

absl::Status CheckCarried(const Region& body) {
  KILN_CHECK(body.results.size() >= body.arguments.size());
  for (size_t i = 0; i < body.arguments.size(); ++i) {
    if (!AgreeInTypeAndRank(body.arguments[i], body.results[i])) {
      return absl::InvalidArgumentError(absl::StrCat(
          "a value that the loop carries changes its type or rank, from ",
          body.arguments[i].TypeString(), " to ",
          body.results[i].TypeString()));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<GraphBuilder::Values> GraphBuilder::If(const Expr& condition,
                                                      BranchFn then_branch,
                                                      BranchFn else_branch) {
  KILN_CHECK(condition.dtype() == DType::kBool && !condition.has_axes());
  if (std::optional<Scalar> known =
          impl_->constant_nodes().Evaluate(condition)) {
    return known->bits != 0 ? then_branch() : else_branch();
  }
  const std::shared_ptr<const Origin> own_origin = origin();
  Symbols inner;
  const auto build = [&](BranchFn branch, Region& region) {
    impl_->Open();
    absl::StatusOr<Values> results = branch();
    region = impl_->Close({}, {});
    set_origin(own_origin);
    AddDefinedSymbols(region, inner);
    return results;
  };
  kiln::If branches{condition};
  KILN_ASSIGN_OR_RETURN(const Values yes,
                        build(then_branch, branches.then_region));
  KILN_ASSIGN_OR_RETURN(const Values no,
                        build(else_branch, branches.else_region));
  if (yes.size() != no.size()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the branches give ", yes.size(), " and ", no.size(), " results"));
  }
  Node node;
  absl::flat_hash_map<std::pair<Dim, Dim>, Dim> merged;
  const auto merge = [&](Dim a, Dim b) {
    if (a == b && !Mentions(a, inner)) return a;
    const auto [slot, is_new] = merged.try_emplace(std::pair(a, b));
    if (is_new) {
      slot->second = node.defines.emplace_back(
          impl_->NewSymbol(std::max<int64_t>(std::min(a.lower(), b.lower()), 0),
                           std::max<int64_t>({a.upper(), b.upper(), 0})));
    }
    return slot->second;
  };
  Values results;
  for (size_t i = 0; i < yes.size(); ++i) {
    if (!AgreeInTypeAndRank(yes[i], no[i])) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the branches give results of different types or ranks, ",
          yes[i].TypeString(), " and ", no[i].TypeString()));
    }
    if (yes[i] == no[i]) {
      results.push_back(yes[i]);
      continue;
    }
    Shape shape;
    for (int axis = 0; axis < yes[i].rank(); ++axis) {
      shape.push_back(merge(yes[i].dim(axis), no[i].dim(axis)));
    }
    results.push_back(node.outputs.emplace_back(yes[i].dtype(), shape));
    branches.then_region.results.push_back(yes[i]);
    branches.else_region.results.push_back(no[i]);
  }
  node.primitive = std::move(branches);
  impl_->Append(std::move(node));
  return results;
}

absl::StatusOr<GraphBuilder::Values> GraphBuilder::While(
    std::optional<Dim> trip_count, bool conditional, const Values& initial,
    BodyFn body) {
  const std::shared_ptr<const Origin> own_origin = origin();
  const int64_t most =
      std::max<int64_t>(trip_count.value_or(kNoUpperBound).upper(), 1);
  kiln::While loop{impl_->NewSymbol(0, most == kNoUpperBound ? most : most - 1),
                   trip_count, conditional, initial};
  Node node;
  const auto define = [&](int64_t upper) {
    return node.defines.emplace_back(impl_->NewSymbol(0, upper));
  };
  std::vector<Shape> shapes;
  for (const Value& value : initial) shapes.push_back(value.shape());
  for (bool changed = true; std::exchange(changed, false);) {
    Values arguments;
    for (size_t i = 0; i < initial.size(); ++i) {
      arguments.emplace_back(initial[i].dtype(), shapes[i]);
    }
    impl_->Open(loop.iteration);
    absl::StatusOr<Values> results = body(loop.iteration, arguments);
    loop.body = impl_->Close(std::move(arguments), {});
    set_origin(own_origin);
    KILN_ASSIGN_OR_RETURN(loop.body.results, std::move(results));
    KILN_RETURN_IF_ERROR(CheckCarried(loop.body));
    for (size_t i = 0; i < initial.size(); ++i) {
      for (int axis = 0; axis < initial[i].rank(); ++axis) {
        Dim& size = shapes[i][axis];
        if (size != loop.body.results[i].dim(axis) &&
            !absl::c_linear_search(node.defines, size)) {
          size = define(kNoUpperBound);
          changed = true;
        }
      }
    }
  }
  if (conditional && trip_count && StaysTrue(loop)) loop.conditional = false;

  for (size_t i = 0; i < initial.size(); ++i) {
    node.outputs.emplace_back(initial[i].dtype(), shapes[i]);
  }
  Symbols inner(node.defines.begin(), node.defines.end());
  inner.insert(loop.iteration);
  AddDefinedSymbols(loop.body, inner);
  std::optional<Dim> count = loop.conditional ? std::nullopt : trip_count;
  for (size_t i = initial.size(); i < loop.body.results.size(); ++i) {
    const Value& slice = loop.body.results[i];
    if (!count) count = define(most);
    Shape shape = {*count};
    for (Dim size : slice.shape()) {
      shape.push_back(Mentions(size, inner) ? define(size.upper()) : size);
    }
    node.outputs.emplace_back(slice.dtype(), std::move(shape));
  }
  Values outputs = node.outputs;
  node.primitive = std::move(loop);
  impl_->Append(std::move(node));
  return outputs;
}

}  // namespace kiln
