#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/types/span.h"
#include "compiler/bundle/bundle_folder.h"
#include "compiler/bundle/native.h"
#include "compiler/bundle/output_folder.h"
#include "compiler/bundle/wasm_files.h"
#include "compiler/cli/build.h"
#include "compiler/cli/commands.h"
#include "compiler/cli/memory_report.h"
#include "compiler/cli/tune.h"
#include "compiler/cli/units.h"
#include "compiler/support/about.h"
#include "compiler/support/host.h"
#include "compiler/support/status.h"
#include "compiler/support/warning.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

absl::Status CheckUsage(const Options& options) {
  if (options.output_folder.empty()) {
    return absl::FailedPreconditionError(
        "say where to write the bundle: -o DIR");
  }
  if (!options.tune &&
      (!options.input_folder.empty() || !options.input_files.empty())) {
    return absl::FailedPreconditionError("--input and --inputs are for --tune");
  }
  KILN_ASSIGN_OR_RETURN(const Target target, TargetOf(options));
  const NativeOptions& native = options.native;
  if (UsesLoader(target) && (native.static_library || native.shared_library ||
                             native.thread_pool || native.python)) {
    return absl::FailedPreconditionError(
        "--target wasm has no libraries, no thread pool object and no "
        "--python");
  }
  if (options.max_file_size && !UsesLoader(target)) {
    return absl::FailedPreconditionError("--max-file-size needs --target wasm");
  }
  return absl::OkStatus();
}

void WarnOfLargeFiles(absl::Span<const WrittenFile> files, int64_t limit) {
  const WrittenFile& largest =
      *std::ranges::max_element(files, {}, &WrittenFile::bytes);
  if (largest.bytes <= limit) return;
  Warn(absl::StrCat(largest.name, " has ", BytesText(largest.bytes),
                    ", but --max-file-size can split only the weights"));
}

}  // namespace

absl::StatusOr<int> CompileCommand(const Options& options) {
  KILN_RETURN_IF_ERROR(CheckUsage(options));
  const std::string& model = options.paths.front();
  KILN_ASSIGN_OR_RETURN(const Options tuned, TuneIfAsked(options));
  std::string report;
  KILN_ASSIGN_OR_RETURN(
      const Bundle bundle,
      BuildBundle(model, tuned, options.quiet ? nullptr : &report));
  if (options.max_ram) {
    KILN_RETURN_IF_ERROR(About(model, CheckRam(bundle, *options.max_ram)));
  }
  const bool for_web = UsesLoader(bundle.variants.front().target);
  const int64_t file_limit =
      options.max_file_size.value_or(kDefaultMaxFileBytes);
  auto files = kHostIsWasm || for_web
                   ? WasmFiles(bundle, {.max_file_bytes = file_limit})
                   : NativeFiles(bundle, options.native);
  KILN_RETURN_IF_ERROR(About(model, files.status()));
  const fs::path folder = options.output_folder;
  KILN_ASSIGN_OR_RETURN(const std::vector<WrittenFile> written,
                        WriteBundle(folder, NameOf(model, options),
                                    bundle.weights, *std::move(files)));
  if (for_web) WarnOfLargeFiles(written, file_limit);
  if (options.quiet) return 0;

  for (const WrittenFile& file : written) {
    absl::PrintF("%9s  %s\n", BytesText(file.bytes),
                 (folder / file.name).string());
  }
  const Statistics& statistics = bundle.statistics;
  if (statistics.other_levels_weight_bytes > 0) {
    absl::PrintF(
        "weights: %s for the best CPU, and %s packed for the others\n",
        BytesText(bundle.weights.size() - statistics.other_levels_weight_bytes),
        BytesText(statistics.other_levels_weight_bytes));
  }
  const Target& target = bundle.variants.front().target;
  if (!target.hosted && target.family != Target::Family::kWasm) {
    absl::PrintF("%s%s%s", FlashText(bundle), RamText(bundle), report);
    return 0;
  }
  absl::PrintF(
      "memory%s: %s of activations, %s of scratch per thread%s\n",
      AtSizes(bundle.abi.symbols, statistics.symbol_values),
      BytesText(statistics.activation_bytes),
      BytesText(statistics.scratch_bytes),
      bundle.abi.uses_heap ? ", and a heap for what depends on data" : "");
  absl::PrintF("%s%s", options.max_ram ? RamText(bundle) : "", report);
  return 0;
}

}  // namespace kiln
