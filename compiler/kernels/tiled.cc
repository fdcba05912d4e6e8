// The kernel of a Tiled node: its members' kernels in a row, over scratch.

#include <algorithm>
#include <cstddef>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/analysis/access.h"
#include "compiler/analysis/in_place.h"
#include "compiler/analysis/tiles.h"
#include "compiler/graph/traversal.h"
#include "compiler/kernels/generators.h"

namespace kiln::kernels {
namespace {

// Gives each value between members its offset in scratch.
absl::flat_hash_map<Value, Dim> PlaceInScratch(Frame& frame,
                                               const Tiled& tiled) {
  const std::vector<Node>& nodes = tiled.body.nodes;
  absl::flat_hash_map<Value, size_t> last_use;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const Value& input : Inputs(nodes[i])) last_use[input] = i;
  }
  absl::flat_hash_map<Value, Dim> offsets;
  for (size_t i = 0; i + 1 < nodes.size(); ++i) {
    const std::vector<Value> inputs = Inputs(nodes[i]);
    const auto reused = std::ranges::find_if(inputs, [&](const Value& input) {
      return offsets.contains(input) && last_use[input] == i &&
             MayOverwrite(nodes[i], input);
    });
    const Value& output = nodes[i].output();
    const Dim offset =
        reused != inputs.end()
            ? offsets[*reused]
            : frame.ReserveScratch(AtFirstTile(tiled, output.byte_size()));
    offsets[output] = offset;
  }
  return offsets;
}

}  // namespace

Dim EmitTiled(Emitter& e, const Node& node, TaskRange range) {
  const Tiled& tiled = *node.As<Tiled>();
  const std::vector<Node>& members = tiled.body.nodes;
  Frame& frame = e.frame();
  loops::LoopBuilder& b = e.builder();
  const absl::flat_hash_map<Value, Dim> offsets = PlaceInScratch(frame, tiled);
  for (size_t i = 0; i + 1 < members.size(); ++i) {
    const Value& output = members[i].output();
    frame.Bind(output, b.Offset(frame.scratch(), e.Index(offsets.at(output))));
  }
  std::vector<Dim> axes;
  axes.reserve(tiled.counts.size());
  for (Dim count : tiled.counts) axes.push_back(frame.NewAxis(count));
  ForEachTask(e, ProperAxes(axes), range, [&](Emitter& tile) {
    for (size_t k = 0; k < axes.size(); ++k) {
      frame.Bind(tiled.indices[k], tile.Index(axes[k]));
    }
    for (const Node& member : members) {
      Index index = Axes(member.output().shape());
      const bool last = &member == &members.back();
      for (size_t k = 0; last && k < index.size(); ++k) {
        index[k] = index[k] + tiled.origin[k];
      }
      const Expr destination = (last ? node : member).output()(index);
      // A kernel's loops may count on having something to do.
      b.If(tile.Emit(Lt(0, member.output().size())), [&] {
        Emitter inner = tile;
        EmitNode(inner, member, destination, {});
      });
    }
  });
  return Product(tiled.counts);
}

}  // namespace kiln::kernels
