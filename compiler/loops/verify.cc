#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "compiler/loops/text.h"
#include "compiler/loops/types.h"
#include "compiler/support/status.h"

namespace kiln::loops {
namespace {

using Functions = absl::flat_hash_map<std::string_view, const Function*>;

bool IsValid(Type type) {
  if (type.pointer) return type == Type::Pointer();
  const DType element = type.element;
  return type.lanes >= 1 && element != DType::kString &&
         (element == DType::kF16 || ComputeType(element) == element);
}

bool IsIndex(Type type) {
  return !type.pointer && type.lanes == 1 && IsInteger(type.element);
}

bool IsAlignment(int64_t value) {
  return value > 0 && std::has_single_bit(static_cast<uint64_t>(value));
}

bool CanCast(Type to, Type from) {
  if (to.pointer || from.pointer || to.lanes != from.lanes) return false;
  return (to.element != DType::kF16 || from.element == DType::kF32) &&
         (from.element != DType::kF16 || to.element == DType::kF32);
}

bool CanBitcast(Type to, Type from) {
  if (to.pointer || from.pointer) return IsIndex(to) || IsIndex(from);
  return to.lanes * ByteSize(to.element) == from.lanes * ByteSize(from.element);
}

// Whether operands match a pattern with a letter for each: p is a pointer, i an
// index, b a bool, r of the result's type, e one lane of that, and * anything.
bool Matches(const Instruction& instruction, std::string_view pattern) {
  if (instruction.operands.size() != pattern.size()) return false;
  const Type result = instruction.result.type;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const Type type = instruction.operands[i].type;
    const char c = pattern[i];
    if (!(c == '*' || (c == 'p' && type.pointer) ||
          (c == 'i' && IsIndex(type)) ||
          (c == 'b' && type == Type{DType::kBool}) ||
          (c == 'r' && type == result) ||
          (c == 'e' && type == Type{result.element}))) {
      return false;
    }
  }
  return true;
}

class Verifier {
 public:
  Verifier(const Function& function, const Functions& functions)
      : function_(function),
        functions_(functions),
        states_(function.register_count),
        types_(function.register_count) {}

  absl::Status Run() {
    for (const Reg& parameter : function_.parameters)
      KILN_RETURN_IF_ERROR(Define(parameter, State::kValue));
    KILN_RETURN_IF_ERROR(CheckBlock(function_.body));
    if (!function_.results.empty() && !Returns(function_.body))
      return Error("can end without a result");
    return absl::OkStatus();
  }

 private:
  enum class State : uint8_t { kUndefined, kValue, kVariable, kOutOfScope };

  static bool Returns(const Block& block) {
    if (block.empty()) return false;
    const Instruction& last = block.back();
    return last.opcode == Opcode::kReturn ||
           (last.opcode == Opcode::kIf && absl::c_all_of(last.blocks, Returns));
  }

  absl::Status Error(std::string_view what) const {
    return absl::InternalError(
        absl::StrCat("function ", function_.name, ": ", what));
  }

  absl::Status Define(Reg reg, State state) {
    if (reg.id < 0 || reg.id >= function_.register_count ||
        states_[reg.id] != State::kUndefined) {
      return Error(
          absl::StrCat("%", reg.id, " is defined twice or out of range"));
    }
    if (!IsValid(reg.type))
      return Error(
          absl::StrCat("%", reg.id, " has the type ", ToString(reg.type)));
    states_[reg.id] = state;
    types_[reg.id] = reg.type;
    scope_.push_back(reg.id);
    return absl::OkStatus();
  }

  void CloseScope(size_t size) {
    for (; scope_.size() > size; scope_.pop_back())
      states_[scope_.back()] = State::kOutOfScope;
  }

  absl::Status CheckOperands(const Instruction& instruction) const {
    bool variable = instruction.opcode == Opcode::kGet ||
                    instruction.opcode == Opcode::kSet;
    for (const Reg& reg : instruction.operands) {
      if (reg.id < 0 || reg.id >= function_.register_count ||
          types_[reg.id] != reg.type ||
          states_[reg.id] != (variable ? State::kVariable : State::kValue)) {
        return Error(absl::StrCat("%", reg.id, " is not a visible ",
                                  variable ? "variable" : "value"));
      }
      variable = false;
    }
    return absl::OkStatus();
  }

  bool FitsCallee(const Instruction& call) const {
    const auto found = functions_.find(call.symbol);
    if (found == functions_.end()) return !call.symbol.empty();
    const Function& callee = *found->second;
    return (!call.result || callee.results == std::vector{call.result.type}) &&
           absl::c_equal(callee.parameters, call.operands,
                         [](Reg a, Reg b) { return a.type == b.type; });
  }

