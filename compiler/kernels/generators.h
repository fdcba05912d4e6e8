#ifndef KILN_COMPILER_KERNELS_GENERATORS_H_
#define KILN_COMPILER_KERNELS_GENERATORS_H_

// Each generator emits the loops for a range of a node's tasks, and returns how
// many tasks there are. `destination` is a load of the place where the element
// at the node's own axes belongs, which may be inside a larger tensor.

#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "compiler/graph/graph.h"
#include "compiler/kernels/emitter.h"
#include "compiler/kernels/nest.h"

namespace kiln::kernels {

// Any Map or Reduce, by the generator that its schedule names.
Dim EmitNode(Emitter& e, const Node& node, const Expr& destination,
             TaskRange range);

Dim EmitMap(Emitter& e, absl::Span<const Dim> axes, const Expr& body,
            const Expr& destination, TaskRange range);
Dim EmitReduce(Emitter& e, const Node& node, const Expr& destination,
               TaskRange range);
Dim EmitProduct(Emitter& e, const Node& node, const Expr& destination,
                TaskRange range);

Dim EmitByteProduct(Emitter& e, const Node& node, const Expr& destination,
                    TaskRange range);
Dim EmitWinogradInput(Emitter& e, const Node& node, const Expr& destination,
                      TaskRange range);
Dim EmitWinogradWeights(Emitter& e, const Node& node, const Expr& destination,
                        TaskRange range);
Dim EmitWinogradOutput(Emitter& e, const Node& node, const Expr& destination,
                       TaskRange range);

Dim EmitLineInput(Emitter& e, const Node& node, const Expr& destination,
                  TaskRange range);
Dim EmitLineOutput(Emitter& e, const Node& node, const Expr& destination,
                   TaskRange range);

Dim EmitConcat(Emitter& e, const Node& node, TaskRange range);
Dim EmitScatter(Emitter& e, const Node& node, TaskRange range);
Dim EmitPrefixScan(Emitter& e, const Node& node, TaskRange range);
Dim EmitTiled(Emitter& e, const Node& node, TaskRange range);

// For lowered expressions. Emits nothing unless `value` is read transposed.
std::optional<Dim> EmitTransposingMap(Emitter& e, std::vector<Dim> axes,
                                      const Expr& value, const Expr& place,
                                      TaskRange range);

// The same, unless `value` is a guard on an interval of an axis.
std::optional<Dim> EmitPaddingMap(Emitter& e, absl::Span<const Dim> axes,
                                  const Expr& value, const Expr& place,
                                  TaskRange range);

// Whether a few rows along `axis`, which `member` counts, are stored element by
// element in turn, as in a shuffle of channels or an image's colours.
bool Interleaves(const Target& target, Dim axis, Dim member, const Expr& value,
                 const Expr& place);
void StoreInterleaved(Emitter& e, Dim axis, const Stretch& stretch, Dim member,
                      const Expr& value, const Expr& place);

// Clears some scratch, which taps that fall in the padding can then read.
Reg Zeros(const Emitter& e, Dim bytes);

// Stores a lowered `value` along a stretch of an axis.
void StoreRow(Emitter& e, Dim axis, const Stretch& stretch, const Expr& value,
              const Expr& destination);

}  // namespace kiln::kernels

#endif  // KILN_COMPILER_KERNELS_GENERATORS_H_
