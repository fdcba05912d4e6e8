#include "compiler/interpreter/sweep.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "compiler/interpreter/program.h"
#include "compiler/support/check.h"
#include "compiler/support/status.h"

namespace kiln::interpreter {
namespace {

constexpr int64_t kChunkSize = 2048;
constexpr int64_t kManyRows = 16;
constexpr int64_t kShortPiece = 256;

// A chunk is a piece of one axis, the cut one, times all of the axes after it.
class Sweeper {
 public:
  Sweeper(const Environment& environment, const Space& space)
      : environment_(environment), space_(space), rows_(space.extents) {
    zero_ = Constant(0);
    piece_start_ = Given(kPiece);
    cut_ = space.last - 1;
    while (cut_ > space.first &&
           space.extents[cut_] <= kChunkSize / 2 / block_) {
      block_ *= space.extents[cut_--];
    }
    if (cut_ < space.first) {
      cut_ = space.last;
    } else {
      cut_extent_ = space.extents[cut_];
    }
    std::fill(rows_.begin() + cut_, rows_.begin() + space.last, 1);
    for (int axis = 0; axis < std::ssize(rows_); ++axis) {
      axes_.push_back(Given(InChunk(axis) ? kLane : kRow));
    }
    accumulator_ = Given(kRow | kPiece | kLane);
  }

  void AddResult(const Expr& root) {
    Visit(root, [&](const Expr& expr) {
      // A Dim gets a step of its own only if something needs it whole.
      if (!expr.AsDim() && !exprs_.contains(expr)) {
        const int step = Compile(expr);
        exprs_.emplace(expr, step);
      }
    });
    results_.push_back(StepOf(root));
  }

  absl::Status Run(absl::FunctionRef<absl::Status(const Chunk&)> consume) {
    // With the pieces outermost, their index tables serve every row, and short
    // ones let a transposition reuse its cache lines.
    const bool by_piece =
        reads_across_ && !space_.ordered && Volume(rows_) >= kManyRows;
    const int64_t longest =
        std::min(kChunkSize / block_, by_piece ? kShortPiece : kChunkSize);
    const int64_t pieces = ((cut_extent_ - 1) / longest) + 1;
    piece_ = ((cut_extent_ - 1) / pieces) + 1;
    FillAxes();
    Sizes row(rows_.size());
    int64_t start = 0;
    const auto next_piece = [&] {
      start = start + piece_ < cut_extent_ ? start + piece_ : 0;
      return start != 0;
    };
    do {
      KILN_RETURN_IF_ERROR(RunChunk(row, start));
      KILN_RETURN_IF_ERROR(consume(chunk_));
    } while (by_piece ? Advance(row, rows_) || next_piece()
                      : next_piece() || Advance(row, rows_));
    return absl::OkStatus();
  }

 private:
  bool InChunk(int axis) const { return axis >= cut_ && axis < space_.last; }

  absl::Status RunChunk(const Sizes& row, int64_t first_new) {
    // The last piece overlaps the one before, so that all have one length.
    const int64_t start = std::min(first_new, cut_extent_ - piece_);
    const int64_t count = piece_ * block_;
    const int64_t repeated = (first_new - start) * block_;
    Causes changed = chunk_.count == 0 ? kStart : 0;
    if (steps_[piece_start_].lanes[0] != static_cast<Lane>(start)) {
      changed |= kPiece;
      steps_[piece_start_].SetUniform(start);
    }
    chunk_.offset = chunk_.outer = 0;
    for (int axis = 0; axis < std::ssize(row); ++axis) {
      Step& position = steps_[axes_[axis]];
      if (!InChunk(axis) && position.lanes[0] != static_cast<Lane>(row[axis])) {
        changed |= kRow;
        position.SetUniform(row[axis]);
      }
      int64_t& offset = axis >= space_.first && axis < space_.last
                            ? chunk_.offset
                            : chunk_.outer;
      offset = (offset * space_.extents[axis]) + row[axis];
    }
    chunk_.offset += start * block_;
    if (space_.accumulators != nullptr) {
      std::copy_n(space_.accumulators + chunk_.offset, count,
                  steps_[accumulator_].SetVarying(count));
    }
    RunSteps(steps_, changed, count);
    chunk_.offset += repeated;
    chunk_.count = count - repeated;
    chunk_.results.clear();
    for (int result : results_) {
      if (!steps_[result].faults.empty()) {
        return absl::InternalError("a load is out of range");
      }
      chunk_.results.push_back(steps_[result].Spread(count) + repeated);
    }
    return absl::OkStatus();
  }

