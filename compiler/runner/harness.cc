#include "compiler/runner/harness.h"

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "compiler/codegen/codegen.h"
#include "compiler/driver/abi.h"
#include "compiler/support/status.h"
#include "compiler/target/architectures.h"
#include "compiler/target/resolve.h"

namespace kiln {
namespace {

struct System {
  std::string code;    // defines _start and kiln_harness_trap
  std::string fields;  // of kiln_harness, from `read` on
};

// $0 is whether to turn the FPU on.
constexpr std::string_view kCortexMCode = R"(
  .thumb_func
  _start:
  .if $0
    ldr r0, =0xe000ed88
    ldr r1, =0xf00000
    str r1, [r0]
    dsb
    isb
  .endif
    bl kiln_harness_main
  .thumb_func
  kiln_harness_trap:
    adds r1, r0, #4
    ldr r0, [r0]
    bkpt #0xab
    bx lr
  .thumb_func
  stack_pointer:
    mov r0, sp
    bx lr
  .thumb_func
  spin:
    subs r0, r0, #2
    bne spin
    bx lr
  .ltorg
  .section .vectors, "a"
    .word kiln_harness_stack_top, _start
    .rept 13
    .word kiln_harness_fault
    .endr
    .word kiln_harness_tick)";

System SystemOf(const Target& target, bool on_board) {
  if (on_board) {
    return {
        absl::Substitute(kCortexMCode, HasFeature(target, "fpregs") ? 1 : 0),
        "6, 5, 0x18, 0, 0, 0, kiln_harness_heap, kiln_harness_stack_limit, "
        "kiln_harness_stack_limit, stack_pointer, spin"};
  }
  const Architecture& architecture = ArchitectureOf(target);
  return {architecture.linux_code,
          absl::StrCat(architecture.linux_calls, ", 0, 0, 0, 0, 0")};
}

std::string Assembly(const System& system, const Abi& abi) {
  std::string text = absl::StrCat(
      ".text\n.balign 4\n.globl _start, kiln_harness_trap, kiln_harness\n",
      system.code, "\n.section .rodata\n.balign 8\nkiln_harness:\n");
  const std::string_view word = abi.pointer_bytes == 8 ? ".quad " : ".long ";
  for (const std::string_view suffix :
       {kInitSuffix, kWorkspaceSizeSuffix, kOutputShapesSuffix, kRunSuffix,
        kReleaseOutputsSuffix}) {
    absl::StrAppend(&text, word, EntryPoint(abi, suffix), "\n");
  }
  return absl::StrCat(text, word, system.fields, "\n.text\n");
}

std::string BoardScript(const Board& board) {
  constexpr uint32_t kStackBytes = 256 << 10;
  return absl::Substitute(
      R"(
      SECTIONS {
        .vectors $0 : { *(.vectors) }
        .text $1 : { *(.text* .rodata*) }
        .data $2 : { *(.data* .got* .bss*) }
        kiln_harness_heap = ALIGN(8);
        /DISCARD/ : { *(.ARM.exidx*) }
      }
      kiln_harness_stack_top = $3;
      kiln_harness_stack_limit = $3 - $4;
      )",
      board.code, board.code_in_ram ? absl::StrCat(board.ram) : "",
      board.code_in_ram ? "" : absl::StrCat(board.ram),
      board.ram + Board::kRamBytes, kStackBytes);
}

}  // namespace

absl::StatusOr<std::string> LinkHarness(const Bundle& bundle,
                                        const std::optional<Board>& board) {
  const Target& target = bundle.variants.front().target;
  const std::string& object = bundle.variants.front().object;
  CodegenOptions options = {
      .runtime_exports = {"kiln_harness_main", "kiln_harness_fault",
                          "kiln_harness_tick"},
      .assembly = Assembly(SystemOf(target, board.has_value()), bundle.abi)};
  std::string script = board ? BoardScript(*board) : "";
  // An object that needs any more than these fails to link.
  for (const std::string_view name : {"memcpy", "memset", "malloc", "free"}) {
    if (!target.hosted && !name.starts_with("mem")) continue;
    options.runtime_exports.push_back(absl::StrCat("kiln_harness_", name));
    absl::StrAppend(&script, name, " = kiln_harness_", name, ";\n");
  }
  // Compiling the harness takes longer than compiling a small model.
  thread_local std::map<std::string, ObjectCode> compiled;
  ObjectCode& harness =
      compiled[absl::StrJoin({target.triple, target.cpu, target.features,
                              target.abi, options.assembly},
                             " ")];
  if (harness.object.empty()) {
    KILN_ASSIGN_OR_RETURN(harness, GenerateCode({}, target, options));
  }
  return LinkExecutable(
      {{.bytes = script}, {.bytes = harness.object}, {.bytes = object}});
}

}  // namespace kiln
