#include "compiler/passes/pipeline.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "compiler/graph/text.h"
#include "compiler/graph/traversal.h"
#include "compiler/passes/compress.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/small_targets.h"

namespace kiln {
namespace {

struct Pass {
  std::string_view name;
  void (*run)(Graph&, const Target&);
  // Instead, for a pass whose choices can be tuned.
  void (*run_choosing)(Graph&, const Target&, const Chooser&);
};

constexpr Pass kPipeline[] = {
    {"layout", passes::ChooseLayouts},
    {"integer-products", passes::UseIntegerProducts},
    {"keep-bytes", passes::KeepBytes},
    {"inline-aligned", passes::InlineAlignedMaps},
    {"epilogues", passes::FuseEpilogues},
    {"inline", passes::InlineMaps},
    {"epilogues", passes::FuseEpilogues},
    {"shuffles", passes::FoldShuffles},
    {"winograd", nullptr, passes::UseWinograd},
    {"byte-products", passes::PackByteProducts},
    {"pack", nullptr, passes::PackProducts},
    {"duplicates", passes::MergeDuplicates},
    {"inline", passes::InlineMaps},
    {"align-constants", passes::AlignConstants},
    {"fold", passes::FoldConstants},
    {"fixed-point", passes::UseFixedPoint},
    {"siblings", passes::MergeSiblings},
    {"rows", passes::FuseRows},
    {"bands", passes::FuseBands},
    {"alternate", passes::AlternateWeights},
    {"few-rows", passes::SkipPackingForFewRows},
};

}  // namespace

std::vector<std::string_view> PassNames() {
  std::vector<std::string_view> names;
  for (const Pass& pass : kPipeline) {
    if (std::ranges::count(names, pass.name) == 0) names.push_back(pass.name);
  }
  return names;
}

absl::Status Optimize(Graph& graph, const Target& target,
                      const PassOptions& options) {
  RemoveDeadNodes(graph.body);
  if (options.weights != WeightFormat::kAsImported) {
    // Exporters put transpositions and the like between weights and their use.
    passes::FoldConstants(graph, target);
    passes::CompressWeights(graph, options.weights);
  }
  for (const Pass& pass : kPipeline) {
    if (std::ranges::count(options.disabled, pass.name) > 0) continue;
    if (pass.run != nullptr) {
      pass.run(graph, target);
    } else {
      pass.run_choosing(graph, target, options.chooser);
    }
    RemoveDeadNodes(graph.body);
    if (options.after_pass) options.after_pass(pass.name, graph);
    if (!options.verify) continue;
    if (const absl::Status status = Verify(graph); !status.ok()) {
      return absl::InternalError(
          absl::StrCat("after pass ", pass.name, ": ", status.message()));
    }
  }
  return absl::OkStatus();
}

}  // namespace kiln