  // The cut axis counts from the start of its piece.
  void FillAxes() {
    const int64_t count = piece_ * block_;
    int64_t period = 1;
    for (int axis = space_.last - 1; axis >= cut_; --axis) {
      Lane* lanes = steps_[axes_[axis]].SetVarying(count);
      for (int64_t i = 0; i < count; ++i) {
        lanes[i] = i / period % space_.extents[axis];
      }
      period *= space_.extents[axis];
    }
  }

  // Whether a step along the cut axis moves a load's index far, or unevenly.
  bool JumpsAcross(const Expr& index, int64_t stride) const {
    const std::optional<Dim> dim = index.AsDim();
    if (!dim || !InChunk(cut_)) return false;
    const std::optional<Dim> step = AxisStride(*dim, cut_);
    return !step || step->has_axes() || (*step != 0 && stride > block_);
  }

  int Add(Step step) {
    step.causes |= kStart;
    for (int operand : step.operands) step.causes |= steps_[operand].causes;
    for (SplitIndex index : step.indices) {
      step.causes |=
          steps_[index.varying].causes | steps_[index.uniform].causes;
    }
    steps_.push_back(std::move(step));
    return static_cast<int>(steps_.size()) - 1;
  }

  int Given(Causes causes) { return Add({.causes = causes, .lanes = {0}}); }
  int Constant(Lane value) { return Add({.lanes = {value}}); }
  bool Varies(int step) const { return (steps_[step].causes & kLane) != 0; }

  int Apply(Op op, int a, int b) {
    return Add({.kind = Step::Kind::kApply, .op = op, .operands = {a, b}});
  }

  int Scale(int step, int64_t factor) {
    if (factor == 1 || step == zero_) return step;
    return Apply(Op::kMul, step, Constant(factor));
  }

  // What changes least is added first.
  int Sum(std::vector<int> parts) {
    absl::c_stable_sort(parts, [&](int a, int b) {
      return (steps_[a].causes & ~kLane) < (steps_[b].causes & ~kLane);
    });
    int sum = zero_;
    for (int part : parts) {
      if (part != zero_) sum = sum == zero_ ? part : Apply(Op::kAdd, sum, part);
    }
    return sum;
  }

  bool IsCutAxis(Dim dim) const {
    const DimAtom& atom = *dim.AsAtom();
    return atom.kind == DimAtom::Kind::kAxis && atom.position == cut_ &&
           InChunk(cut_);
  }

  SplitIndex Split(Dim dim) {
    std::vector<int> varying;
    std::vector<int> uniform;
    if (dim.offset() != 0) uniform.push_back(Constant(dim.offset()));
    for (const DimTerm& term : dim.terms()) {
      int64_t scale = term.coefficient;
      std::vector<Dim> axes;
      for (Dim factor : term.factors) {
        if (factor.has_axes()) {
          axes.push_back(factor);
        } else {
          scale = static_cast<int64_t>(static_cast<Lane>(scale) *
                                       environment_.Evaluate(factor));
        }
      }
      if (axes.size() == 1 && IsCutAxis(axes[0])) {
        varying.push_back(Scale(axes_[cut_], scale));
        uniform.push_back(Scale(piece_start_, scale));
        continue;
      }
      int product =
          axes.empty() ? Constant(scale) : Scale(StepOf(axes[0]), scale);
      for (size_t i = 1; i < axes.size(); ++i) {
        product = Apply(Op::kMul, product, StepOf(axes[i]));
      }
      (Varies(product) ? varying : uniform).push_back(product);
    }
    return {Sum(varying), Sum(uniform)};
  }

  SplitIndex Split(const Expr& index) {
    if (std::optional<Dim> dim = index.AsDim()) return Split(*dim);
    const int step = StepOf(index);
    return Varies(step) ? SplitIndex{step, zero_} : SplitIndex{zero_, step};
  }

  int StepOf(const Expr& expr) {
    const std::optional<Dim> dim = expr.AsDim();
    return dim ? StepOf(*dim) : exprs_.at(expr);
  }

