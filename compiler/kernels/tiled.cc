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

using Offsets = absl::flat_hash_map<Value, Dim>;

// Gives each value that a region of the tile makes its offset in scratch. Those
// in `offsets` may be overwritten.
void PlaceInScratch(Frame& frame, const Tiled& tiled, const Region& region,
                    Offsets& offsets) {
  const std::vector<Node>& nodes = region.nodes;
  absl::flat_hash_map<Value, size_t> last_use;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const Value& input : Inputs(nodes[i])) last_use[input] = i;
  }
  // What is carried lives on into the next tile or round.
  absl::flat_hash_map<Value, Value> carried;  // to what it may overwrite
  const bool is_loop = &region != &tiled.body;
  for (size_t k = 0; k < region.arguments.size(); ++k)
    carried[region.results[k]] = region.arguments[k];
  for (const Tiled::Carry& carry : tiled.carries)
    carried.try_emplace(tiled.body.nodes[carry.member].output());
  const auto reserve = [&](const Value& value) {
    return frame.ReserveScratch(AtFirstTile(tiled, value.byte_size()));
  };
  for (size_t i = 0; i + (is_loop ? 0 : 1) < nodes.size(); ++i) {
    if (const While* loop = nodes[i].As<While>()) {
      Offsets inner;
      for (size_t k = 0; k < loop->initial.size(); ++k) {
        offsets[nodes[i].outputs[k]] = inner[loop->body.arguments[k]] =
            reserve(loop->initial[k]);
      }
      PlaceInScratch(frame, tiled, loop->body, inner);
      offsets.insert(inner.begin(), inner.end());
      continue;
    }
    if (nodes[i].outputs.empty()) continue;
    const Value& output = nodes[i].output();
    const std::vector<Value> inputs = Inputs(nodes[i]);
    const auto reused = std::ranges::find_if(inputs, [&](const Value& input) {
      return (!carried.contains(output) || carried[output] == input) &&
             !carried.contains(input) && offsets.contains(input) &&
             last_use[input] == i && MayOverwrite(nodes[i], input);
    });
    const Dim offset =
        reused != inputs.end() ? offsets[*reused] : reserve(output);
    offsets[output] = offset;
  }
}

void BindScratch(Emitter& e, const Region& region, const Offsets& offsets) {
  const auto bind = [&](const std::vector<Value>& values) {
    for (const Value& value : values) {
      if (!offsets.contains(value)) continue;
      e.frame().Bind(value, e.builder().Offset(e.frame().scratch(),
                                               e.Index(offsets.at(value))));
    }
  };
  bind(region.arguments);
  for (const Node& node : region.nodes) {
    bind(node.outputs);
    for (const Region* inner : Regions(node)) BindScratch(e, *inner, offsets);
  }
}

void EmitMember(Emitter& e, const Node& member, const Value& whole,
                const Index& origin) {
  // A kernel's loops may count on having something to do.
  e.builder().If(e.Emit(Lt(0, member.output().size())), [&] {
    Emitter inner = e;
    EmitNode(inner, member, whole(Moved(Axes(member.output().shape()), origin)),
             {});
  });
}

void EmitLoop(Emitter& e, const While& loop, const Offsets& offsets) {
  Frame& frame = e.frame();
  loops::LoopBuilder& b = e.builder();
  const auto carry = [&](Emitter& at, const std::vector<Value>& values) {
    for (size_t k = 0; k < values.size(); ++k) {
      const Value& argument = loop.body.arguments[k];
      const auto own = offsets.find(values[k]);
      if (own != offsets.end() && own->second == offsets.at(argument)) continue;
      b.Copy(frame.Address(argument), frame.Address(values[k]),
             at.Index(argument.byte_size()));
    }
  };
  carry(e, loop.initial);
  b.For(b.Index(0), e.Index(loop.trip_count.value_or(0)), 1, [&](Reg i) {
    frame.Bind(loop.iteration, i);
    Emitter round = e;
    for (const Node& member : loop.body.nodes)
      EmitMember(round, member, member.output(),
                 Index(member.output().rank(), 0));
    carry(round, loop.body.results);
  });
}

// Moves the rows that the last tile made to the start of the member's value,
// if this call did that tile too. Returns how many they are.
Dim KeepRows(Emitter& e, const Value& value, const Tiled::Carry& carry,
             Reg continues) {
  Frame& frame = e.frame();
  loops::LoopBuilder& b = e.builder();
  const Dim kept = Dim::RuntimeSymbol("kept", 0, value.dim(carry.axis).upper());
  frame.Bind(kept, b.Select(continues, e.Index(carry.count), b.Index(0)));
  const Dim row =
      Product(absl::MakeConstSpan(value.shape()).subspan(carry.axis + 1));
  const Value flat(value.dtype(), {value.size()});
  frame.Bind(flat, frame.Address(value));
  b.If(continues, [&] {
    Emitter inner = e;
    const Dim i = frame.NewAxis(kept * row);
    EmitMap(inner, {i}, flat(i + carry.from * row), flat(i), {});
  });
  return kept;
}

}  // namespace

Dim EmitTiled(Emitter& e, const Node& node, TaskRange range) {
  const Tiled& tiled = *node.As<Tiled>();
  const std::vector<Node>& members = tiled.body.nodes;
  Frame& frame = e.frame();
  loops::LoopBuilder& b = e.builder();
  Offsets offsets;
  PlaceInScratch(frame, tiled, tiled.body, offsets);
  BindScratch(e, tiled.body, offsets);
  std::vector<Dim> axes;
  axes.reserve(tiled.counts.size());
  for (Dim count : tiled.counts) axes.push_back(frame.NewAxis(count));
  ForEachTask(e, ProperAxes(axes), range, [&](Emitter& tile) {
    for (size_t k = 0; k < axes.size(); ++k) {
      frame.Bind(tiled.indices[k], tile.Index(axes[k]));
    }
    for (size_t m = 0; m < members.size(); ++m) {
      Node member = members[m];
      if (const DefineDim* define = member.As<DefineDim>()) {
        frame.Bind(member.defines.front(),
                   tile.Emit(frame.Lower(define->value)));
        continue;
      }
      if (const While* loop = member.As<While>()) {
        EmitLoop(tile, *loop, offsets);
        continue;
      }
      const bool last = m + 1 == members.size();
      const Value whole = (last ? node : member).output();
      Index origin = last ? tiled.origin : Index(whole.rank(), 0);
      if (const Tiled::Carry* carry = CarryOf(tiled, m)) {
        const Reg task = tile.Index(Linearize(axes, tiled.counts));
        const Reg continues =
            b.Apply(Op::kAnd,
                    {b.Less(range.begin, task), tile.Emit(Lt(0, axes.back()))});
        origin[carry->axis] = KeepRows(tile, whole, *carry, continues);
        Shape rest = whole.shape();
        rest[carry->axis] = Max(rest[carry->axis] - origin[carry->axis], 0);
        ChangeOutput(member, rest, Moved(Axes(rest), origin));
      }
      EmitMember(tile, member, whole, origin);
    }
  });
  return Product(tiled.counts);
}

}  // namespace kiln::kernels
