#include "compiler/target/architectures.h"

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "compiler/support/check.h"
#include "compiler/target/web_assembly.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/ARMTargetParser.h"
#include "llvm/TargetParser/Triple.h"

namespace kiln {
namespace {

using Family = Target::Family;

struct Registers {
  int vector_bytes;
  int count;
  int tile_rows;
  int tile_vectors;
};

constexpr Registers kAvx512 = {64, 32, 6, 4};
constexpr Registers kAvx = {32, 16, 6, 2};
constexpr Registers kNeon = {16, 32, 6, 4};
constexpr Registers kSixteenVectors = {16, 16, 4, 2};  // SSE, ARMv7
constexpr Registers kEightVectors = {16, 8, 2, 2};     // Helium, 32-bit x86
constexpr Registers kScalarFpu = {0, 32, 4, 4};
constexpr Registers kSoftFloat = {0, 8, 2, 2};

constexpr std::string_view kLinuxCalls = "63, 64, 93, 222, 226, 215";
constexpr std::string_view kOldLinuxCalls = "3, 4, 1, 192, 125, 91";

void SetRegisters(const Registers& registers, Target& target) {
  target.vector_bytes = registers.vector_bytes;
  target.vector_registers = registers.count;
  target.tile_rows = registers.tile_rows;
  target.tile_vectors = registers.tile_vectors;
}

Emulator OnLinux(std::string_view architecture, std::string cpu) {
  return {{absl::StrCat("qemu-", architecture), "-cpu", std::move(cpu)}};
}

// x86

absl::Status DescribeX86(const Cpu& cpu, Target& target) {
  // The x87's excess precision would change results.
  if (!cpu.Has("sse2") || cpu.Has("soft-float"))
    return Lacks(target, "SSE2, which Kiln needs on x86");
  if (target.pointer_bytes == 8 && !cpu.Has("64bit"))
    return Lacks(target, "64-bit mode; use the target i386");
  const bool avx512 =
      cpu.Has("avx512bw") && cpu.Has("avx512dq") && cpu.Has("avx512vl");
  if (target.pointer_bytes == 4) {
    SetRegisters(kEightVectors, target);
  } else if (avx512) {
    SetRegisters(kAvx512, target);
    target.features += target.features.empty() ? "+evex512" : ",+evex512";
  } else {
    SetRegisters(cpu.Has("avx2") ? kAvx : kSixteenVectors, target);
  }
  target.has_fma = cpu.Has("fma");
  target.has_masked_memory = target.has_byte_lookup = cpu.Has("avx2");
  target.has_f16_conversion = cpu.Has("f16c");
  target.has_prefetch = true;
  target.instructions = {&kDotI16};
  if (cpu.Has(avx512 ? "avx512vnni" : "avxvnni")) {
    target.instructions.insert(target.instructions.end(),
                               {&kDotU8I8, &kDotI8U8});
  } else if (target.vector_bytes >= 32) {
    target.instructions.insert(target.instructions.end(),
                               {&kDotU8I7, &kPairsI8U4});
  }
  return CheckChoice("ABI", target.abi, {});
}

Emulator EmulateI386(const Cpu& /*cpu*/) { return OnLinux("i386", "max"); }

constexpr std::string_view kX86Code = R"(
  _start:
    call kiln_harness_main
  kiln_harness_trap:
    pushal
    movl 36(%esp), %eax
    movl 4(%eax), %ebx
    movl 8(%eax), %ecx
    movl 12(%eax), %edx
    movl 16(%eax), %esi
    movl 20(%eax), %edi
    movl 24(%eax), %ebp
    movl (%eax), %eax
    int $0x80
    movl %eax, 28(%esp)
    popal
    retl)";

// AArch64

absl::Status DescribeAArch64(const Cpu& cpu, Target& target) {
  if (!cpu.Has("neon"))
    return Lacks(target, "NEON, which Kiln needs on AArch64");
  SetRegisters(kNeon, target);
  target.has_fma = target.has_f16_conversion = target.has_prefetch = true;
  target.has_byte_lookup = true;
  if (cpu.Has("dotprod")) target.instructions = {&kWidenI16, &kDotI8};
  if (cpu.Has("i8mm")) target.instructions.push_back(&kMatrixI8);
  return CheckChoice("ABI", target.abi, {"aapcs", "darwinpcs"});
}

Emulator EmulateAArch64(const Cpu& cpu) {
  const bool later = cpu.Has("v8.1a") || cpu.Has("dotprod") ||
                     cpu.Has("i8mm") || cpu.Has("fullfp16");
  return OnLinux("aarch64", later ? "max" : "cortex-a53");
}

constexpr std::string_view kAArch64Code = R"(
  _start:
    bl kiln_harness_main
  kiln_harness_trap:
    ldp x4, x5, [x0, #40]
    ldp x2, x3, [x0, #24]
    ldr x8, [x0]
    ldp x0, x1, [x0, #8]
    svc #0
    ret)";

// 32-bit Arm

std::vector<std::string> ArmFeatures(const Target& target) {
  const llvm::Triple triple(target.triple);
  // As GCC and Clang assume: these cores fault on unaligned access.
  const llvm::Triple::SubArchType version = triple.getSubArch();
  if (version == llvm::Triple::ARMSubArch_v6m ||
      version == llvm::Triple::ARMSubArch_v8m_baseline ||
      llvm::ARM::parseArchVersion(triple.getArchName()) < 6) {
    return {"+strict-align"};
  }
  if (target.cpu == "generic" && target.hard_float_abi &&
      triple.isArmMClass()) {
    return {version == llvm::Triple::ARMSubArch_v7em ? "+vfp4d16sp"
                                                     : "+fp-armv8d16sp"};
  }
  return {};
}

absl::Status DescribeArm(const Cpu& cpu, Target& target) {
  const bool fpu = cpu.Has("vfp2sp") && !cpu.Has("soft-float");
  if (target.hard_float_abi && !fpu)
    return Lacks(target, "an FPU, which the hard float ABI needs");
  if (fpu && cpu.Has("neon")) {
    SetRegisters(kSixteenVectors, target);
    target.has_prefetch = true;
    if (cpu.Has("dotprod")) target.instructions = {&kWidenI16, &kDotI8};
  } else if (fpu && cpu.Has("mve.fp")) {
    SetRegisters(kEightVectors, target);
    target.has_masked_memory = true;
  } else {
    SetRegisters(fpu ? kScalarFpu : kSoftFloat, target);
    if (cpu.Has("dsp") && cpu.Has("v6")) target.instructions = {&kDotI16};
  }
  target.has_fma = fpu && cpu.Has("vfp4d16sp");
  target.has_f16_conversion = fpu && cpu.Has("fp16");
  return CheckChoice("ABI", target.abi, {"aapcs", "aapcs-linux"});
}

Emulator OnBoard(std::string_view machine, const Board& board) {
  // -icount makes time a count of instructions.
  const std::string command =
      absl::StrCat("qemu-system-arm -machine ", machine,
                   " -nodefaults -display none -icount shift=5,sleep=off"
                   " -semihosting-config enable=on,target=native -kernel");
  return {absl::StrSplit(command, ' '), board};
}

Emulator ForCortexM(const Cpu& cpu) {
  if (cpu.Has("v8.1m.main") || (cpu.Has("8msecext") && cpu.Has("fp64"))) {
    return OnBoard("mps3-an547", {0, 0x60000000, /*code_in_ram=*/true});
  }
  if (cpu.Has("8msecext") || cpu.Has("acquire-release")) {
    return OnBoard("mps2-an505", {0x10000000, 0x80000000});
  }
  if (cpu.Has("fp-armv8d16sp") || cpu.Has("fp64")) {
    return OnBoard("mps2-an500", {0, 0x60000000});
  }
  if (cpu.Has("dsp") || cpu.Has("vfp2sp")) {
    return OnBoard("mps2-an386", {0, 0x21000000});
  }
  if (cpu.Has("v7")) return OnBoard("mps2-an385", {0, 0x21000000});
  return OnBoard(
      absl::StrCat("microbit -global nrf51-soc.flash-size=", 4 << 20,
                   " -global nrf51-soc.sram-size=", Board::kRamBytes),
      {0, 0x20000000});
}

Emulator EmulateArm(const Cpu& cpu) {
  if (cpu.Has("mclass")) return ForCortexM(cpu);
  if (cpu.Has("v8") || cpu.Has("dotprod")) return OnLinux("arm", "max");
  return OnLinux("arm", cpu.Has("hwdiv") || cpu.Has("vfp4d16sp") ? "cortex-a15"
                                                                 : "cortex-a9");
}

constexpr std::string_view kArmCode = R"(
  .type _start, %function
  _start:
    bl kiln_harness_main
  .type kiln_harness_trap, %function
  kiln_harness_trap:
    push {r4, r5, r7, lr}
    ldr r7, [r0]
    adds r0, r0, #4
    ldm r0, {r0-r5}
    svc #0
    pop {r4, r5, r7, pc})";

// RISC-V

std::vector<std::string> RiscVFeatures(const Target& target) {
  if (target.cpu == "generic-rv32") return {"+m,+a,+c"};
  if (target.cpu == "generic-rv64") return {"+m,+a,+f,+d,+c"};
  return {};
}

absl::Status DescribeRiscV(const Cpu& cpu, Target& target) {
  const bool wide = target.pointer_bytes == 8;
  if (!cpu.Has(wide ? "64bit" : "32bit") || cpu.Has(wide ? "32bit" : "64bit")) {
    return Lacks(target, wide ? "64-bit mode; use the target riscv32"
                              : "32-bit mode; use the target riscv64");
  }
  SetRegisters(cpu.Has("f") ? kScalarFpu : kSoftFloat, target);
  target.has_fma = cpu.Has("f");
  const std::string soft =
      absl::StrCat(wide ? "lp64" : "ilp32", cpu.Has("e") ? "e" : "");
  const std::string single = cpu.Has("f") ? soft + "f" : soft;
  const std::string widest = cpu.Has("d") ? soft + "d" : single;
  if (target.abi.empty()) target.abi = target.hard_float_abi ? widest : soft;
  target.hard_float_abi = target.abi != soft;
  const std::array<std::string_view, 3> abis = {soft, single, widest};
  const size_t count = 1 + (cpu.Has("f") ? 1 : 0) + (cpu.Has("d") ? 1 : 0);
  return CheckChoice("ABI", target.abi, absl::MakeConstSpan(abis).first(count));
}

Emulator EmulateRiscV(const Cpu& cpu) {
  const int bits = cpu.Has("64bit") ? 64 : 32;
  return OnLinux(
      absl::StrCat("riscv", bits),
      absl::StrCat("rv", bits, cpu.Has("v") ? ",v=true,vext_spec=v1.0" : "",
                   cpu.Has("zfhmin") ? ",Zfh=true" : ""));
}

// $0 loads a word, of $1 bytes.
constexpr std::string_view kRiscVCode = R"(
  _start:
    call kiln_harness_main
  kiln_harness_trap:
    $0 a7, 0(a0)
    $0 a5, 6 * $1(a0)
    $0 a4, 5 * $1(a0)
    $0 a3, 4 * $1(a0)
    $0 a2, 3 * $1(a0)
    $0 a1, 2 * $1(a0)
    $0 a0, $1(a0)
    ecall
    ret)";

}  // namespace

