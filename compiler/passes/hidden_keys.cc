// A causal mask, padding or a cache's spare rows hide the last keys from a
// whole tile of attention's queries, and a sliding window the first. Their
// weights are 0, so the tile leaves them out.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include "compiler/analysis/access.h"
#include "compiler/analysis/schedules.h"
#include "compiler/passes/attention.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

namespace kiln::passes {
namespace {

// No score makes up for the distance between these.
constexpr double kHidden = -2e38;
constexpr double kVisible = -1e38;

Expr WithoutScore(const Expr& expr) {
  return Replace(expr, Expr::Accumulator(DType::kF32),
                 Expr::Float(DType::kF32, 0));
}

// Whether the sum only shifts an expression, by about its own size.
bool IsShifted(const Expr& e) {
  const Expr sum = Expr::Accumulator(DType::kF32);
  if (e == sum || !Contains(e, sum)) return true;
  const auto is_scale = [&](const Expr& x) {
    return !Contains(x, sum) && !x.has_axes() &&
           (!x.AsConstant() ||
            std::abs(std::log10(std::abs(x.AsConstant()->ToDouble()))) < 6);
  };
  switch (e.op()) {
    case Op::kMul:
    case Op::kDiv:
      return is_scale(e.operand(1)) && IsShifted(e.operand(0));
    case Op::kSelect:
      return !Contains(e.operand(0), sum) && IsShifted(e.operand(1)) &&
             IsShifted(e.operand(2));
    case Op::kAdd:
    case Op::kSub:
    case Op::kMax:
    case Op::kTanh:
      return std::ranges::all_of(e.operands(), IsShifted);
    default:
      return false;
  }
}

bool HasMask(const Node& scores) {
  const Expr& epilogue = scores.As<Reduce>()->epilogue;
  return epilogue.dtype() == DType::kF32 &&
         scores.As<Reduce>()->body.dtype() == DType::kF32 &&
         IsShifted(epilogue) &&
         Uses(WithoutScore(epilogue), Axes(scores.output().shape()).back());
}

// Appends the nodes that work out from the mask which keys a tile needs.
class MaskReader {
 public:
  MaskReader(const Node& scores, std::vector<Node>& nodes)
      : scores_(scores),
        nodes_(nodes),
        keys_(scores.output().dim(-1)),
        all_(Cast(DType::kI32, keys_)) {
    const Expr mask = WithoutScore(scores.As<Reduce>()->epilogue);
    Index from = Axes(scores.output().shape());
    std::erase_if(from, [&](Dim axis) { return !Uses(mask, axis); });
    const Index own = Axes(Extents(from));
    rows_ = Extents(absl::MakeConstSpan(own).first(own.size() - 1));
    key_ = own.back();
    bias_ = ReplaceAxes(mask, from, own);
    const Expr seen = Select(Gt(bias_, kVisible), Cast(DType::kI32, key_) + 1,
                             Select(Le(bias_, kHidden), Like(all_, 0), all_));
    end_ = AppendSum(
        nodes, scores, rows_,
        {.extents = {keys_}, .combiner = Combiner::kMax, .body = seen})(
        Axes(rows_));
  }

  // The keys at the end which no row sees.
  Dim CountLast() {
    // A row that sees no key gives them all the same weight.
    const Expr last =
        Combined(Combiner::kMax, rows_, Select(Gt(end_, 0), end_, all_));
    return Define("hidden", all_ - Max(last, 0));
  }

  // The same at the start, in whole panels of `width` keys.
  Dim CountFirst(int width) {
    const Expr hides_first = Le(ReplaceAxis(bias_, key_, 0), kHidden);
    if (hides_first == Expr::Bool(false)) return 0;
    // Most masks show the first key, and are not read again.
    const Expr closed = Gt(
        Combined(
            Combiner::kMin, rows_,
            Guard(Lt(0, keys_), Cast(DType::kI32, hides_first), Like(all_, 0))),
        0);
    Shape space = rows_;
    space.push_back(keys_ -
                    Define("unread", Select(closed, Like(all_, 0), all_)));
    const Expr seen =
        Select(Gt(bias_, kVisible), Cast(DType::kI32, key_),
               Select(Le(bias_, kHidden) & Gt(end_, 0), all_, Like(all_, 0)));
    const Expr first = Combined(Combiner::kMin, space,
                                ReplaceAxis(seen, key_, Axes(space).back()));
    return Define("passed",
                  Select(closed, Min(first, all_) / width, Like(all_, 0))) *
           width;
  }

 private:
  Expr Combined(Combiner combiner, const Shape& extents, const Expr& term) {
    return AppendSum(
        nodes_, scores_, {},
        {.extents = extents, .combiner = combiner, .body = term})();
  }

  Dim Define(std::string name, const Expr& count) {
    const Dim symbol = Dim::RuntimeSymbol(std::move(name), 0, keys_.upper());
    nodes_.push_back(
        {.primitive = DefineDim{Select(Le(keys_, INT32_MAX),
                                       Cast(DType::kI64, count), Dim(0))},
         .defines = {symbol},
         .origin = scores_.origin});
    return symbol;
  }

  const Node& scores_;
  std::vector<Node>& nodes_;
  Dim keys_;
  Expr all_;
  Shape rows_;  // that the mask tells apart
  Dim key_;
  Expr bias_;
  Expr end_;  // of the keys that a row sees; 0 if it sees none
};

}  // namespace

void SkipHiddenKeys(Graph& graph, CostModel& costs) {
  RewriteAttention(graph, costs, [&](absl::Span<const Node> members) {
    std::vector<Node> nodes;
    const Node& scores = members.front();
    if (!HasMask(scores) || !costs.ChooseToSkipKeys(scores)) return nodes;
    const Dim keys = scores.output().dim(-1);
    MaskReader mask(scores, nodes);
    const Dim end = keys - mask.CountLast();
    const Dim first = mask.CountFirst(ScheduleOf(scores).columns);
    std::ranges::move(TakeKeys(members, first, Max(end - first, Min(keys, 1))),
                      std::back_inserter(nodes));
    return nodes;
  });
}

}  // namespace kiln::passes
