#include "compiler/driver/program.h"

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "compiler/loops/builder.h"
#include "compiler/loops/ir.h"
#include "runtime/frame.h"

namespace kiln {
namespace {

using loops::LoopBuilder;
using loops::Reg;

Reg SumOverflows(LoopBuilder& b, Reg x, Reg y, Reg sum) {
  const Reg signs = b.Apply(
      Op::kAnd, {b.Apply(Op::kXor, {x, sum}), b.Apply(Op::kXor, {y, sum})});
  return b.Less(signs, b.Int(kI64Type, 0));
}

// Whether both fit in 31 bits, which spares a division.
Reg BothSmall(LoopBuilder& b, Reg x, Reg y) {
  const Reg high =
      b.Apply(Op::kShr, {b.Apply(Op::kOr, {x, y}), b.Int(kI64Type, 31)});
  return b.Apply(Op::kEq, {high, b.Int(kI64Type, 0)});
}

// Dividing both ways also catches -1 times the lowest integer.
Reg ProductOverflows(LoopBuilder& b, Reg x, Reg y, Reg product) {
  const auto differs = [&](Reg divisor, Reg other) {
    return b.Apply(
        Op::kAnd,
        {b.Apply(Op::kNe, {divisor, b.Int(kI64Type, 0)}),
         b.Apply(Op::kNe, {b.Apply(Op::kDiv, {product, divisor}), other})});
  };
  const Reg by_x = differs(x, y);
  return b.Apply(Op::kOr, {by_x, differs(y, x)});
}

}  // namespace

int64_t MaxBytes(const Target& target) {
  return target.pointer_bytes == 8 ? int64_t{1} << 56
                                   : std::numeric_limits<int32_t>::max();
}

Program::Program(const Target& target, absl::Span<const Dim> input_symbols)
    : target_(target), slot_count_(KILN_SLOT_SYMBOLS) {
  for (const Dim symbol : input_symbols) SlotOf(symbol);
}

loops::Module Program::Finish() {
  module_.data.push_back({.name = kMessages, .bytes = std::move(messages_)});
  return std::move(module_);
}

std::string Program::NewName(std::string_view purpose) {
  return absl::StrCat("kiln_", purpose, "_", name_count_++);
}

std::string Program::Add(loops::Function function) {
  return module_.functions.emplace_back(std::move(function)).name;
}

int Program::SlotOf(Dim symbol) {
  const auto [it, added] = symbol_slots_.try_emplace(symbol);
  if (added) it->second = NewSlot();
  return it->second;
}

int32_t Program::Intern(std::string_view text) {
  const auto [it, added] = message_offsets_.try_emplace(
      text, static_cast<int32_t>(messages_.size()));
  if (added) {
    messages_ += absl::StrReplaceAll(text, {{std::string_view("\0", 1), "?"}});
    messages_ += '\0';
  }
  return it->second;
}

int32_t Program::Fault(kiln_status status, const Origin* origin,
                       std::string_view message) {
  const std::string node = origin ? origin->ToString() + ": " : "";
  return (Intern(absl::StrCat(node, message)) << KILN_STATUS_BITS) | status;
}

std::string Program::CheckedArithmetic(Op op) {
  std::string& name = checked_[op];
  if (!name.empty()) return name;
  LoopBuilder b(NewName(absl::StrCat("checked_", Name(op))),
                loops::Function::Role::kBaseline, target_.pointer_bytes);
  const Reg frame = b.AddParameter(kPointerType);
  const Reg x = b.AddParameter(kI64Type);
  const Reg y = b.AddParameter(kI64Type);
  const Reg result = b.Apply(op, {x, y});
  if (op == Op::kMul) b.If(BothSmall(b, x, y), [&] { b.Return(result); });
  b.If(op == Op::kMul ? ProductOverflows(b, x, y, result)
                      : SumOverflows(b, x, y, result),
       [&] {
         b.Store(b.Offset(frame, int64_t{8} * KILN_SLOT_OVERFLOW),
                 b.Int(kI64Type, 1));
       });
  b.Return(result);
  return name = Add(b.Finish());
}

}  // namespace kiln
