#include "compiler/cli/memory_report.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "compiler/cli/units.h"

namespace kiln {
namespace {

int64_t RamBytes(const Footprint& footprint) {
  return footprint.input_bytes + footprint.output_bytes +
         footprint.workspace_bytes + footprint.stack_bytes;
}

std::string RamParts(const Footprint& footprint) {
  return absl::StrFormat(
      "%s of inputs, %s of outputs, %s of workspace, %s of stack",
      BytesText(footprint.input_bytes), BytesText(footprint.output_bytes),
      BytesText(footprint.workspace_bytes), BytesText(footprint.stack_bytes));
}

}  // namespace

std::string FlashText(const Bundle& bundle) {
  const int64_t code = bundle.footprint.code_bytes;
  return absl::StrFormat("flash: %s (%s of code, %s of weights)\n",
                         BytesText(code + bundle.weights.size()),
                         BytesText(code), BytesText(bundle.weights.size()));
}

std::string RamText(const Bundle& bundle) {
  const Footprint& footprint = bundle.footprint;
  const bool bounded = std::ranges::equal(
      bundle.abi.symbols, footprint.symbol_values, {}, &Dim::upper);
  return absl::StrFormat(
      "RAM%s: %s (%s)%s%s\n",
      AtSizes(bundle.abi.symbols, footprint.symbol_values),
      BytesText(RamBytes(footprint)), RamParts(footprint),
      bundle.abi.uses_heap ? ", and a heap for what depends on data" : "",
      bounded ? "" : "; more at larger sizes, which --dim rules out");
}

absl::Status CheckRam(const Bundle& bundle, int64_t limit) {
  constexpr size_t kMostTensors = 10;
  if (bundle.abi.uses_heap) {
    return absl::InvalidArgumentError(
        "--max-ram cannot be met: some sizes depend on data, so a run takes "
        "memory from a heap\n  note: --outputs-only can end the graph before "
        "operators such as NonZero");
  }
  const Footprint& footprint = bundle.footprint;
  if (RamBytes(footprint) <= limit) return absl::OkStatus();
  std::string message = absl::StrFormat(
      "a run%s needs %d bytes of RAM, but --max-ram allows %d\n  note: %s",
      AtSizes(bundle.abi.symbols, footprint.symbol_values), RamBytes(footprint),
      limit, RamParts(footprint));
  const size_t count = footprint.peak.size();
  if (count > 0) message += "\n  note: at its peak the workspace holds";
  for (size_t i = 0; i < std::min(count, kMostTensors); ++i) {
    const auto& [bytes, type, origin] = footprint.peak[i];
    absl::StrAppendFormat(&message, "\n  %9s  %s", BytesText(bytes), type);
    if (origin.op_type.empty()) continue;
    absl::StrAppend(&message, " for \"", origin.output, "\" of ",
                    origin.ToString());
  }
  if (count > kMostTensors) {
    absl::StrAppend(&message, "\n    and ", count - kMostTensors, " more");
  }
  return absl::InvalidArgumentError(message);
}

}  // namespace kiln
