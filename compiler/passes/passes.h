#ifndef KILN_COMPILER_PASSES_PASSES_H_
#define KILN_COMPILER_PASSES_PASSES_H_

// The passes, in no order; pipeline.cc has that. Each keeps the graph's results
// and may leave dead nodes behind.

#include "compiler/graph/graph.h"
#include "compiler/passes/choices.h"
#include "compiler/target/target.h"

namespace kiln::passes {

// Stores each result in the axis order in which its input already lies, so that
// transpositions move downstream until they cancel.
void ChooseLayouts(Graph& graph, const Target& target);

// Multiplies the integers where both operands are dequantised bytes.
void UseIntegerProducts(Graph& graph, const Target& target);

// Computes a Map inside the nodes that read it. The first form leaves alone a
// computation that is read in another order, which an epilogue may yet take.
void InlineAlignedMaps(Graph& graph, const Target& target);
void InlineMaps(Graph& graph, const Target& target);

// Makes a Map the epilogue of the Reduce that feeds it.
void FuseEpilogues(Graph& graph, const Target& target);

// Folds a channel shuffle into the weights of the layers after it.
void FoldShuffles(Graph& graph, const Target& target);

// Does convolutions with fewer multiplications, where that is faster.
void UseWinograd(Graph& graph, const Target& target, const Chooser& chooser);

// Prepares matrix products and convolutions for the register-tiled kernel.
void PackProducts(Graph& graph, const Target& target, const Chooser& chooser);

// Lays other constants out in the order in which their kernel reads them.
void AlignConstants(Graph& graph, const Target& target);

void MergeDuplicates(Graph& graph, const Target& target);

void FoldConstants(Graph& graph, const Target& target);

// Makes one product of those that differ only in their weights.
void MergeSiblings(Graph& graph, const Target& target);

// Joins nodes that work row by row, as in softmax, normalisation and attention.
void FuseRows(Graph& graph, const Target& target);

// Joins a layer to the one before it, band by band of their images.
void FuseBands(Graph& graph, const Target& target);

// Has the steps of a loop read their weights forwards and backwards in turn.
void AlternateWeights(Graph& graph, const Target& target);

// Lets a run with few rows read an operand in place instead of packing it.
void SkipPackingForFewRows(Graph& graph, const Target& target);

}  // namespace kiln::passes

#endif  // KILN_COMPILER_PASSES_PASSES_H_
