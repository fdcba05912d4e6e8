#include "compiler/kernels/kernel.h"

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/analysis/access.h"
#include "compiler/analysis/schedules.h"
#include "compiler/analysis/tiles.h"
#include "compiler/graph/traversal.h"
#include "compiler/kernels/generators.h"
#include "compiler/support/check.h"

namespace kiln {
namespace kernels {

namespace {

struct Generator {
  Dim (*emit)(Emitter&, const Node&, const Expr&, TaskRange);
  std::string_view name;  // in profiles
};

// In the order of Schedule::Kernel.
constexpr auto kGenerators = std::to_array<Generator>({
    {EmitReduce, "reduce"},
    {EmitReduce, "reduce"},
    {EmitReduce, "reduce"},
    {EmitProduct, "product"},
    {EmitByteProduct, "product"},
    {EmitWinogradInput, "winograd_input"},
    {EmitWinogradWeights, "winograd_weights"},
    {EmitWinogradOutput, "winograd"},
    {EmitLineInput, "winograd_input"},
    {EmitLineOutput, "winograd"},
});
static_assert(kGenerators.size() == Schedule::kKernelNames.size());

const Generator& GeneratorOf(const Node& node) {
  return kGenerators[static_cast<int>(ScheduleOf(node).kernel)];
}

}  // namespace

Dim EmitNode(Emitter& e, const Node& node, const Expr& destination,
             TaskRange range) {
  if (node.output().size() == Dim(0)) return 1;
  if (const Map* map = node.As<Map>()) {
    return EmitMap(e, Axes(node.output().shape()), map->body, destination,
                   range);
  }
  KILN_CHECK(node.As<Reduce>() != nullptr);
  return GeneratorOf(node).emit(e, node, destination, range);
}

}  // namespace kernels

namespace {

constexpr int kSlotBytes = 8;

std::string KernelName(const Node& node) {
  if (const Reduce* reduce = node.As<Reduce>()) {
    const std::string name(kernels::GeneratorOf(node).name);
    return IsPrepared(node) ? name
                            : absl::StrCat(name, "_", Name(reduce->combiner));
  }
  if (const Tiled* tiled = node.As<Tiled>()) {
    // An online softmax ends in a Map, but spends its time in its loop.
    const Region* region = &tiled->body;
    for (const Node& member : tiled->body.nodes) {
      if (const While* loop = member.As<While>()) region = &loop->body;
    }
    return absl::StrCat("tiled_", KernelName(region->nodes.back()));
  }
  if (node.As<Concat>() != nullptr) return "concat";
  if (node.As<Scatter>() != nullptr) return "scatter";
  return node.As<PrefixScan>() != nullptr ? "prefix_scan" : "map";
}

Dim CountOperations(const Node& node) {
  if (node.outputs.empty()) return 0;
  const Reduce* reduce = node.As<Reduce>();
  if (reduce != nullptr &&
      ScheduleOf(node).kernel <= Schedule::Kernel::kByteProduct) {
    return node.output().size() * Product(reduce->extents) *
           (reduce->body.op() == Op::kMul ? 2 : 1);
  }
  if (const While* loop = node.As<While>()) {
    Dim per_round = 0;
    for (const Node& member : loop->body.nodes)
      per_round = per_round + CountOperations(member);
    const auto in_round = [&](Dim round) {
      return Substitute(per_round, [&](Dim leaf) {
        return leaf == loop->iteration ? std::optional(round) : std::nullopt;
      });
    };
    // Only the last round is short.
    const Dim last = Max(loop->trip_count.value_or(0) - 1, 0);
    return in_round(0) * last + in_round(last);
  }
  const Tiled* tiled = node.As<Tiled>();
  if (tiled == nullptr) return node.output().size();
  Dim per_tile = 0;
  for (const Node& member : tiled->body.nodes) {
    per_tile = per_tile + CountOperations(member);
  }
  // Tiles at the edge are smaller, so this goes by the output's size.
  const Dim tile = AtFirstTile(*tiled, tiled->body.results[0].size());
  return FloorDiv(AtFirstTile(*tiled, per_tile), Max(tile, 1)) *
         node.output().size();
}

Dim EmitBody(kernels::Emitter& e, const Node& node, kernels::TaskRange range) {
  if (node.output().size() == Dim(0)) return 1;
  if (node.As<Concat>() != nullptr) return EmitConcat(e, node, range);
  if (node.As<Scatter>() != nullptr) return EmitScatter(e, node, range);
  if (node.As<PrefixScan>() != nullptr) return EmitPrefixScan(e, node, range);
  if (node.As<Tiled>() != nullptr) return EmitTiled(e, node, range);
  return EmitNode(e, node, node.output()(Axes(node.output().shape())), range);
}

}  // namespace

Kernel GenerateKernel(const Node& node, const Target& target,
                      const Inlays& inlays) {
  // Indexing an output whose elements are known would give no place to store.
  if (const Value& output = node.output(); output.elements() != nullptr) {
    Node plain = node;
    plain.outputs = {Value(output.dtype(), output.shape())};
    Kernel kernel = GenerateKernel(plain, target, inlays);
    kernel.buffers.back() = output;
    return kernel;
  }
  loops::LoopBuilder b(KernelName(node), loops::Function::Role::kKernel,
                       target.pointer_bytes);
  kernels::Frame frame(b, target, inlays);
  const loops::Reg context = b.AddParameter(loops::Type::Pointer());
  const kernels::TaskRange range{b.AddParameter(b.index_type()),
                                 b.AddParameter(b.index_type())};
  frame.set_scratch(b.AddParameter(loops::Type::Pointer()));
  if (target.has_engine) {
    // NAME_warm_up passes no tasks and no context.
    b.If(b.Apply(Op::kEq, {range.begin, range.end}), [&] { b.Return(); });
  }

  Kernel kernel;
  kernel.dims = FreeSymbols(node);
  kernel.buffers = Inputs(node);
  kernel.buffers.push_back(node.output());
  int64_t slot = 0;
  const auto next_slot = [&](loops::Type type) {
    return b.Load(type, b.Offset(context, kSlotBytes * slot++));
  };
  for (Dim symbol : kernel.dims) frame.Bind(symbol, next_slot({DType::kI64}));
  for (const Value& buffer : kernel.buffers) {
    frame.Bind(buffer, next_slot(loops::Type::Pointer()));
  }

  kernels::Emitter e(frame);
  for (Dim dim : node.output().shape()) e.HoistSymbolic(dim);
  ForEachExpr(node, [&](const Expr& root) {
    Visit(root, [&](const Expr& expr) {
      e.HoistSymbolic(expr.AsDim().value_or(0));
      if (expr.op() != Op::kLoad) return;
      for (Dim dim : expr.source().shape()) e.HoistSymbolic(dim);
    });
  });
  kernel.tasks = EmitBody(e, node, range);
  b.Return();
  kernel.function = b.Finish();
  const Tiled* tiled = node.As<Tiled>();
  kernel.scratch_bytes = tiled != nullptr
                             ? AtFirstTile(*tiled, frame.scratch_bytes())
                             : frame.scratch_bytes();
  kernel.operations = CountOperations(node);
  return kernel;
}

}  // namespace kiln
