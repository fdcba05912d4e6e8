#include "compiler/codegen/footprint.h"

#include <algorithm>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/support/check.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/TargetFrameLowering.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/Target/TargetMachine.h"

namespace kiln::codegen {
namespace {

int64_t FrameBytes(const llvm::MachineFunction& function) {
  constexpr int64_t kRedZone = 128;
  const llvm::MachineFrameInfo& frame = function.getFrameInfo();
  const llvm::TargetFrameLowering& lowering =
      *function.getSubtarget().getFrameLowering();
  KILN_CHECK(!frame.hasVarSizedObjects());
  uint64_t bytes = frame.getStackSize();
  if (frame.getMaxAlign() > lowering.getStackAlign()) {
    bytes += frame.getMaxAlign().value();
  }
  if (!lowering.hasReservedCallFrame(function)) {
    bytes += frame.getMaxCallFrameSize();
  }
  if (function.getTarget().getTargetTriple().isX86()) {
    bytes += sizeof(uint64_t) + (frame.hasCalls() ? 0 : kRedZone);
  }
  return static_cast<int64_t>(bytes);
}

}  // namespace

class CallGraph::Recorder : public llvm::MachineFunctionPass {
 public:
  explicit Recorder(CallGraph& graph)
      : MachineFunctionPass(identity_), graph_(graph) {}

  bool runOnMachineFunction(llvm::MachineFunction& machine) override {
    const llvm::Function& source = machine.getFunction();
    Function& function = graph_.functions_[source.getName().str()];
    function.frame_bytes = FrameBytes(machine);
    function.exported = !source.hasLocalLinkage();
    for (const llvm::Instruction& instruction : llvm::instructions(source)) {
      const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
      if (call == nullptr || call->isInlineAsm() ||
          call->getIntrinsicID() != llvm::Intrinsic::not_intrinsic) {
        continue;
      }
      if (!call->isIndirectCall()) {
        function.callees.insert(call->getCalledOperand()->getName().str());
        continue;
      }
      for (const llvm::Function* callee : AddressTaken(*source.getParent())) {
        if (callee->getFunctionType() == call->getFunctionType()) {
          function.callees.insert(callee->getName().str());
        }
      }
    }
    // Calls of helpers, as for soft floats, exist only by now.
    for (const llvm::MachineBasicBlock& block : machine) {
      for (const llvm::MachineInstr& instruction : block.instrs()) {
        for (const llvm::MachineOperand& operand : instruction.operands()) {
          if (operand.isSymbol() && instruction.isCall()) {
            function.callees.insert(operand.getSymbolName());
          } else if (operand.isGlobal() && instruction.isCall()) {
            function.callees.insert(operand.getGlobal()->getName().str());
          }
        }
      }
    }
    return false;
  }

  void getAnalysisUsage(llvm::AnalysisUsage& usage) const override {
    usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(usage);
  }

 private:
  const std::vector<const llvm::Function*>& AddressTaken(
      const llvm::Module& module) {
    if (address_taken_.empty()) {
      for (const llvm::Function& function : module) {
        if (function.hasAddressTaken()) address_taken_.push_back(&function);
      }
    }
    return address_taken_;
  }

  static inline char identity_ = 0;
  CallGraph& graph_;
  std::vector<const llvm::Function*> address_taken_;
};

llvm::Pass* CallGraph::NewRecorder() { return new Recorder(*this); }

// Nothing recurses. A cycle only comes of taking a call through a pointer for a
// call of every function of that type, so it is not followed.
int64_t CallGraph::Depth(const std::string& name,
                         std::set<std::string>& callers) const {
  const auto function = functions_.find(name);
  if (function == functions_.end()) return kForeignFrame;
  if (!callers.insert(name).second) return 0;
  int64_t deepest = 0;
  for (const std::string& callee : function->second.callees) {
    deepest = std::max(deepest, Depth(callee, callers));
  }
  callers.erase(name);
  return function->second.frame_bytes + deepest;
}

int64_t CallGraph::StackBytes() const {
  int64_t deepest = 0;
  std::set<std::string> callers;
  for (const auto& [name, function] : functions_) {
    if (function.exported) deepest = std::max(deepest, Depth(name, callers));
  }
  return deepest;
}

int64_t LoadedBytes(std::string_view object) {
  const auto file = llvm::cantFail(
      llvm::object::ObjectFile::createObjectFile({object, "object"}));
  uint64_t bytes = 0;
  for (const llvm::object::SectionRef& section : file->sections()) {
    if (section.isBerkeleyText() || section.isBerkeleyData()) {
      bytes += section.getSize();
    }
  }
  return static_cast<int64_t>(bytes);
}

}  // namespace kiln::codegen
