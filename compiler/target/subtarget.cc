#include "compiler/target/subtarget.h"

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "compiler/support/check.h"
#include "compiler/support/status.h"
#include "compiler/support/suggest.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/ARMTargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

namespace kiln {
namespace {

using Family = Target::Family;
using FloatAbi = TargetOptions::FloatAbi;

// What every engine with SIMD128 has.
constexpr std::string_view kWasmFeatures =
    "+simd128,+bulk-memory,+bulk-memory-opt,+sign-ext,+nontrapping-fptoint,+"
    "mutable-globals";

template <typename... Parts>
absl::Status UsageError(const Parts&... parts) {
  return absl::FailedPreconditionError(absl::StrCat(parts...));
}

std::optional<Family> FamilyOf(const llvm::Triple& triple) {
  switch (triple.getArch()) {
    case llvm::Triple::x86:
    case llvm::Triple::x86_64:
      return triple.isX32() ? std::nullopt : std::optional(Family::kX86);
    case llvm::Triple::arm:
    case llvm::Triple::thumb:
      return Family::kArm;
    case llvm::Triple::aarch64:
      return Family::kAArch64;
    case llvm::Triple::riscv32:
    case llvm::Triple::riscv64:
      return Family::kRiscV;
    case llvm::Triple::wasm32:
      return Family::kWasm;
    default:
      return std::nullopt;
  }
}

std::unique_ptr<llvm::MCSubtargetInfo> Subtarget(const std::string& triple,
                                                 const std::string& cpu,
                                                 const std::string& features) {
  std::string error;
  const llvm::Target* target =
      llvm::TargetRegistry::lookupTarget(triple, error);
  if (target == nullptr) KILN_BUG(error);
  return std::unique_ptr<llvm::MCSubtargetInfo>(
      target->createMCSubtargetInfo(triple, cpu, features));
}

// Looks a name up in one of LLVM's tables.
template <typename Table>
absl::Status CheckName(std::string_view kind, const std::string& name,
                       const Table& table, const llvm::Triple& triple) {
  std::vector<std::string> names;
  for (const auto& entry : table) {
    if (name == entry.Key) return absl::OkStatus();
    names.emplace_back(entry.Key);
  }
  return UsageError("unknown ", kind, " \"", name, "\" for ",
                    triple.getArchName().str(), DidYouMean(name, names));
}

// On 32-bit Arm the CPU decides the architecture's version and profile, and
// the float ABI is part of the triple.
void CompleteArmTriple(const TargetOptions& options, bool names_system,
                       llvm::Triple& triple) {
  llvm::ARM::ArchKind kind = llvm::ARM::parseCPUArch(options.cpu);
  if (kind == llvm::ARM::ArchKind::INVALID)
    kind = llvm::ARM::parseArch(triple.getArchName());
  if (kind == llvm::ARM::ArchKind::INVALID) kind = llvm::ARM::ArchKind::ARMV7A;
  const bool microcontroller =
      llvm::ARM::parseArchProfile(llvm::ARM::getArchName(kind)) ==
      llvm::ARM::ProfileKind::M;
  triple.setArchName((microcontroller || triple.isThumb() ? "thumb" : "arm") +
                     llvm::ARM::getSubArch(kind).str());
  if (!names_system) triple.setOSName(microcontroller ? "none" : "linux");
  if (!triple.isOSBinFormatELF() || triple.isAndroid()) return;
  const bool hard = options.float_abi == FloatAbi::kDefault
                        ? triple.getEnvironmentName().ends_with("hf")
                        : options.float_abi == FloatAbi::kHard;
  const char* library = triple.isMusl() ? "musl" : "gnu";
  triple.setEnvironmentName(absl::StrCat(triple.isOSLinux() ? library : "",
                                         hard ? "eabihf" : "eabi"));
}

llvm::Triple CompleteTriple(const TargetOptions& options) {
  if (options.target == "native")
    return llvm::Triple("x86_64-unknown-linux-gnu");
  if (options.target == "wasm") return llvm::Triple("wasm32-unknown-unknown");
  llvm::Triple triple(llvm::Triple::normalize(
      options.target == "x86-64" ? "x86_64" : options.target));
  const bool names_system = options.target != "x86-64" &&
                            options.target.find('-') != std::string::npos;
  if (triple.isARM() || triple.isThumb()) {
    if (triple.isLittleEndian())
      CompleteArmTriple(options, names_system, triple);
  } else if (!names_system && !triple.isWasm() && !triple.isRISCV32()) {
    triple.setOSAndEnvironmentName("linux-gnu");
  }
  return llvm::Triple(llvm::Triple::normalize(triple.str()));
}

std::string BaselineCpu(const llvm::Triple& triple) {
  switch (triple.getArch()) {
    case llvm::Triple::x86:
      return "pentium4";
    case llvm::Triple::x86_64:
      return "x86-64";
    case llvm::Triple::aarch64:
      return triple.isMacOSX() ? "apple-m1" : "generic";
    case llvm::Triple::riscv32:
      return "generic-rv32";
    case llvm::Triple::riscv64:
      return "generic-rv64";
    case llvm::Triple::wasm32:
      return "mvp";
    default:
      return "generic";
  }
}

// The features that the CPU's name and the triple do not imply.
std::vector<std::string> DefaultFeatures(const llvm::Triple& triple,
                                         const Target& target) {
  if (triple.isWasm()) return {std::string(kWasmFeatures)};
  if (target.cpu == "generic-rv32") return {"+m,+a,+c"};
  if (target.cpu == "generic-rv64") return {"+m,+a,+f,+d,+c"};
  if (target.family != Family::kArm) return {};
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

std::vector<std::string> HostFeatures(const llvm::MCSubtargetInfo& known) {
  const llvm::StringMap<bool> host = llvm::sys::getHostCPUFeatures();
  std::vector<std::string> features;
  for (const llvm::SubtargetFeatureKV& feature :
       known.getAllProcessorFeatures()) {
    const auto found = host.find(feature.Key);
    if (found != host.end())
      features.push_back(absl::StrCat(found->second ? "+" : "-", feature.Key));
  }
  return features;
}

absl::Status ChooseCpu(const TargetOptions& options, const llvm::Triple& triple,
                       Target& target) {
  const bool host = options.cpu == "native" ||
                    (options.target == "native" && options.cpu.empty());
  if (host && triple.getArch() != llvm::Triple::x86_64) {
    return UsageError("the CPU \"native\" is this machine's, which cannot run ",
                      triple.str());
  }
  target.cpu = host ? llvm::sys::getHostCPUName().str() : options.cpu;
  if (target.cpu.empty() || target.cpu == "generic")
    target.cpu = BaselineCpu(triple);
  if (triple.isAArch64())
    target.cpu = llvm::AArch64::resolveCPUAlias(target.cpu).str();
  const auto known = Subtarget(target.triple, "", "");
  KILN_RETURN_IF_ERROR(CheckName("CPU", target.cpu,
                                 known->getAllProcessorDescriptions(), triple));

  std::vector<std::string> features =
      host ? HostFeatures(*known) : DefaultFeatures(triple, target);
  for (const std::string& list : options.features) {
    for (const std::string_view feature :
         absl::StrSplit(list, ',', absl::SkipEmpty())) {
      const bool has_sign = feature[0] == '+' || feature[0] == '-';
      const std::string name(feature.substr(has_sign ? 1 : 0));
      KILN_RETURN_IF_ERROR(
          CheckName("feature", name, known->getAllProcessorFeatures(), triple));
      features.push_back(absl::StrCat(feature[0] == '-' ? "-" : "+", name));
    }
  }
  target.features = absl::StrJoin(features, ",");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Target> IdentifyTarget(const TargetOptions& options) {
  const llvm::Triple triple = CompleteTriple(options);
  const std::optional<Family> family = FamilyOf(triple);
  if (!family) {
    return UsageError("unknown target \"", options.target,
                      "\": use native, wasm, or a triple for x86_64, i386, "
                      "aarch64, arm, thumb, riscv32 or riscv64, "
                      "such as aarch64-linux-gnu");
  }
  InitializeBackEnds();
  Target target = {.family = *family,
                   .triple = triple.str(),
                   .abi = options.abi,
                   .code_model = options.code_model};
  target.pointer_bytes = triple.isArch64Bit() ? 8 : 4;
  target.hosted = triple.getOS() != llvm::Triple::UnknownOS && !triple.isWasm();
  target.position_independent = target.hosted;
  target.hard_float_abi =
      *family == Family::kArm
          ? triple.getEnvironmentName().ends_with("hf") || triple.isOSWindows()
          : options.float_abi != FloatAbi::kSoft || *family != Family::kRiscV;
  KILN_RETURN_IF_ERROR(ChooseCpu(options, triple, target));
  return target;
}

FeatureSet Features(const Target& target) {
  InitializeBackEnds();
  const auto subtarget = Subtarget(target.triple, target.cpu, target.features);
  FeatureSet features;
  for (const llvm::SubtargetFeatureKV& feature :
       subtarget->getAllProcessorFeatures()) {
    features.emplace_hint(features.end(), feature.Key,
                          subtarget->hasFeature(feature.Value));
  }
  return features;
}

#define KILN_INITIALIZE(name)         \
  LLVMInitialize##name##TargetInfo(); \
  LLVMInitialize##name##Target();     \
  LLVMInitialize##name##TargetMC();   \
  LLVMInitialize##name##AsmParser();  \
  LLVMInitialize##name##AsmPrinter()

void InitializeBackEnds() {
  // All at once: LLVM's registry must not grow while another thread reads it.
  static std::once_flag once;
  std::call_once(once, [] {
    KILN_INITIALIZE(X86);
    KILN_INITIALIZE(ARM);
    KILN_INITIALIZE(AArch64);
    KILN_INITIALIZE(RISCV);
    KILN_INITIALIZE(WebAssembly);
  });
}

}  // namespace kiln
