#include "compiler/interpreter/primitives.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "compiler/graph/lanes.h"
#include "compiler/interpreter/sweep.h"
#include "compiler/support/status.h"

namespace kiln::interpreter {
namespace {

absl::Status Fill(const Environment& environment, const Space& space,
                  const Expr& body, Tensor& output) {
  return Sweep(environment, space, {body}, [&](const Chunk& chunk) {
    WriteLanes(output, chunk.offset, chunk.count, chunk.results[0]);
    return absl::OkStatus();
  });
}

// Leaves the combination of all the lanes in the first.
void CombineLanes(Op op, DType type, std::vector<Lane>& lanes) {
  for (int64_t count = std::ssize(lanes); count > 1; count -= count / 2) {
    const int64_t half = count / 2;
    ApplyToLanes(op, type,
                 {half, lanes.data(), lanes.data(), &lanes[count - half]});
  }
}

Scalar Combine(Combiner combiner, Scalar a, Scalar b) {
  const DType type = ComputeType(a.dtype);
  for (Scalar* operand : {&a, &b}) {
    CastLanes(operand->dtype, type, {1, &operand->bits, &operand->bits});
  }
  ApplyToLanes(ToOp(combiner), type, {1, &a.bits, &a.bits, &b.bits});
  CastLanes(type, a.dtype, {1, &a.bits, &a.bits});
  return a;
}

}  // namespace

absl::Status Compute(const Environment& environment, const Map& map,
                     Tensor& output) {
  return Fill(environment, {output.shape()}, map.body, output);
}

absl::Status Compute(const Environment& environment, const Reduce& reduce,
                     Tensor& output) {
  constexpr int64_t kEnoughLanes = 256;
  const DType result_type = ComputeType(reduce.body.dtype());
  // A long sum in f32, one term after another, would drift.
  const DType type = IsFloat(result_type) && reduce.combiner == Combiner::kSum
                         ? DType::kF64
                         : result_type;
  const Op op = ToOp(reduce.combiner);
  const Sizes extents = environment.Evaluate(reduce.extents);
  Space space{output.shape()};
  space.extents.insert(space.extents.end(), extents.begin(), extents.end());
  const bool along_outputs =
      output.size() >= std::min(kEnoughLanes, Volume(extents));
  if (!along_outputs) {
    space.first = space.last;
    space.last = static_cast<int>(space.extents.size());
  }
  std::vector<Lane> totals(
      output.size(),
      Identity(reduce.combiner, type).AsConstant().value_or(Scalar()).bits);
  std::vector<Lane> terms;
  KILN_RETURN_IF_ERROR(Sweep(
      environment, space, {Cast(type, reduce.body)}, [&](const Chunk& chunk) {
        if (along_outputs) {
          Lane* total = &totals[chunk.offset];
          ApplyToLanes(op, type, {chunk.count, total, total, chunk.results[0]});
        } else {
          terms.assign(chunk.results[0], chunk.results[0] + chunk.count);
          terms.push_back(totals[chunk.outer]);
          CombineLanes(op, type, terms);
          totals[chunk.outer] = terms[0];
        }
        return absl::OkStatus();
      }));
  CastLanes(type, result_type, {output.size(), totals.data(), totals.data()});
  return Fill(environment,
              {.extents = output.shape(), .accumulators = totals.data()},
              reduce.epilogue, output);
}

absl::Status Compute(const Environment& environment, const Concat& concat,
                     Tensor& output) {
  Sizes origin(output.shape().size());
  for (const Tensor& input : environment.Get(concat.inputs)) {
    KILN_RETURN_IF_ERROR(Paste(input, origin, output));
    origin[concat.axis] += input.shape()[concat.axis];
  }
  return absl::OkStatus();
}

absl::Status Compute(const Environment& environment, const Scatter& scatter,
                     Tensor& output) {
  const Sizes& shape = output.shape();
  KILN_RETURN_IF_ERROR(
      Paste(environment.Get(scatter.base), Sizes(shape.size()), output));
  std::vector<Expr> exprs = scatter.index;
  exprs.push_back(scatter.update);
  for (Expr& expr : exprs) {
    expr = Guard(scatter.when, expr, Expr(Scalar{expr.dtype(), 0}));
  }
  exprs.push_back(scatter.when);
  const Space space{.extents = environment.Evaluate(scatter.extents),
                    .ordered = true};
  return Sweep(environment, space, exprs, [&](const Chunk& chunk) {
    for (int64_t i = 0; i < chunk.count; ++i) {
      if (chunk.results.back()[i] == 0) continue;
      int64_t offset = 0;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        const auto position = static_cast<int64_t>(chunk.results[axis][i]);
        if (position < 0 || position >= shape[axis]) {
          return absl::InternalError("a store is out of range");
        }
        offset = (offset * shape[axis]) + position;
      }
      const Scalar update{output.dtype(), chunk.results[shape.size()][i]};
      output.Set(offset, scatter.combiner ? Combine(*scatter.combiner,
                                                    output.Get(offset), update)
                                          : update);
    }
    return absl::OkStatus();
  });
}

absl::Status Compute(const Environment& environment, const PrefixScan& scan,
                     Tensor& output) {
  const Tensor input = environment.Get(scan.input);
  const DType type = ComputeType(input.dtype());
  const absl::Span<const int64_t> shape = input.shape();
  const int64_t width = Volume(shape.subspan(scan.axis + 1));
  std::vector<Lane> totals(width);
  std::vector<Lane> row(width);
  for (int64_t offset = 0; offset < input.size(); offset += width) {
    ReadLanes(input, offset, width, row.data());
    CastLanes(input.dtype(), type, {width, row.data(), row.data()});
    if (offset / width % shape[scan.axis] == 0) {
      totals = row;
    } else {
      ApplyToLanes(ToOp(scan.combiner), type,
                   {width, totals.data(), totals.data(), row.data()});
    }
    CastLanes(type, output.dtype(), {width, row.data(), totals.data()});
    WriteLanes(output, offset, width, row.data());
  }
  return absl::OkStatus();
}

absl::Status Paste(const Tensor& tile, absl::Span<const int64_t> origin,
                   Tensor& output) {
  if (tile.size() == 0) return absl::OkStatus();
  const Sizes& shape = output.shape();
  Sizes rows = tile.shape();
  bool fits = rows.size() == shape.size() && origin.size() == shape.size();
  for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
    fits = origin[axis] >= 0 && origin[axis] + rows[axis] <= shape[axis];
  }
  if (!fits) return absl::InternalError("a part does not fit in its tensor");
  const int bytes = ByteSize(output.dtype());
  int64_t run = bytes;
  for (size_t axis = shape.size(); axis-- > 0;) {
    run *= rows[axis];
    if (std::exchange(rows[axis], 1) != shape[axis]) break;
  }
  const std::byte* from = tile.data();
  Sizes row(rows.size());
  do {
    int64_t offset = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      offset = (offset * shape[axis]) + origin[axis] + row[axis];
    }
    std::memcpy(output.mutable_data() + (offset * bytes), from, run);
    from += run;
  } while (Advance(row, rows));
  return absl::OkStatus();
}

}  // namespace kiln::interpreter
