#include "compiler/importer/ops/reduction.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"
#include "compiler/importer/ops/axes.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/importer/ops/operators.h"
#include "compiler/importer/sizes.h"
#include "compiler/support/status.h"

namespace kiln::importer {
namespace {

std::vector<Dim> AxesBetween(size_t rank, int begin, int end) {
  std::vector<Dim> reduced(rank, 0);
  for (int k = begin; k < end; ++k) reduced[k] = 1;
  return reduced;
}

Dim Count(absl::Span<const Dim> truths) {
  Dim count = 0;
  for (const Dim truth : truths) count = count + truth;
  return count;
}

// For a list of axes whose length is not known either.
absl::StatusOr<std::vector<Dim>> AxesOfTensor(OpContext& op, const Value& axes,
                                              int rank, bool empty_is_all) {
  KILN_RETURN_IF_ERROR(op.RequireRank(axes, 1));
  KILN_RETURN_IF_ERROR(op.b.RequireAll(
      axes.shape(), [&](const Index& i) { return IsPosition(axes(i), rank); },
      "an axis is out of range"));
  const Value listed =
      op.b.Reduce(DType::kBool, {rank}, axes.shape(), Combiner::kMax,
                  [&](const Index& i, const Index& r) {
                    return Eq(FromEnd(axes(r), rank), i[0]);
                  });
  const Expr all = Expr::Bool(empty_is_all) & Eq(axes.size(), 0);
  std::vector<Dim> reduced(rank);
  for (int k = 0; k < rank; ++k) {
    reduced[k] = op.b.ToDim(Cast(DType::kI64, listed(k) | all), 0, 1);
  }
  return reduced;
}

using Reducer = Value (*)(GraphBuilder& b, const Reduction& over,
                          const Value& x);

// A kernel's vectors lie along the last axis, in one way if that is reduced and
// in another if not. So there is one for each, unless the axes are known.
absl::StatusOr<Value> ReduceAxes(GraphBuilder& b, Reducer reduce,
                                 const Value& x,
                                 const std::vector<Dim>& reduced) {
  if (reduced.empty() || reduced.back().is_constant()) {
    return reduce(b, {b, x.shape(), reduced}, x);
  }
  const auto with_last = [&](Dim last) {
    return [&, last] {
      const Reduction over(b, x.shape(), Replaced(reduced, x.rank() - 1, last));
      return GraphBuilder::Values{reduce(b, over, x)};
    };
  };
  const Reduction over(b, x.shape(), reduced);
  KILN_ASSIGN_OR_RETURN(
      const GraphBuilder::Values results,
      b.If(Ne(reduced.back(), 0), with_last(1), with_last(0)));
  return b.Reshape(results[0], over.result_shape());
}

// The same for just one axis, which gets a kernel for each value up to `last`.
absl::StatusOr<Value> ReduceOneAxis(GraphBuilder& b, Reducer reduce,
                                    const Value& x,
                                    const std::vector<Dim>& reduced, int last) {
  using Values = GraphBuilder::Values;
  const auto along_last = [&] {
    return Values{reduce(b, {b, x.shape(), last, last + 1}, x)};
  };
  if (last == 0) return along_last()[0];
  const auto earlier = [&]() -> absl::StatusOr<Values> {
    KILN_ASSIGN_OR_RETURN(const Value y,
                          ReduceOneAxis(b, reduce, x, reduced, last - 1));
    return Values{y};
  };
  KILN_ASSIGN_OR_RETURN(const Values results,
                        b.If(Ne(reduced[last], 0), along_last, earlier));
  return results[0];
}

absl::Status LowerWith(OpContext& op, Reducer reduce) {
  const Value x = op.input(0);
  const bool keep = op.Int("keepdims", 1) != 0;
  const bool empty_is_all = op.Int("noop_with_empty_axes", 0) == 0;
  if (keep && op.has_input(1) && !op.input(1).size().is_constant()) {
    KILN_ASSIGN_OR_RETURN(
        const std::vector<Dim> reduced,
        AxesOfTensor(op, op.input(1), x.rank(), empty_is_all));
    KILN_ASSIGN_OR_RETURN(const Value result,
                          ReduceAxes(op.b, reduce, x, reduced));
    return op.SetOutput(0, result);
  }
  KILN_ASSIGN_OR_RETURN(const auto given, op.DimsFrom("axes", 1));
  const std::vector<Dim> axes = given.value_or(std::vector<Dim>());
  std::vector<Dim> reduced(x.rank(), empty_is_all ? 1 : 0);
  if (!axes.empty()) {
    KILN_ASSIGN_OR_RETURN(reduced, ListedAxes(op, axes, x.rank()));
  }
  const Reduction over(op.b, x.shape(), reduced);
  constexpr int kMostKernels = 5;
  KILN_ASSIGN_OR_RETURN(
      Value result, axes.size() == 1 && x.rank() <= kMostKernels
                        ? ReduceOneAxis(op.b, reduce, x, reduced, x.rank() - 1)
                        : ReduceAxes(op.b, reduce, x, reduced));
  result = op.b.Reshape(result, over.result_shape());
  if (keep) return op.SetOutput(0, result);

  const int64_t removed = Count(reduced).AsConstant().value_or(
      std::min<int64_t>(std::ssize(axes), x.rank()));
  KILN_RETURN_IF_ERROR(
      op.b.Require(Eq(Count(reduced), removed), "an axis is listed twice"));
  return op.SetOutput(
      0, over.Squeeze(result, x.rank() - static_cast<int>(removed)));
}

template <Reducer Function>
absl::Status Lower(OpContext& op) {
  return LowerWith(op, Function);
}

Expr Same(const Expr& x) { return x; }
Expr Square(const Expr& x) { return x * x; }

template <Combiner Kind, Expr (*Term)(const Expr&) = Same>
Value Plain(GraphBuilder& /*b*/, const Reduction& over, const Value& x) {
  return over.Combine(x.dtype(), Kind,
                      [&](const Index& i) { return Term(x(i)); });
}

Value L2(GraphBuilder& b, const Reduction& over, const Value& x) {
  return Norm(b, over, x, 2);
}

Value LogSum(GraphBuilder& b, const Reduction& over, const Value& x) {
  const Value sum = over.Combine(RealType(x.dtype()), Combiner::kSum,
                                 [&](const Index& i) { return ToReal(x(i)); });
  return MapElements(b, x.dtype(), sum, Log);
}

Value Mean(GraphBuilder& /*b*/, const Reduction& over, const Value& x) {
  return over.Mean(x.dtype(), [&](const Index& i) { return x(i); });
}

Value LogSumExp(GraphBuilder& b, const Reduction& over, const Value& x) {
  const DType real = RealType(x.dtype());
  const Value largest = over.Combine(
      real, Combiner::kMax, [&](const Index& i) { return ToReal(x(i)); });
  const Value shift = MapElements(b, real, largest, [](const Expr& m) {
    return Select(Lt(Abs(m), std::numeric_limits<double>::infinity()), m,
                  Like(m, 0));
  });
  const Value sum = over.Combine(real, Combiner::kSum, [&](const Index& i) {
    return Exp(ToReal(x(i)) - over.At(shift, i));
  });
  return b.Map(x.dtype(), sum.shape(),
               [&](const Index& i) { return Log(sum(i)) + shift(i); });
}

template <Combiner Kind>
absl::Status LowerArg(OpContext& op) {
  const Value x = op.input(0);
  KILN_ASSIGN_OR_RETURN(const int axis, op.Axis(op.Int("axis", 0), x.rank()));
  const Shape others = Join(Before(x.shape(), axis), From(x.shape(), axis + 1));
  KILN_RETURN_IF_ERROR(op.b.Require(Gt(x.dim(axis), 0) | Eq(Product(others), 0),
                                    "the axis is empty"));
  const Value position =
      ArgExtreme(op.b, x, axis, Kind, op.Int("select_last_index", 0) != 0);
  return op.SetOutput(0, op.Int("keepdims", 1) != 0
                             ? position
                             : op.b.Reshape(position, others));
}

Value Accumulate(OpContext& op, const Value& x, int axis, Combiner combiner) {
  const bool exclusive = op.Int("exclusive", 0) != 0;
  const bool reverse = op.Int("reverse", 0) != 0;
  const DType wide = ComputeType(x.dtype());
  const auto ordered = [&](const Index& i, Dim step) {
    return Replaced(i, axis, reverse ? x.dim(axis) - 1 - step : step);
  };
  const Value terms = op.b.Map(wide, x.shape(), [&](const Index& i) {
    if (!exclusive) return x(ordered(i, i[axis]));
    return Guard(Gt(i[axis], 0), Cast(wide, x(ordered(i, i[axis] - 1))),
                 Identity(combiner, wide));
  });
  const Value totals = op.b.PrefixScan(terms, axis, combiner);
  return op.b.Map(x.dtype(), x.shape(),
                  [&](const Index& i) { return totals(ordered(i, i[axis])); });
}

// An axis that only a run tells gets a branch for each value from `first` on.
absl::StatusOr<GraphBuilder::Values> AccumulateAlong(OpContext& op,
                                                     const Value& x, Dim axis,
                                                     Combiner combiner,
                                                     int first = 0) {
  const auto along_first = [&] {
    return GraphBuilder::Values{Accumulate(op, x, first, combiner)};
  };
  if (first == x.rank() - 1) return along_first();
  return op.b.If(Eq(axis, first), along_first, [&] {
    return AccumulateAlong(op, x, axis, combiner, first + 1);
  });
}

template <Combiner Kind>
absl::Status LowerCumulative(OpContext& op) {
  const Value x = op.input(0);
  KILN_RETURN_IF_ERROR(RequireMinimumRank(x, 1));
  KILN_ASSIGN_OR_RETURN(const Expr given, OnlyElement(op, op.input(1), "axis"));
  KILN_ASSIGN_OR_RETURN(
      const Dim axis, op.Axis(op.b.ToDim(Cast(DType::kI64, given)), x.rank()));
  KILN_ASSIGN_OR_RETURN(const GraphBuilder::Values totals,
                        AccumulateAlong(op, x, axis, Kind));
  return op.SetOutput(0, totals[0]);
}

Expr LogAddExp(const Expr& a, const Expr& b) {
  // Equal infinities have no difference.
  const Expr gap = Select(Eq(a, b), Like(a, 0), Abs(a - b));
  return Max(a, b) + Log1p(Exp(-gap));
}

// In f64: a running total in f32 stops growing after a million terms.
absl::Status LowerLogCumSumExp(OpContext& op) {
  using Values = GraphBuilder::Values;
  const Value x = op.input(0);
  KILN_ASSIGN_OR_RETURN(const int axis, op.Axis(op.Int("axis", 0), x.rank()));
  const Shape others = Join(Before(x.shape(), axis), From(x.shape(), axis + 1));
  const Value empty = op.b.Fill(others, Identity(Combiner::kMax, DType::kF64));
  KILN_ASSIGN_OR_RETURN(
      const Values results,
      op.b.While(x.dim(axis), /*conditional=*/false, {empty},
                 [&](Dim step, const Values& carried) {
                   const Value terms = TakeAt(op.b, x, axis, step);
                   const Value totals =
                       op.b.Map(DType::kF64, others, [&](const Index& i) {
                         return LogAddExp(carried[0](i),
                                          Cast(DType::kF64, terms(i)));
                       });
                   return Values{totals, op.b.Cast(x.dtype(), totals)};
                 }));
  return op.SetOutput(0, MoveAxis(op.b, results[1], 0, axis));
}

}  // namespace

Reduction::Reduction(GraphBuilder& b, Shape shape, std::vector<Dim> reduced)
    : b_(b), reduced_(std::move(reduced)), result_shape_(std::move(shape)) {
  for (size_t k = 0; k < reduced_.size(); ++k) {
    if (reduced_[k] == Dim(0)) continue;
    extents_.push_back(Pick(b, reduced_[k], result_shape_[k], 1));
    result_shape_[k] = Pick(b, reduced_[k], 1, result_shape_[k]);
  }
}

Reduction::Reduction(GraphBuilder& b, const Shape& shape, int begin, int end)
    : Reduction(b, shape, AxesBetween(shape.size(), begin, end)) {}

Value Reduction::Combine(DType dtype, Combiner combiner,
                         GraphBuilder::IndexFn element) const {
  if (extents_.empty()) return b_.Map(dtype, result_shape_, element);
  return b_.Reduce(dtype, result_shape_, extents_, combiner,
                   [&](const Index& i, const Index& r) {
                     // On each axis, one of the two is always 0.
                     Index index = i;
                     auto next = r.begin();
                     for (size_t k = 0; k < index.size(); ++k) {
                       if (reduced_[k] != Dim(0)) index[k] = i[k] + *next++;
                     }
                     return element(index);
                   });
}

Value Reduction::Mean(DType dtype, GraphBuilder::IndexFn element) const {
  const DType wide = IsFloat(dtype) ? ComputeType(dtype)
                                    : IntegerType(64, IsSignedInteger(dtype));
  const Value sum = Combine(wide, Combiner::kSum, [&](const Index& i) {
    return Cast(wide, element(i));
  });
  return MapElements(b_, dtype, sum, [&](const Expr& total) {
    // The mean of nothing is 0, as PyTorch's EmbeddingBag expects.
    return total / Cast(wide, Max(count(), 1));
  });
}

Expr Reduction::At(const Value& result, const Index& index) const {
  Index kept = index;
  for (size_t k = 0; k < kept.size(); ++k) {
    kept[k] = Choose(reduced_[k], 0, index[k]);
  }
  return result(kept);
}

Value Reduction::Squeeze(const Value& result, int rank) const {
  Shape shape(rank, 0);
  Dim position = 0;
  for (size_t k = 0; k < reduced_.size(); ++k) {
    const Dim kept = 1 - reduced_[k];
    for (int j = 0; j < rank; ++j) {
      shape[j] =
          Pick(b_, Min(kept, IsEqual(position, j)), result_shape_[k], shape[j]);
    }
    position = position + kept;
  }
  return b_.Reshape(result, shape);
}

absl::StatusOr<std::vector<Dim>> ListedAxes(OpContext& op,
                                            absl::Span<const Dim> axes,
                                            int rank) {
  std::vector<Dim> listed(rank, 0);
  for (const Dim given : axes) {
    KILN_ASSIGN_OR_RETURN(const Dim axis, op.Axis(given, rank));
    for (int k = 0; k < rank; ++k) listed[k] = Max(listed[k], IsEqual(axis, k));
  }
  return listed;
}

Value ArgExtreme(GraphBuilder& b, const Value& x, int axis, Combiner combiner,
                 bool last) {
  const Reduction over(b, x.shape(), axis, axis + 1);
  const Value extreme =
      over.Combine(x.dtype(), combiner, [&](const Index& i) { return x(i); });
  return over.Combine(
      DType::kI64, last ? Combiner::kMax : Combiner::kMin, [&](const Index& i) {
        return Select(Eq(x(i), over.At(extreme, i)) | IsNan(x(i)), i[axis],
                      last ? Dim(0) : x.dim(axis) - 1);
      });
}

Expr NormTerm(const Expr& x, double p) {
  if (p == 1) return Abs(x);
  return p == 2 ? x * x : Pow(Abs(x), p);
}

Expr NormRoot(const Expr& sum, double p) {
  if (p == 1) return sum;
  return p == 2 ? Sqrt(sum) : Pow(sum, 1 / p);
}

ScaledNorm NormInRange(GraphBuilder& b, const Reduction& over, const Value& x,
                       double p) {
  const DType real = RealType(x.dtype());
  const Value largest = over.Combine(
      real, Combiner::kMax, [&](const Index& i) { return Abs(ToReal(x(i))); });
  const Value scale = MapElements(b, real, largest, [&](const Expr& e) {
    const DTypeInfo& info = Info(real);
    const double least = std::ldexp(1.0, 1 - info.bias);
    const Expr normal = Select(Gt(e, least), Min(e, 1 / least), Like(e, least));
    const Expr bits = Bitcast(IntegerType(info.bits, true), normal);
    return 1 / Bitcast(real, bits >> info.mantissa_bits << info.mantissa_bits);
  });
  const Value sum = over.Combine(real, Combiner::kSum, [&](const Index& i) {
    return NormTerm(ToReal(x(i)) * over.At(scale, i), p);
  });
  return {scale, MapElements(b, real, sum,
                             [&](const Expr& e) { return NormRoot(e, p); })};
}

Value Norm(GraphBuilder& b, const Reduction& over, const Value& x, double p) {
  const ScaledNorm scaled = NormInRange(b, over, x, p);
  return b.Map(x.dtype(), scaled.norm.shape(), [&](const Index& i) {
    return scaled.norm(i) / scaled.scale(i);
  });
}

absl::Span<const Operator> ReductionOperators() {
  static constexpr std::string_view kLimits =
      "without keepdims, the number of axes is fixed at compile time";
  static constexpr Operator kOperators[] = {
      {"ArgMax", LowerArg<Combiner::kMax>},
      {"ArgMin", LowerArg<Combiner::kMin>},
      {"CumProd", LowerCumulative<Combiner::kProduct>},
      {"CumSum", LowerCumulative<Combiner::kSum>},
      {"LogCumSumExp", LowerLogCumSumExp},
      {"ReduceL1", Lower<Plain<Combiner::kSum, Abs>>, kLimits},
      {"ReduceL2", Lower<L2>, kLimits},
      {"ReduceLogSum", Lower<LogSum>, kLimits},
      {"ReduceLogSumExp", Lower<LogSumExp>, kLimits},
      {"ReduceMax", Lower<Plain<Combiner::kMax>>, kLimits},
      {"ReduceMean", Lower<Mean>, kLimits},
      {"ReduceMin", Lower<Plain<Combiner::kMin>>, kLimits},
      {"ReduceProd", Lower<Plain<Combiner::kProduct>>, kLimits},
      {"ReduceSum", Lower<Plain<Combiner::kSum>>, kLimits},
      {"ReduceSumSquare", Lower<Plain<Combiner::kSum, Square>>, kLimits},
  };
  return kOperators;
}

}  // namespace kiln::importer
