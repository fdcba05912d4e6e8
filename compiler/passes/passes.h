#ifndef KILN_COMPILER_PASSES_PASSES_H_
#define KILN_COMPILER_PASSES_PASSES_H_

// The passes, in no order; pipeline.cc has that. Each keeps the graph's results
// and may leave dead nodes behind.

#include "compiler/graph/graph.h"
#include "compiler/passes/cost_model.h"

namespace kiln::passes {

// All that the passes which come first know of the target.
struct Goals {
  bool saves_memory = false;
  bool avoids_floats = false;
};

// Stores each result in the axis order in which its input already lies, so that
// transpositions move downstream until they cancel.
void ChooseLayouts(Graph& graph, const Goals& goals);

// Multiplies the integers where both operands are dequantised bytes.
void UseIntegerProducts(Graph& graph, const Goals& goals);

// Quantises as early and dequantises as late as it can, so that what is stored
// between layers is bytes.
void KeepBytes(Graph& graph, const Goals& goals);

// Computes a Map inside the nodes that read it. The first form leaves alone a
// computation that is read in another order, which an epilogue may yet take.
void InlineAlignedMaps(Graph& graph, const Goals& goals);
void InlineMaps(Graph& graph, const Goals& goals);

// Makes a Map the epilogue of the Reduce that feeds it.
void FuseEpilogues(Graph& graph, const Goals& goals);

// Makes the mean of equal numbers exact, where it is taken from them.
void CentreMeans(Graph& graph, const Goals& goals);

// Folds a channel shuffle into the weights of the layers after it.
void FoldShuffles(Graph& graph, const Goals& goals);

// Makes rows of one product from the heads of attention that share their keys.
void GroupHeads(Graph& graph, const Goals& goals);

// Does convolutions with fewer multiplications, where that is faster.
// With `widens`, it may store f16 weights as f32 to that end.
void UseWinograd(Graph& graph, const CostModel& costs, bool widens);

// Prepares matrix products and convolutions for the register-tiled kernel.
enum class Halves : uint8_t {
  kNone,
  kOfHalfWeights,
  kAll
};  // may be as inexact as f16
void PackProducts(Graph& graph, const CostModel& costs, Halves halves);

// Lays other constants out in the order in which their kernel reads them.
void AlignConstants(Graph& graph, const Goals& goals);

void MergeDuplicates(Graph& graph, const Goals& goals);

void FoldConstants(Graph& graph, const Goals& goals);

// Gives a sum of bytes one multiply-add in place of its scales and its bias.
void FoldScales(Graph& graph, const CostModel& costs);

// Sums a window of bytes in float registers, where that is exact.
void SumWindowsInFloats(Graph& graph, const CostModel& costs);

// Looks a costly function of one byte up in a table.
void UseLookups(Graph& graph, const CostModel& costs);

// Makes one product of those that differ only in their weights.
void MergeSiblings(Graph& graph, const CostModel& costs);

// Joins nodes into Tiled ones, by the cuts that are allowed.
struct Cuts {
  bool rows;   // of softmax, normalisation, attention and Winograd's method
  bool bands;  // of a large image, from one layer to the next
};
void TileAndFuse(Graph& graph, const CostModel& costs, Cuts cuts);

// Has each tile of attention leave out the first and last keys, as far as its
// mask hides them.
void SkipHiddenKeys(Graph& graph, CostModel& costs);

// Has each tile of attention take its keys a block at a time.
void UseOnlineSoftmax(Graph& graph, CostModel& costs);

// Has the steps of a loop read their weights forwards and backwards in turn.
void AlternateWeights(Graph& graph, const CostModel& costs);

// Lets a run with few rows read an operand in place instead of packing it.
void SkipPackingForFewRows(Graph& graph, const CostModel& costs);

// Has a lookup read its rows out of the panels of a product that holds the same
// table.
void ShareTables(Graph& graph, const CostModel& costs);

// Has adders take part of a product's multiplications, on cores that can.
void PairProducts(Graph& graph, CostModel& costs);

// Stores weights in fewer bytes where that loses nothing, or with `rounds` no
// more than f16 does.
void NarrowWeights(Graph& graph, const CostModel& costs, bool rounds);

// Gives every Reduce its whole schedule.
void CompleteSchedules(Graph& graph, CostModel& costs);

}  // namespace kiln::passes

#endif  // KILN_COMPILER_PASSES_PASSES_H_