  int StepOf(Dim dim) {
    if (auto it = dims_.find(dim); it != dims_.end()) return it->second;
    const int step = Compile(dim);
    return dims_[dim] = step;
  }

  int Compile(Dim dim) {
    if (!dim.has_axes()) return Constant(environment_.Evaluate(dim));
    const DimAtom* atom = dim.AsAtom();
    if (atom == nullptr || IsCutAxis(dim)) {
      const SplitIndex split = Split(dim);
      return Sum({split.varying, split.uniform});
    }
    if (atom->kind == DimAtom::Kind::kAxis) {
      KILN_CHECK(atom->position < std::ssize(axes_));
      return axes_[atom->position];
    }
    const int a = StepOf(atom->a);
    const int b = StepOf(atom->b);
    switch (atom->kind) {
      case DimAtom::Kind::kMin:
        return Apply(Op::kMin, a, b);
      case DimAtom::Kind::kMax:
        return Apply(Op::kMax, a, b);
      case DimAtom::Kind::kFloorDiv:
        return Add({.kind = Step::Kind::kFloorDiv, .operands = {a, b}});
      default:
        return Add({.kind = Step::Kind::kSelect,
                    .op = Op::kSelect,
                    .operands = {Apply(Op::kEq, a, Constant(1)), b, a}});
    }
  }

  int CompileLoad(const Expr& load) {
    Step step{.kind = Step::Kind::kLoad,
              .source = environment_.Get(load.source())};
    const absl::Span<const int64_t> shape = step.source.shape();
    std::vector<int> offsets;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      step.indices.push_back(Split(load.operand(axis)));
      const int64_t stride = Volume(shape.subspan(axis + 1));
      offsets.push_back(Scale(step.indices.back().varying, stride));
      reads_across_ |= JumpsAcross(load.operand(axis), stride);
    }
    step.operands = {Sum(offsets)};
    return Add(std::move(step));
  }

  int Compile(const Expr& expr) {
    const Op op = expr.op();
    if (std::optional<Scalar> constant = expr.AsConstant()) {
      return Constant(constant->bits);
    }
    if (op == Op::kAccumulator) return accumulator_;
    if (op == Op::kLoad) return CompileLoad(expr);
    if (op == Op::kBitcast) return StepOf(expr.operand(0));
    if ((op == Op::kLt || op == Op::kLe) && expr.operand(0).AsDim() &&
        expr.operand(1).AsDim()) {
      return Add({.kind = Step::Kind::kCompareSplit,
                  .op = op,
                  .indices = {Split(expr.operand(0)), Split(expr.operand(1))}});
    }
    Step step{.kind = op == Op::kCast ? Step::Kind::kCast : Step::Kind::kApply,
              .op = op,
              .operand_type = expr.operand(0).dtype(),
              .type = expr.dtype()};
    if (op == Op::kSelect || op == Op::kGuard) step.kind = Step::Kind::kSelect;
    for (const Expr& operand : expr.operands()) {
      step.operands.push_back(StepOf(operand));
    }
    return Add(std::move(step));
  }

  const Environment& environment_;
  const Space& space_;
  Sizes rows_;  // the extents, with 1 for the axes in a chunk
  int cut_;
  int64_t cut_extent_ = 1;
  int64_t block_ = 1;  // points per position on the cut axis
  int64_t piece_ = 1;  // positions on the cut axis per chunk
  bool reads_across_ = false;

  std::vector<Step> steps_;
  int zero_;
  int piece_start_;
  int accumulator_;
  std::vector<int> axes_;
  std::vector<int> results_;
  absl::flat_hash_map<Expr, int> exprs_;
  absl::flat_hash_map<Dim, int> dims_;
  Chunk chunk_{};
};

}  // namespace

absl::Status Sweep(const Environment& environment, const Space& space,
                   absl::Span<const Expr> exprs,
                   absl::FunctionRef<absl::Status(const Chunk&)> consume) {
  if (Volume(space.extents) == 0) return absl::OkStatus();
  Sweeper sweeper(environment, space);
  for (const Expr& expr : exprs) sweeper.AddResult(expr);
  return sweeper.Run(consume);
}

}  // namespace kiln::interpreter
