#ifndef KILN_COMPILER_DRIVER_OPERANDS_H_
#define KILN_COMPILER_DRIVER_OPERANDS_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/driver/abi.h"
#include "compiler/driver/program.h"
#include "compiler/driver/routine.h"
#include "compiler/plan/plan.h"
#include "compiler/plan/weights.h"

namespace kiln {

// A slot of the frame, and a number to add to it.
struct Operand {
  int slot = 0;
  uint32_t addend = 0;
};

loops::Reg PointerAt(Operand address, Routine& here);

// Turns sizes and addresses into operands. What needs only the input symbols is
// computed once per run, in a prologue.
class Operands {
 public:
  Operands(Program& program, const Plan& plan, const Abi& abi,
           Weights& weights);

  // Each may add statements to `here`, the routine that uses the operand.
  Operand Number(Dim value, Routine& here);
  Operand Address(BufferId buffer, Dim offset, Routine& here);
  Operand Address(const Value& value, Routine& here);

  int HeapSlot(BufferId buffer);
  int FunctionSlot(const std::string& name);
  // After a run-time symbol changes, or a region starts or ends.
  void ForgetRuntimeValues() { runtime_slots_.clear(); }

  std::string FinishPrologue() { return prologue_.Finish(); }

 private:
  int BindPointer(int struct_slot, const AbiTensor& tensor, const Port& port,
                  const char* direction);
  Operand Sum(int base, Dim offset, bool base_changes, Routine& here);

  Program& program_;
  const Plan& plan_;
  Weights& weights_;
  Routine prologue_;
  std::vector<int> input_slots_;
  std::vector<int> output_slots_;
  absl::flat_hash_map<int, int> heap_slots_;
  absl::flat_hash_map<std::string, int> function_slots_;
  absl::flat_hash_map<std::pair<int, Dim>, int> fixed_slots_;
  absl::flat_hash_map<std::pair<int, Dim>, int> runtime_slots_;
};

}  // namespace kiln

#endif  // KILN_COMPILER_DRIVER_OPERANDS_H_
