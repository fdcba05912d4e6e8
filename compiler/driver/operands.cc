#include "compiler/driver/operands.h"

#include <cstdint>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/driver/abi.h"
#include "compiler/driver/program.h"
#include "compiler/driver/routine.h"
#include "compiler/graph/dim.h"
#include "compiler/plan/plan.h"
#include "compiler/support/check.h"
#include "runtime/frame.h"
#include "runtime/kiln.h"

namespace kiln {
namespace {

bool IsSymbol(Dim dim) {
  const DimAtom* atom = dim.AsAtom();
  return atom != nullptr && (atom->kind == DimAtom::Kind::kInputSymbol ||
                             atom->kind == DimAtom::Kind::kRuntimeSymbol);
}

}  // namespace

loops::Reg PointerAt(Operand address, Routine& here) {
  return here.b().WrappingOffset(here.Load(address.slot, kPointerType),
                                 here.b().Index(address.addend));
}

Operands::Operands(Program& program, const Plan& plan, const Abi& abi,
                   Weights& weights)
    : program_(program),
      plan_(plan),
      weights_(weights),
      prologue_(program, "prologue") {
  for (size_t i = 0; i < abi.symbols.size(); ++i) {
    prologue_.NextStatement();
    const loops::Reg field =
        prologue_.Field(KILN_SLOT_INPUTS, static_cast<int64_t>(8 * i));
    prologue_.SetSymbol(abi.symbols[i], prologue_.b().Load(kI64Type, field));
  }
  for (const AbiTensor& tensor : abi.input_tensors) {
    input_slots_.push_back(BindPointer(KILN_SLOT_INPUTS, tensor,
                                       abi.inputs[tensor.port], "input"));
  }
  for (const AbiTensor& tensor : abi.output_tensors) {
    output_slots_.push_back(tensor.allocated_by_run
                                ? KILN_SLOT_ZERO
                                : BindPointer(KILN_SLOT_OUTPUTS, tensor,
                                              abi.outputs[tensor.port],
                                              "output"));
  }
}

int Operands::BindPointer(int struct_slot, const AbiTensor& tensor,
                          const Port& port, const char* direction) {
  Routine& r = prologue_;
  r.NextStatement();
  loops::LoopBuilder& b = r.b();
  const loops::Reg pointer =
      b.Load(kPointerType, r.Field(struct_slot, tensor.pointer_offset));
  const loops::Reg is_null =
      b.Apply(Op::kEq, {pointer, b.Int(kPointerType, 0)});
  const loops::Reg has_elements =
      b.Less(r.Int(0), r.Evaluate(Product(tensor.type.shape)));
  r.FailIf(b.Apply(Op::kAnd, {is_null, has_elements}),
           program_.Fault(KILN_INVALID_ARGUMENT, nullptr,
                          absl::StrCat(direction, " \"", port.name,
                                       "\" is a null pointer")));
  const int slot = program_.NewSlot();
  r.Store(slot, pointer);
  return slot;
}

Operand Operands::Number(Dim value, Routine& here) {
  return Sum(KILN_SLOT_ZERO, value, /*base_changes=*/false, here);
}

Operand Operands::Address(BufferId buffer, Dim offset, Routine& here) {
  const Location& location = plan_.locations[buffer];
  offset = offset + location.offset;
  switch (location.space) {
    case Location::Space::kConstant:
      return Sum(KILN_SLOT_WEIGHTS,
                 offset + weights_.Add(plan_.constants[location.index]), false,
                 here);
    case Location::Space::kInput:
      return Sum(input_slots_[location.index], offset, false, here);
    case Location::Space::kOutput:
      return Sum(output_slots_[location.index], offset, false, here);
    case Location::Space::kWorkspace:
      return Sum(KILN_SLOT_ACTIVATIONS, offset, false, here);
    case Location::Space::kHeap:
      return Sum(HeapSlot(buffer), offset, /*base_changes=*/true, here);
  }
  KILN_BUG("unknown space");
}

Operand Operands::Address(const Value& value, Routine& here) {
  if (const Tensor* constant = value.constant()) {
    return Sum(KILN_SLOT_WEIGHTS, weights_.Add(*constant), false, here);
  }
  const auto it = plan_.buffers.find(value);
  KILN_CHECK(it != plan_.buffers.end());
  return Address(it->second, 0, here);
}

int Operands::HeapSlot(BufferId buffer) {
  const auto [it, added] =
      heap_slots_.try_emplace(plan_.locations[buffer].index);
  if (added) it->second = program_.NewSlot();
  return it->second;
}

// An address in the table itself would need a relocation, and so writable data.
int Operands::FunctionSlot(const std::string& name) {
  const auto [it, added] = function_slots_.try_emplace(name);
  if (added) {
    it->second = program_.NewSlot();
    prologue_.NextStatement();
    prologue_.Store(it->second, prologue_.b().AddressOf(name));
  }
  return it->second;
}

Operand Operands::Sum(int base, Dim offset, bool base_changes, Routine& here) {
  const uint32_t addend = std::in_range<uint32_t>(offset.offset())
                              ? static_cast<uint32_t>(offset.offset())
                              : 0;
  const Dim rest = offset - addend;
  if (rest == 0) return {base, addend};
  if (base == KILN_SLOT_ZERO && IsSymbol(rest)) {
    return {program_.SlotOf(rest), addend};
  }
  const bool fixed = !base_changes && !rest.has_runtime_symbols();
  const auto [it, added] =
      (fixed ? fixed_slots_ : runtime_slots_).try_emplace({base, rest});
  if (added || base_changes) {
    it->second = program_.NewSlot();
    Routine& r = fixed ? prologue_ : here;
    if (fixed) r.NextStatement();
    const loops::Reg value = r.Evaluate(rest);
    r.Store(it->second,
            base == KILN_SLOT_ZERO ? value : r.b().Add(r.Load(base), value));
  }
  return {it->second, addend};
}

}  // namespace kiln
