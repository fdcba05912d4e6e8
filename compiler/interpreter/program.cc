#include "compiler/interpreter/program.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "compiler/graph/dim.h"
#include "compiler/graph/lanes.h"
#include "compiler/interpreter/environment.h"

namespace kiln::interpreter {
namespace {

class Runner {
 public:
  Runner(std::vector<Step>& steps, int64_t count)
      : steps_(steps), count_(count) {}

  void Run(Step& step) {
    switch (step.kind) {
      case Step::Kind::kGiven:
        return;
      case Step::Kind::kCompareSplit:
        return CompareSplit(step);
      case Step::Kind::kLoad:
        return Load(step);
      case Step::Kind::kSelect:
        return Select(step);
      default:
        return Compute(step);
    }
  }

 private:
  // One lane stands for all when the operands are uniform.
  Lanes Prepare(Step& step) {
    const bool uniform = absl::c_all_of(
        step.operands, [&](int operand) { return steps_[operand].uniform; });
    const int64_t count = uniform ? 1 : count_;
    std::array<const Lane*, 3> in{};
    for (size_t i = 0; i < step.operands.size(); ++i) {
      in[i] = steps_[step.operands[i]].Spread(count);
    }
    Lane* result = step.SetVarying(count);
    step.uniform = uniform;
    return {count, result, in[0], in[1], in[2]};
  }

  void InheritFaults(Step& step, int operand) {
    const Step& from = steps_[operand];
    if (from.faults.empty()) return;
    step.faults.resize(step.uniform ? 1 : count_);
    for (int64_t i = 0; i < std::ssize(step.faults); ++i) {
      if (from.FaultAt(i)) step.faults[i] = 1;
    }
  }

  void Compute(Step& step) {
    const Lanes lanes = Prepare(step);
    if (step.kind == Step::Kind::kApply) {
      ApplyToLanes(step.op, step.operand_type, lanes);
    } else if (step.kind == Step::Kind::kCast) {
      CastLanes(step.operand_type, step.type, lanes);
    } else {
      FloorDivideLanes(lanes);
    }
    for (int operand : step.operands) InheritFaults(step, operand);
  }

  void Select(Step& step) {
    const Step& condition = steps_[step.operands[0]];
    const auto chosen = [&](int64_t lane) -> const Step& {
      return steps_[step.operands[condition.At(lane) != 0 ? 1 : 2]];
    };
    const Lanes lanes = Prepare(step);
    if (condition.uniform) {
      std::copy_n(chosen(0).lanes.data(), lanes.count, lanes.result);
    } else {
      for (int64_t i = 0; i < lanes.count; ++i) {
        lanes.result[i] = lanes.a[i] != 0 ? lanes.b[i] : lanes.c[i];
      }
    }
    InheritFaults(step, step.operands[0]);
    for (int side : {step.operands[1], step.operands[2]}) {
      if (step.op == Op::kSelect) {
        InheritFaults(step, side);
      } else if (!steps_[side].faults.empty()) {
        for (int64_t i = 0; i < lanes.count; ++i) {
          if (chosen(i).FaultAt(i)) AddFault(step, i);
        }
      }
    }
  }

  static void AddFault(Step& step, int64_t lane) {
    if (step.faults.empty()) step.faults.resize(step.lanes.size());
    step.faults[lane] = 1;
  }

  // The least and greatest of an index's lanes.
  std::pair<int64_t, int64_t> Range(SplitIndex index) {
    Step& step = steps_[index.varying];
    if (!step.range) {
      int64_t least = kNoUpperBound;
      int64_t most = kNoLowerBound;
      for (Lane lane : step.lanes) {
        least = std::min(least, static_cast<int64_t>(lane));
        most = std::max(most, static_cast<int64_t>(lane));
      }
      step.range = {least, most};
    }
    auto [least, most] = *step.range;
    const auto shift = static_cast<int64_t>(steps_[index.uniform].lanes[0]);
    if (__builtin_add_overflow(least, shift, &least) ||
        __builtin_add_overflow(most, shift, &most)) {
      return {kNoLowerBound, kNoUpperBound};
    }
    return {least, most};
  }

  int64_t At(SplitIndex index, int64_t lane) const {
    return static_cast<int64_t>(steps_[index.varying].At(lane) +
                                steps_[index.uniform].lanes[0]);
  }

  void CompareSplit(Step& step) {
    const auto holds = [strict = step.op == Op::kLt](int64_t a, int64_t b) {
      return strict ? a < b : a <= b;
    };
    const auto [a_least, a_most] = Range(step.indices[0]);
    const auto [b_least, b_most] = Range(step.indices[1]);
    if (holds(a_most, b_least)) return step.SetUniform(1);
    if (!holds(a_least, b_most)) return step.SetUniform(0);
    Lane* result = step.SetVarying(count_);
    for (int64_t i = 0; i < count_; ++i) {
      result[i] = holds(At(step.indices[0], i), At(step.indices[1], i)) ? 1 : 0;
    }
  }

  void Load(Step& step) {
    const Sizes& shape = step.source.shape();
    bool uniform = true;
    bool in_range = true;
    Lane base = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const SplitIndex index = step.indices[axis];
      const auto [least, most] = Range(index);
      in_range &= least >= 0 && most < shape[axis];
      uniform &= steps_[index.varying].uniform;
      base = (base * shape[axis]) + steps_[index.uniform].lanes[0];
    }
    const int64_t count = uniform ? 1 : count_;
    const Lane* offsets = steps_[step.operands[0]].Spread(count);
    Lane* result = step.SetVarying(count);
    step.uniform = uniform;
    if (!in_range) FindOutOfRange(step, count);
    if (!step.faults.empty()) {
      // A faulty lane reads the first element instead.
      const uint8_t* faults = step.faults.data();
      for (int64_t i = 0; i < count; ++i) {
        result[i] = faults[i] != 0 ? -base : offsets[i];
      }
      offsets = result;
    }
    if (step.source.size() > 0) {
      GatherLanes(step.source, static_cast<int64_t>(base), offsets, count,
                  result);
    }
    for (SplitIndex index : step.indices) {
      InheritFaults(step, index.varying);
      InheritFaults(step, index.uniform);
    }
  }

  void FindOutOfRange(Step& load, int64_t count) {
    for (size_t axis = 0; axis < load.indices.size(); ++axis) {
      const int64_t extent = load.source.shape()[axis];
      const auto [least, most] = Range(load.indices[axis]);
      if (least >= 0 && most < extent) continue;
      for (int64_t i = 0; i < count; ++i) {
        const int64_t position = At(load.indices[axis], i);
        if (position < 0 || position >= extent) AddFault(load, i);
      }
    }
  }

  std::vector<Step>& steps_;
  int64_t count_;
};

}  // namespace

void Step::SetUniform(Lane value) {
  *SetVarying(1) = value;
  uniform = true;
}

Lane* Step::SetVarying(int64_t count) {
  lanes.resize(count);
  uniform = false;
  faults.clear();
  range.reset();
  return lanes.data();
}

const Lane* Step::Spread(int64_t count) {
  if (std::ssize(lanes) < count) lanes.resize(count, Lane{lanes[0]});
  return lanes.data();
}

void RunSteps(std::vector<Step>& steps, Causes changed, int64_t count) {
  Runner runner(steps, count);
  for (Step& step : steps) {
    if ((step.causes & changed) != 0) runner.Run(step);
  }
}

}  // namespace kiln::interpreter
