#include "compiler/glow/instrumentation.h"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "compiler/bundle/c_names.h"
#include "compiler/glow/kinds.h"
#include "compiler/glow/types.h"
#include "compiler/support/suggest.h"
#include "compiler/support/warning.h"

namespace kiln::glow {
namespace {

std::string KindName(const KernelSite& site) {
  if (site.kernel == "copy") return "Copy";
  return Legalize(site.origins.empty() ? site.kernel : KindOf(site.origins[0]));
}

std::string OperandLines(std::string_view direction, std::string_view name,
                         absl::Span<const PortTensor> operands) {
  std::string text;
  for (size_t i = 0; i < operands.size(); ++i) {
    const auto& [role, dtype, shape] = operands[i];
    absl::StrAppend(&text, direction, "[", i, "] ",
                    role.empty() ? name : "Weights", ": ",
                    CommentText(TypeText({dtype}, shape)), "\n");
  }
  return text;
}

}  // namespace

OperandHooks Instrumentation::Hooks() {
  return {std::string(kHookBefore), std::string(kHookAfter),
          [this](const KernelSite& site) { return Add(site); }};
}

std::optional<OperandHooks::Label> Instrumentation::Add(
    const KernelSite& site) {
  const bool has_node = !site.origins.empty();
  const std::string name = names_.emplace_back(
      namespace_.Take(has_node ? NodeName(site.origins[0]) : site.kernel));
  const std::string kind = KindName(site);
  if (!absl::c_linear_search(kinds_, kind)) kinds_.push_back(kind);
  if (!only_.empty() && !absl::c_linear_search(only_, name)) {
    return std::nullopt;
  }
  const OperandHooks::Label label{
      count_++,
      static_cast<int32_t>(absl::c_find(kinds_, kind) - kinds_.begin())};
  absl::StrAppend(&info_, "ID   : ", label.id, "\nKind : ", label.kind, " (",
                  kind, ")\nName : ", name, "\n",
                  OperandLines("Inp", "Src", site.inputs),
                  OperandLines("Out", "Dest", site.outputs), "\n");
  return label;
}

void Instrumentation::WarnOfUnknownNames() const {
  for (const std::string& name : only_) {
    if (absl::c_linear_search(names_, name)) continue;
    Warn(absl::StrCat("-instrument-ir-only: there is no instruction \"", name,
                      "\"", DidYouMean(name, names_),
                      "\n  note: without this flag, ", kInstrumentationFile,
                      " lists them all"));
  }
}

}  // namespace kiln::glow
