#include "compiler/cli/observer.h"

#include <unistd.h>

#include <cstdio>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "compiler/analysis/listing.h"
#include "compiler/bundle/output_folder.h"
#include "compiler/cli/units.h"
#include "compiler/graph/text.h"

namespace kiln {

Observer::Observer(const Options& options, const Target& target)
    : dump_folder_(options.dump_folder),
      verbose_(options.verbose && !options.quiet && !options.json),
      shows_progress_(!verbose_ && !options.quiet &&
                      isatty(STDERR_FILENO) != 0) {
  Explain(absl::StrFormat(
      "target %s, CPU %s: %d-bit vectors, %s, products in tiles of %dx%d",
      target.triple, target.cpu, 8 * target.vector_bytes,
      target.has_fma ? "FMA" : "no FMA", target.tile_rows,
      target.tile_vectors * target.Lanes(sizeof(float))));
}

Observer::~Observer() {
  if (shows_progress_) absl::FPrintF(stderr, "%s", kClearLine);
}

void Observer::Watch(CompileOptions& compile) {
  compile.progress = [this](std::string_view stage) { OnStage(stage); };
  compile.passes.after_pass = [this](std::string_view pass,
                                     const Graph& graph) {
    OnGraph(pass, graph);
  };
  if (dump_folder_.empty()) return;
  compile.dump_code = [this](std::string_view name, std::string_view contents) {
    Dump(name, contents);
  };
}

void Observer::OnStage(std::string_view stage) {
  Explain(stage);
  if (shows_progress_) absl::FPrintF(stderr, "%s%s...", kClearLine, stage);
}

void Observer::OnGraph(std::string_view pass, const Graph& graph) {
  Explain(
      absl::StrCat("  ", pass, " leaves ", graph.body.nodes.size(), " nodes"));
  if (verbose_ && pass == kLastPass) {
    for (const std::string& line : ListKernels(graph.body, /*origins=*/true)) {
      Explain(absl::StrCat("    ", line));
    }
  }
  if (!dump_folder_.empty()) Dump(absl::StrCat(pass, ".graph"), Print(graph));
}

absl::Status Observer::Finish(const Statistics& statistics) {
  Explain(absl::StrFormat(
      "%d calls of %d distinct kernels do %s; activations take %s, where the "
      "imported graph's peak is %s",
      statistics.kernel_calls, statistics.distinct_kernels,
      OperationsText(statistics.operations),
      BytesText(statistics.activation_bytes),
      BytesText(statistics.imported_peak_bytes)));
  return dump_status_;
}

void Observer::Explain(std::string_view line) {
  if (!verbose_) return;
  const std::chrono::duration<double> elapsed =
      std::chrono::steady_clock::now() - start_;
  absl::PrintF("[%6.2f s] %s\n", elapsed.count(), line);
  std::fflush(stdout);
}

// At once, so that a later crash leaves the dumps that led up to it.
void Observer::Dump(std::string_view name, std::string_view text) {
  const OutputFile file = FileOf(
      absl::StrFormat("%02d-%s", dumps_++, name), std::string(text),
      name.ends_with(".graph") ? StartingWith("graph(") : Containing("kiln_"));
  dump_status_.Update(WriteFolder(dump_folder_, {file}).status());
}

}  // namespace kiln
