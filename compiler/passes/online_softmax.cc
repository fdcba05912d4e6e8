// A tile of attention takes its keys a block at a time. Each row keeps its
// largest score so far, the total of its powers and their sum of values, and
// scales the last two down when the first grows. The scores then stay in cache
// however many keys there are, and only the sums are normalised.

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "compiler/analysis/access.h"
#include "compiler/analysis/product.h"
#include "compiler/analysis/schedules.h"
#include "compiler/graph/traversal.h"
#include "compiler/passes/attention.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

namespace kiln::passes {
namespace {

Expr Sum() { return Expr::Accumulator(DType::kF32); }
Expr Whole(const Value& value) { return value(Axes(value.shape())); }

// Whether `weight` is `power` times something else. It may turn a NaN into 0
// once it has met the row's total, which one NaN among the powers spoils for
// all.
bool IsMultiple(const Expr& weight, const Expr& power, const Value& total) {
  if (weight == power) return true;
  if (weight.op() == Op::kSelect) {
    const Expr& kept = weight.operand(2);
    return weight.operand(0) == Ne(kept, kept) && IsZero(weight.operand(1)) &&
           std::ranges::count(Loads(kept), total, &Expr::source) > 0 &&
           IsMultiple(kept, power, total);
  }
  return (weight.op() == Op::kMul || weight.op() == Op::kDiv) &&
         !Contains(weight.operand(1), power) &&
         IsMultiple(weight.operand(0), power, total);
}

enum Step : uint8_t { kScores, kLargest, kPowers, kTotal, kSum };

struct Softmax {
  std::vector<Node> before;  // what does not depend on the scores
  std::vector<Node> steps;   // the sum reads the powers themselves
  Index row;                 // of the total, in the sum's axes
  Expr factor;               // from a power to its weight, in the same
};

std::optional<Softmax> MatchSoftmax(absl::Span<const Node> members) {
  Softmax found{.steps = {members.front()}};
  std::vector<Node>& steps = found.steps;
  absl::flat_hash_set<Value> derived = {members.front().output()};
  Node sum = members.back();
  std::vector<const Node*> weights;
  for (const Node& node : members.subspan(1, members.size() - 2)) {
    if (std::ranges::none_of(Inputs(node), [&](const Value& input) {
          return derived.contains(input);
        })) {
      found.before.push_back(node);
      continue;
    }
    derived.insert(node.output());
    if (steps.size() < kSum) {
      steps.push_back(node);
    } else if (node.As<Map>() != nullptr &&
               node.output().shape() == steps[kScores].output().shape()) {
      weights.push_back(&node);
    } else {
      return std::nullopt;
    }
  }
  if (steps.size() < kSum || !Runs(sum, Schedule::Kernel::kProduct))
    return std::nullopt;
  const Value powers = steps[kPowers].output();
  const Reduce* total = steps[kTotal].As<Reduce>();
  Shape rows = steps[kScores].output().shape();
  rows.back() = 1;
  if (steps[kLargest].As<Reduce>() == nullptr ||
      steps[kLargest].output().shape() != rows ||
      steps[kPowers].As<Map>() == nullptr || powers.dtype() != DType::kF32 ||
      total == nullptr || steps[kTotal].output().shape() != rows ||
      !IsView(total->body) || total->body.source() != powers) {
    return std::nullopt;
  }

  const auto is_plain = [&](const Node& step) {
    return std::ranges::none_of(
        Loads(step.As<Reduce>()->epilogue),
        [&](const Expr& load) { return derived.contains(load.source()); });
  };
  if (!is_plain(steps[kLargest]) || !is_plain(steps[kTotal]) || !is_plain(sum))
    return std::nullopt;

  const ProductForm form = MatchProduct(sum).value();
  if (!IsView(form.left) || form.left.source().shape() != powers.shape() ||
      form.right.dtype() != DType::kF32)
    return std::nullopt;
  Expr weight = form.left;
  for (const Node* node : std::views::reverse(weights))
    weight = InlineElement(weight, node->output(), node->As<Map>()->body);
  const Expr power = Load(powers, form.left.operands());
  if (!IsMultiple(weight, power, steps[kTotal].output())) return std::nullopt;
  found.factor = Replace(weight, power, Like(power, 1));
  if (UsesAny(found.factor, form.depth)) return std::nullopt;
  found.row = LoadIndex(power).value();
  found.row.back() = 0;
  sum.As<Reduce>()->body = power * form.right;
  steps.push_back(std::move(sum));
  return found;
}

// One round, whose arguments are the largest scores, the totals and the sums.
Region AddBlock(const Softmax& softmax, Dim first, Dim count) {
  std::vector<Node> steps = TakeKeys(softmax.steps, first, count);
  Region round;
  for (const Step step : {kLargest, kTotal, kSum}) {
    const Shape shape = steps[step].output().shape();
    round.arguments.emplace_back(DType::kF32, shape);
    steps[step].outputs = {round.results.emplace_back(DType::kF32, shape)};
  }
  ReplaceInputs(steps[kPowers], [&](const Value& input) {
    return input == softmax.steps[kLargest].output() ? round.results[0] : input;
  });
  const std::vector<Value>& old = round.arguments;
  steps[kLargest].As<Reduce>()->epilogue = Max(Sum(), Whole(old[0]));
  round.nodes = {steps[kScores], steps[kLargest], steps[kPowers]};
  const Value decay = AppendMap(round.nodes, steps[kLargest], old[0].shape(),
                                Exp(Whole(old[0]) - Whole(round.results[0])));
  steps[kTotal].As<Reduce>()->epilogue = Sum() + Whole(old[1]) * Whole(decay);
  steps[kSum].As<Reduce>()->epilogue =
      Sum() + Whole(old[2]) * decay(softmax.row);
  round.nodes.insert(round.nodes.end(), {steps[kTotal], steps[kSum]});
  return round;
}

std::vector<Node> InBlocks(const Softmax& softmax, int64_t block) {
  const std::vector<Node>& steps = softmax.steps;
  const auto epilogue = [&](Step step, const Expr& sum) {
    return Replace(steps[step].As<Reduce>()->epilogue, Sum(), sum);
  };
  const Dim keys = steps[kScores].output().dim(-1);
  const Dim index = Dim::RuntimeSymbol("block", 0, (keys.upper() - 1) / block);
  While loop{.iteration = index,
             .trip_count = CeilDiv(keys, block),
             .body = AddBlock(softmax, index * block,
                              Min(Max(keys - index * block, 1), block))};
  std::vector<Node> nodes = softmax.before;
  std::vector<Value> outputs;
  const Expr zero = Like(Sum(), 0);
  for (const Value& argument : loop.body.arguments) {
    // Minus infinity would make NaNs of a first block that is all hidden.
    const Expr start =
        outputs.empty() ? epilogue(kLargest, Expr(Scalar::Lowest(DType::kF32)))
                        : zero;
    loop.initial.push_back(
        AppendMap(nodes, steps[kLargest], argument.shape(), start));
    outputs.emplace_back(DType::kF32, argument.shape());
  }
  outputs[0] = steps[kLargest].output();
  nodes.push_back({.primitive = std::move(loop),
                   .outputs = outputs,
                   .origin = steps[kScores].origin});

  Expr total = Whole(outputs[1]);
  if (epilogue(kLargest, Sum()) == Sum()) {
    // Without a floor, the softmax of a row of minus infinities is NaN.
    total =
        Select(Eq(total, 0),
               Like(total, std::numeric_limits<double>::quiet_NaN()), total);
  }
  total = epilogue(kTotal, Select(Lt(0, keys), total, Like(total, 1)));
  const Expr factor =
      InlineElement(softmax.factor, steps[kTotal].output(), total);
  const Expr sum = Select(Eq(factor, 0), zero, Whole(outputs[2]) * factor);
  nodes.push_back({.primitive = Map{epilogue(kSum, sum)},
                   .outputs = steps[kSum].outputs,
                   .origin = steps[kSum].origin});
  return nodes;
}

}  // namespace

void UseOnlineSoftmax(Graph& graph, CostModel& costs) {
  RewriteAttention(graph, costs, [&](absl::Span<const Node> members) {
    const std::optional<Softmax> softmax = MatchSoftmax(members);
    const int64_t block = softmax ? costs.ChooseKeyBlock(members.front()) : 0;
    return block > 0 ? InBlocks(*softmax, block) : std::vector<Node>();
  });
}

}  // namespace kiln::passes
