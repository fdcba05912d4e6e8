#ifndef KILN_COMPILER_DRIVER_HOOKS_H_
#define KILN_COMPILER_DRIVER_HOOKS_H_

#include <string>

#include "absl/types/span.h"
#include "compiler/driver/abi.h"
#include "compiler/driver/operands.h"
#include "compiler/driver/program.h"
#include "compiler/driver/routine.h"

namespace kiln {

// Writes the calls of OperandHooks. They share their arrays, which are in the
// frame so that the stack does not grow with the model.
class HookCaller {
 public:
  explicit HookCaller(Program& program) : program_(program) {}

  void Call(const std::string& hook, OperandHooks::Label label,
            const KernelSite& site, absl::Span<const Operand> addresses,
            Routine& here);

 private:
  Program& program_;
  int first_slot_ = 0;
  int capacity_ = 0;  // in operands
};

}  // namespace kiln

#endif  // KILN_COMPILER_DRIVER_HOOKS_H_
