#ifndef KILN_COMPILER_PASSES_COST_MODEL_H_
#define KILN_COMPILER_PASSES_COST_MODEL_H_

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/analysis/expected_sizes.h"
#include "compiler/analysis/product.h"
#include "compiler/graph/schedule.h"
#include "compiler/passes/choices.h"
#include "compiler/target/target.h"

namespace kiln::passes {

// How a 3x3 convolution is computed.
struct ConvolutionMethod {
  int tile = 0;  // the side of Winograd's output tile; 0 for the direct product
  // Transformed weights are up to four times as large. Where they are many and
  // the image is small, making them anew costs less than fetching them.
  bool transforms_weights = false;

  bool operator==(const ConvolutionMethod&) const = default;
};

// Winograd's method along `axis`, for the window along `tap`.
struct LineMethod {
  Dim axis;
  Dim tap;
  int dilation;
  int parts;  // a long window is the sum of several short ones
  int side;   // of a patch
};

// Nodes that may run tile by tile. The last is the one whose output is cut.
using Members = std::vector<const Node*>;

// Makes each choice between ways to run that give the same results. Nothing
// else weighs sizes against caches and registers. A Chooser may overrule it.
class CostModel {
 public:
  CostModel(const Graph& graph, const Target& target, Chooser chooser)
      : target_(target), expected_(graph), chooser_(std::move(chooser)) {}

  const Target& target() const { return target_; }
  ExpectedSizes& expected() { return expected_; }

  // product_costs.cc
  const ProductInstruction& ChooseInstruction(
      const Node& node, const ProductForm& form,
      std::vector<const ProductInstruction*> candidates) const;
  // Whether a product takes long enough to give up any exactness for, unasked.
  bool IsWorthRounding(const Node& node) const;
  // Null if the target has none.
  const ProductInstruction* PairedInstruction() const;
  // Whether pairs would save more than it takes to prepare the rows for them.
  bool MayPair(const Node& node, const ProductForm& form) const;
  // The steps of a panel that all of a block's tiles take before the next; 0
  // for no pairs.
  int ChoosePairedSlice(const Node& node, const ProductForm& form) const;
  int ChoosePanelWidth(const Node& node, const ProductForm& form,
                       const ProductInstruction& instruction) const;
  // Completes a prepared product's schedule. With `uniform`, a row's result
  // must not depend on which others are computed with it.
  Schedule ChooseBlocking(const Node& node, bool uniform) const;
  int ChooseByteRows(const Node& node, const ProductForm& form) const;
  // How many columns a step of a loop reads before it turns round; 0 for all.
  int64_t ChooseAlternation(const Node& node, const ProductForm& form) const;
  bool ChooseToMerge(const Members& siblings) const;
  // Whether a product gets a twin for few rows, which reads `rows` of them.
  bool ChooseTwin(const Node& node, const ProductForm& form, Dim rows) const;
  bool ChooseToNarrow(const Node& reader, DType type) const;

  // loop_costs.cc
  Schedule ChooseLoops(const Node& node) const;
  // Whether a table replaces a function of a byte that has this Cost().
  // With `is_all`, the function gives the node's output.
  bool ChooseLookup(const Node& node, int cost, bool is_all) const;

  // winograd_costs.cc
  bool MayUseWinograd(const ProductForm& form) const;
  // Weights that are `narrow` have 16 bits until they are transformed.
  ConvolutionMethod ChooseConvolution(const Node& node, const ProductForm& form,
                                      bool narrow) const;
  // How many filters have their weights transformed at a time.
  int FreshPanelWidth() const;
  bool ChooseLine(const Node& node, const ProductForm& form,
                  const LineMethod& line) const;

  // tile_costs.cc. Each gives a tile's rows, or 0 to leave the members apart.
  // `rows` is how many there are in all.
  int64_t ChooseRowTile(const Members& members, Dim rows) const;
  int64_t ChoosePatchRows(const Members& members) const;
  // Also gives how many of the root's leading axes are cut.
  std::pair<int64_t, int> ChooseLineTile(const Members& members) const;
  // `held` gives the bytes that pass between members for so many rows.
  int64_t ChooseBand(const Members& members,
                     absl::FunctionRef<Dim(int64_t)> held) const;
  bool ChooseToSkipKeys(const Node& scores) const;
  // How many keys an online softmax takes at a time; 0 for a plain one.
  int64_t ChooseKeyBlock(const Node& scores) const;
  bool SuitsBands(const Node& node) const;
  bool OutgrowsCache(const Value& image) const;

 private:
  // The rows of a register tile that is `vectors` wide.
  int TileRows(int vectors,
               const ProductInstruction& instruction = kMultiplyAdd) const;
  int ChooseAbreast(const Node& node, const ProductForm& form,
                    const ProductOperands& operands, const Schedule& schedule,
                    int decoder) const;
  int ChooseBlock(const Node& node, const ProductForm& form,
                  const ProductOperands& operands,
                  const Schedule& schedule) const;
  int64_t AskTile(const Members& members, int64_t rows,
                  int64_t otherwise) const;

  // The position of the Chooser's answer among the names.
  size_t AskByName(std::string_view decision, const Members& nodes,
                   std::vector<std::string> names) const;
  template <typename T, typename Namer>
  T Ask(std::string_view decision, const Members& nodes, T preferred,
        std::vector<T> others, Namer name) const {
    std::erase(others, preferred);
    if (!chooser_ || others.empty()) return preferred;
    others.insert(others.begin(), preferred);
    std::vector<std::string> names;
    for (const T& candidate : others) names.emplace_back(name(candidate));
    return others[AskByName(decision, nodes, std::move(names))];
  }
  int64_t AskNumber(std::string_view decision, const Members& nodes,
                    int64_t preferred, std::vector<int64_t> others) const;
  bool AskWhether(std::string_view decision, const Members& nodes,
                  bool preferred) const;

  const Target& target_;
  ExpectedSizes expected_;
  Chooser chooser_;
};

}  // namespace kiln::passes

#endif  // KILN_COMPILER_PASSES_COST_MODEL_H_