#define KILN_BACK_END(name)             \
  [] {                                  \
    LLVMInitialize##name##TargetInfo(); \
    LLVMInitialize##name##Target();     \
    LLVMInitialize##name##TargetMC();   \
    LLVMInitialize##name##AsmParser();  \
    LLVMInitialize##name##AsmPrinter(); \
  }

absl::Span<const Architecture> Architectures() {
  static const auto* const kTable = new std::vector<Architecture>{
      {.names = {"x86_64"},
       .family = Family::kX86,
       .pointer_bytes = 8,
       .initialize_back_end = KILN_BACK_END(X86),
       .baseline_cpu = "x86-64",
       .describe = DescribeX86,
       .runtime_flavours = {"portable64", "x86_64"}},
      {.names = {"i386"},
       .family = Family::kX86,
       .pointer_bytes = 4,
       .initialize_back_end = KILN_BACK_END(X86),
       .baseline_cpu = "pentium4",
       .describe = DescribeX86,
       .runtime_flavours = {"portable_i386", "i386"},
       .emulator = EmulateI386,
       .linux_code = std::string(kX86Code),
       .linux_calls = kOldLinuxCalls},
      {.names = {"aarch64"},
       .family = Family::kAArch64,
       .pointer_bytes = 8,
       .initialize_back_end = KILN_BACK_END(AArch64),
       .baseline_cpu = "generic",
       .describe = DescribeAArch64,
       .runtime_flavours = {"portable64", "aarch64"},
       .emulator = EmulateAArch64,
       .linux_code = std::string(kAArch64Code),
       .linux_calls = kLinuxCalls},
      {.names = {"arm", "thumb"},
       .family = Family::kArm,
       .pointer_bytes = 4,
       .initialize_back_end = KILN_BACK_END(ARM),
       .baseline_cpu = "generic",
       .default_features = ArmFeatures,
       .describe = DescribeArm,
       .runtime_flavours = {"portable32", "arm"},
       .emulator = EmulateArm,
       .linux_code = std::string(kArmCode),
       .linux_calls = kOldLinuxCalls},
      {.names = {"riscv32"},
       .family = Family::kRiscV,
       .pointer_bytes = 4,
       .initialize_back_end = KILN_BACK_END(RISCV),
       .baseline_cpu = "generic-rv32",
       .default_features = RiscVFeatures,
       .describe = DescribeRiscV,
       .runtime_flavours = {"portable32"},
       .emulator = EmulateRiscV,
       .linux_code = absl::Substitute(kRiscVCode, "lw", 4),
       .linux_calls = kLinuxCalls},
      {.names = {"riscv64"},
       .family = Family::kRiscV,
       .pointer_bytes = 8,
       .initialize_back_end = KILN_BACK_END(RISCV),
       .baseline_cpu = "generic-rv64",
       .default_features = RiscVFeatures,
       .describe = DescribeRiscV,
       .runtime_flavours = {"portable64"},
       .emulator = EmulateRiscV,
       .linux_code = absl::Substitute(kRiscVCode, "ld", 8),
       .linux_calls = kLinuxCalls},
      WasmArchitecture(KILN_BACK_END(WebAssembly)),
  };
  return *kTable;
}

const Architecture& ArchitectureOf(const Target& target) {
  for (const Architecture& architecture : Architectures()) {
    if (architecture.family == target.family &&
        architecture.pointer_bytes == target.pointer_bytes) {
      return architecture;
    }
  }
  KILN_BUG("a target has no row among the architectures");
}

}  // namespace kiln
