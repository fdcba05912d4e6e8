#ifndef KILN_COMPILER_INTERPRETER_PROGRAM_H_
#define KILN_COMPILER_INTERPRETER_PROGRAM_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/graph/dtype.h"
#include "compiler/graph/lanes.h"
#include "compiler/graph/scalar_op.h"
#include "compiler/graph/tensor.h"

namespace kiln::interpreter {

// What a result may depend on. A step runs again only when one of its causes
// has changed since the chunk before.
using Causes = uint8_t;
inline constexpr Causes kRow = 1;    // an axis that is fixed within a chunk
inline constexpr Causes kPiece = 2;  // the position on the axis that is cut up
inline constexpr Causes kLane = 4;   // the position within a chunk
inline constexpr Causes kStart = 8;  // the first chunk, which runs every step

// An integer as the sum of two steps. A linear index then costs nothing per
// point: its part that differs between lanes is the same in every chunk.
struct SplitIndex {
  int varying;
  int uniform;
};

// One operation on a chunk, with its latest result.
struct Step {
  enum class Kind : uint8_t {
    kGiven,  // written from outside
    kApply,
    kCast,
    kSelect,  // `op` is kSelect or kGuard
    kFloorDiv,
    kCompareSplit,  // of the two `indices`
    kLoad,          // the first operand is the varying part of the offset
  };
  Kind kind = Kind::kGiven;
  Op op = Op::kConstant;
  DType operand_type = DType::kI64;
  DType type = DType::kI64;
  std::vector<int> operands;
  std::vector<SplitIndex> indices;
  Tensor source;
  Causes causes = 0;

  // Only the first lane, if all are equal.
  std::vector<Lane> lanes;
  bool uniform = true;
  // Empty, or for each lane whether it came from a load out of range. Both
  // sides of a Guard are computed, and it drops the faults of the one not
  // chosen.
  std::vector<uint8_t> faults;
  std::optional<std::pair<int64_t, int64_t>> range;

  void SetUniform(Lane value);
  // Room for a result that differs between lanes.
  Lane* SetVarying(int64_t count);
  // At least `count` lanes, even if the result is uniform.
  const Lane* Spread(int64_t count);
  Lane At(int64_t lane) const { return lanes[uniform ? 0 : lane]; }
  bool FaultAt(int64_t lane) const {
    return !faults.empty() && faults[uniform ? 0 : lane] != 0;
  }
};

// Runs, in order, the steps that depend on `changed`.
void RunSteps(std::vector<Step>& steps, Causes changed, int64_t count);

}  // namespace kiln::interpreter

#endif  // KILN_COMPILER_INTERPRETER_PROGRAM_H_
