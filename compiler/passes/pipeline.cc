#include "compiler/passes/pipeline.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "compiler/analysis/schedules.h"
#include "compiler/graph/text.h"
#include "compiler/graph/traversal.h"
#include "compiler/passes/compress.h"
#include "compiler/passes/constness.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/small_targets.h"

namespace kiln {
namespace {

passes::Halves HalvesOf(const Graph& graph, Precision precision) {
  if (precision == Precision::kHalf) return passes::Halves::kAll;
  if (precision == Precision::kFull) return passes::Halves::kNone;
  // Weights alone may be f16 in a model that computes in f32.
  bool half = std::ranges::any_of(graph.body.arguments, [](const Value& input) {
    return input.dtype() == DType::kF16;
  });
  const passes::Constness constness(graph);
  for (const Node& node : graph.body.nodes) {
    ForEachExpr(node, [&](const Expr& root) {
      if (node.outputs.empty() || constness.IsFixed(node.output())) return;
      Visit(root, [&](const Expr& e) {
        half |= e.op() == Op::kCast && e.dtype() == DType::kF16;
      });
    });
  }
  return half ? passes::Halves::kOfHalfWeights : passes::Halves::kNone;
}

struct Context {
  bool Runs(std::string_view pass) const {
    return std::ranges::count(options.disabled, pass) == 0;
  }

  const PassOptions& options;
  passes::Goals goals;
  passes::CostModel costs;
  passes::Halves halves;
};

struct Pass {
  std::string_view name;
  void (*run)(Graph&, Context&);
};

// A pass that does not see the target.
template <void (*Run)(Graph&, const passes::Goals&)>
void Portable(Graph& graph, Context& context) {
  Run(graph, context.goals);
}

template <auto Run>
void Targeted(Graph& graph, Context& context) {
  Run(graph, context.costs);
}

void Pack(Graph& graph, Context& context) {
  passes::PackProducts(graph, context.costs, context.halves);
}

void Winograd(Graph& graph, Context& context) {
  passes::UseWinograd(graph, context.costs,
                      context.options.weights == WeightFormat::kAsImported);
}

void Fold(Graph& graph, Context& context) {
  passes::FoldConstants(graph, context.goals);
  // An operand whose elements turn out all equal becomes a number, which no
  // kernel that expects panels can load.
  DropUnfitSchedules(graph.body, context.costs.target());
}

void Narrow(Graph& graph, Context& context) {
  passes::NarrowWeights(graph, context.costs,
                        context.halves == passes::Halves::kAll);
}

void Fuse(Graph& graph, Context& context) {
  passes::TileAndFuse(
      graph, context.costs,
      {.rows = context.Runs("rows"), .bands = context.Runs("bands")});
}

constexpr Pass kPipeline[] = {
    {"layout", Portable<passes::ChooseLayouts>},
    {"integer-products", Portable<passes::UseIntegerProducts>},
    {"keep-bytes", Portable<passes::KeepBytes>},
    {"inline-aligned", Portable<passes::InlineAlignedMaps>},
    {"epilogues", Portable<passes::FuseEpilogues>},
    {"inline", Portable<passes::InlineMaps>},
    {"epilogues", Portable<passes::FuseEpilogues>},
    {"means", Portable<passes::CentreMeans>},
    {"shuffles", Portable<passes::FoldShuffles>},
    {"grouped-heads", Portable<passes::GroupHeads>},

    {"winograd", Winograd},
    {"byte-products", Targeted<passes::PackByteProducts>},
    {"pack", Pack},
    // These four tidy up the Maps that packing has added.
    {"duplicates", Portable<passes::MergeDuplicates>},
    {"inline", Portable<passes::InlineMaps>},
    {"align-constants", Portable<passes::AlignConstants>},
    {"fold", Fold},
    {"fixed-point", Targeted<passes::UseFixedPoint>},
    {"scales", Targeted<passes::FoldScales>},
    {"byte-windows", Targeted<passes::SumWindowsInFloats>},
    {"lookups", Targeted<passes::UseLookups>},
    {"siblings", Targeted<passes::MergeSiblings>},
    {"fuse", Fuse},
    {"hidden-keys", Targeted<passes::SkipHiddenKeys>},
    {"alternate", Targeted<passes::AlternateWeights>},
    {"few-rows", Targeted<passes::SkipPackingForFewRows>},
    {"online-softmax", Targeted<passes::UseOnlineSoftmax>},
    // Before `pair`, which scales the weights that only one product reads.
    {"tables", Targeted<passes::ShareTables>},
    {"pair", Targeted<passes::PairProducts>},
    {"narrow", Narrow},
    {kLastPass, Targeted<passes::CompleteSchedules>},
};

}  // namespace

std::vector<std::string_view> PassNames() {
  std::vector<std::string_view> names;
  for (const Pass& pass : kPipeline) {
    if (pass.name != kLastPass && std::ranges::count(names, pass.name) == 0) {
      names.push_back(pass.name);
    }
  }
  names.insert(std::ranges::find(names, "fuse") + 1, {"rows", "bands"});
  return names;
}

absl::Status Optimize(Graph& graph, const Target& target,
                      const PassOptions& options) {
  Context context{options,
                  {.saves_memory = target.SavesMemory(),
                   .avoids_floats = target.microcontroller},
                  {graph, target, options.chooser},
                  HalvesOf(graph, options.precision)};
  RemoveDeadNodes(graph.body);
  if (options.weights != WeightFormat::kAsImported) {
    // Exporters put transpositions and the like between weights and their use.
    passes::FoldConstants(graph, context.goals);
    passes::CompressWeights(graph, options.weights);
  }
  for (const Pass& pass : kPipeline) {
    if (!context.Runs(pass.name)) continue;
    pass.run(graph, context);
    RemoveDeadNodes(graph.body);
    if (options.after_pass) options.after_pass(pass.name, graph);
    if (!options.verify) continue;
    absl::Status status = Verify(graph);
    if (status.ok()) status = VerifySchedules(graph.body, target);
    if (!status.ok()) {
      return absl::InternalError(
          absl::StrCat("after pass ", pass.name, ": ", status.message()));
    }
  }
  return absl::OkStatus();
}

}  // namespace kiln
