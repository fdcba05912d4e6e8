#ifndef KILN_COMPILER_DRIVER_PROGRAM_H_
#define KILN_COMPILER_DRIVER_PROGRAM_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "compiler/graph/graph.h"
#include "compiler/loops/ir.h"
#include "compiler/target/target.h"
#include "runtime/kiln.h"

namespace kiln {

inline constexpr loops::Type kPointerType = {DType::kU8, 1, true};
inline constexpr loops::Type kI32Type = {DType::kI32};
inline constexpr loops::Type kI64Type = {DType::kI64};

// The most bytes that one value, or the workspace, may take.
int64_t MaxBytes(const Target& target);

// What the parts of one driver share: its module, its messages, and the slots
// of its frame (see runtime/frame.h).
class Program {
 public:
  static constexpr char kMessages[] = "kiln_driver_messages";

  Program(const Target& target, absl::Span<const Dim> input_symbols);

  const Target& target() const { return target_; }
  loops::Module& module() { return module_; }
  loops::Module Finish();

  std::string NewName(std::string_view purpose);
  // Adds a function, and returns its name.
  std::string Add(loops::Function function);

  int NewSlot() { return slot_count_++; }
  int SlotOf(Dim symbol);
  int slot_count() const { return slot_count_; }

  // Where the text is among the messages.
  int32_t Intern(std::string_view text);
  // What a function of the driver returns to fail so.
  int32_t Fault(kiln_status status, const Origin* origin,
                std::string_view message);

  // The name of an `i64 (frame, i64, i64)` that adds or multiplies, and sets
  // the frame's overflow slot if the result does not fit.
  std::string CheckedArithmetic(Op op);

 private:
  const Target& target_;
  loops::Module module_;
  int name_count_ = 0;
  int slot_count_;
  absl::flat_hash_map<Dim, int> symbol_slots_;
  std::string messages_;
  absl::flat_hash_map<std::string, int32_t> message_offsets_;
  absl::flat_hash_map<Op, std::string> checked_;
};

}  // namespace kiln

#endif  // KILN_COMPILER_DRIVER_PROGRAM_H_
