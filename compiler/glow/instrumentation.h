#ifndef KILN_COMPILER_GLOW_INSTRUMENTATION_H_
#define KILN_COMPILER_GLOW_INSTRUMENTATION_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/driver/abi.h"
#include "compiler/glow/names.h"

namespace kiln::glow {

inline constexpr char kInstrumentationFile[] = "instrument-ir.info";
inline constexpr std::string_view kHookBefore = "glow_instrument_before";
inline constexpr std::string_view kHookAfter = "glow_instrument_after";

// Presents a bundle's kernel calls as Glow's instructions.
class Instrumentation {
 public:
  // With no names, every instruction has hooks.
  explicit Instrumentation(std::vector<std::string> only)
      : only_(std::move(only)) {}

  // They refer to this object.
  OperandHooks Hooks();

  // These two are for when the driver has been generated.
  const std::string& info() const { return info_; }
  void WarnOfUnknownNames() const;

 private:
  std::optional<OperandHooks::Label> Add(const KernelSite& site);

  std::vector<std::string> only_;
  Namespace namespace_{{}};
  std::vector<std::string> names_;
  std::vector<std::string> kinds_;
  int32_t count_ = 0;
  std::string info_;
};

}  // namespace kiln::glow

#endif  // KILN_COMPILER_GLOW_INSTRUMENTATION_H_