  bool IsWellFormed(const Instruction& in) const {
    const Type type = in.result.type;
    const std::vector<Reg>& x = in.operands;
    const std::vector<int64_t>& n = in.immediates;
    const auto value = [&](std::string_view operands, size_t immediates = 0) {
      return in.result && Matches(in, operands) && n.size() == immediates;
    };
    const auto effect = [&](std::string_view operands) {
      return !in.result && Matches(in, operands);
    };
    const auto all_below = [&](int limit) {
      return absl::c_all_of(
          n, [&](int64_t lane) { return lane >= 0 && lane < limit; });
    };
    switch (in.opcode) {
      case Opcode::kConstant:
        return value("", 1);
      case Opcode::kApply:
        if (in.op == Op::kCast) return value("*") && CanCast(type, x[0].type);
        if (in.op == Op::kBitcast)
          return value("*") && CanBitcast(type, x[0].type);
        return in.result && ApplyType(in.op, x) == type;
      case Opcode::kSplat:
        return value("e");
      case Opcode::kIota:
        return value("") && !type.pointer;
      case Opcode::kExtract:
        return value("*", 1) && type == Type{x[0].type.element} &&
               all_below(x[0].type.lanes);
      case Opcode::kInsert:
        return value("re", 1) && all_below(type.lanes);
      case Opcode::kShuffle:
        return value("**", type.lanes) && x[0].type == x[1].type &&
               x[0].type.element == type.element &&
               all_below(2 * x[0].type.lanes);
      case Opcode::kReduceLanes:
        return value("*") && ApplyType(in.op, {in.result, in.result}) ==
                                 Type{x[0].type.element};
      case Opcode::kDot:
        return value("r**", 1) && IsDot(type, x[1].type, x[2].type);
      case Opcode::kLoad:
        return value("p");
      case Opcode::kStore:
        return effect("p*");
      case Opcode::kLoadPartial:
        return value("pi");
      case Opcode::kStorePartial:
        return effect("p*i");
      case Opcode::kOffset:
        return type.pointer && Matches(in, "pi");
      case Opcode::kStack:
        return value("", 2) && type.pointer && n[0] >= 0 && IsAlignment(n[1]);
      case Opcode::kAccumulate:
        return value("rrr", 1) && type.element == DType::kF32;
      case Opcode::kFence:
        return value("p", 1) && type.pointer;
      case Opcode::kLookUp:
        return value("pr") && !type.pointer && type.element == DType::kU8;
      case Opcode::kPrefetch:
        return effect("p");
      case Opcode::kCopy:
        return effect("ppi");
      case Opcode::kVariable:
      case Opcode::kGet:
        return value("r");
      case Opcode::kSet:
        return effect("**") && x[0].type == x[1].type;
      case Opcode::kFor:
        return value("rr", 1) && IsIndex(type) && n[0] > 0;
      case Opcode::kWhile:
      case Opcode::kIf:
        return effect("b");
      case Opcode::kCall:
        return FitsCallee(in);
      case Opcode::kCallIndirect:
        return !x.empty() && x[0].type.pointer;
      case Opcode::kReturn:
        return function_.results.empty()
                   ? effect("")
                   : effect("*") && x[0].type == function_.results[0];
      case Opcode::kAddressOf:
        return value("") && type.pointer && !in.symbol.empty();
    }
    return false;
  }

  absl::Status CheckInstruction(const Instruction& instruction) {
    const Opcode opcode = instruction.opcode;
    size_t blocks = opcode == Opcode::kFor ? 1 : 0;
    if (opcode == Opcode::kWhile || opcode == Opcode::kIf) blocks = 2;
    if (instruction.blocks.size() != blocks || !IsWellFormed(instruction)) {
      Function culprit = {.name = function_.name,
                          .parameters = instruction.operands,
                          .body = {instruction}};
      culprit.body[0].blocks.clear();
      return Error(absl::StrCat("ill-formed instruction:\n", Print(culprit)));
    }
    const size_t outer = scope_.size();
    // A while's body sees what its condition defines.
    if (opcode == Opcode::kWhile)
      KILN_RETURN_IF_ERROR(CheckBlock(instruction.blocks[0]));
    KILN_RETURN_IF_ERROR(CheckOperands(instruction));
    if (instruction.result) {
      KILN_RETURN_IF_ERROR(Define(
          instruction.result,
          opcode == Opcode::kVariable ? State::kVariable : State::kValue));
    }
    for (size_t i = opcode == Opcode::kWhile ? 1 : 0; i < blocks; ++i) {
      KILN_RETURN_IF_ERROR(CheckBlock(instruction.blocks[i]));
      CloseScope(outer);
    }
    return absl::OkStatus();
  }

  absl::Status CheckBlock(const Block& block) {
    for (const Instruction& instruction : block) {
      if (instruction.opcode == Opcode::kReturn &&
          &instruction != &block.back()) {
        return Error("a return is not the last of its block");
      }
      KILN_RETURN_IF_ERROR(CheckInstruction(instruction));
    }
    return absl::OkStatus();
  }

  const Function& function_;
  const Functions& functions_;
  std::vector<State> states_;  // by register
  std::vector<Type> types_;
  std::vector<int> scope_;  // the visible registers, oldest first
};

}  // namespace

absl::Status Verify(const Module& module) {
  absl::flat_hash_set<std::string_view> names;
  const auto declare = [&](const std::string& name) {
    if (!name.empty() && names.insert(name).second) return absl::OkStatus();
    return absl::InternalError(
        absl::StrCat("the symbol \"", name, "\" is empty or defined twice"));
  };
  for (const Data& data : module.data) {
    KILN_RETURN_IF_ERROR(declare(data.name));
    const auto inside = [&](const Data::Relocation& relocation) {
      return relocation.offset >= 0 &&
             relocation.offset <= std::ssize(data.bytes) - 4;
    };
    if (!IsAlignment(data.alignment) ||
        !absl::c_all_of(data.relocations, inside)) {
      return absl::InternalError(
          absl::StrCat("data ", data.name, ": bad alignment or relocation"));
    }
  }
  Functions functions;
  for (const Function& function : module.functions) {
    KILN_RETURN_IF_ERROR(declare(function.name));
    functions[function.name] = &function;
  }
  for (const Function& function : module.functions)
    KILN_RETURN_IF_ERROR(Verifier(function, functions).Run());
  return absl::OkStatus();
}

}  // namespace kiln::loops
