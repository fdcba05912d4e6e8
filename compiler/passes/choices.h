#ifndef KILN_COMPILER_PASSES_CHOICES_H_
#define KILN_COMPILER_PASSES_CHOICES_H_

// The decisions of cost models that a measurement may overrule.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/analysis/product.h"
#include "compiler/graph/graph.h"
#include "compiler/target/target.h"

namespace kiln {

struct Choice {
  std::string_view decision;
  // The decision, the target and the sizes. It holds no name, and is one line
  // without a colon.
  std::string key;
  // All give the same results but for rounding. The cost model's is first.
  std::vector<std::string> candidates;
  const Origin* origin = nullptr;
};

// Gives the name of a candidate. Any other text leaves the cost model's.
using Chooser = std::function<std::string(const Choice&)>;

namespace passes {

void RevisePanelWidth(const Chooser& chooser, const Node& node,
                      const ProductForm& form, const Target& target,
                      int& width);

// A `tile` of 0 is the direct product.
void ReviseConvolution(const Chooser& chooser, const Node& node,
                       const ProductForm& form, const Target& target, int& tile,
                       bool& transforms_weights);

}  // namespace passes
}  // namespace kiln

#endif  // KILN_COMPILER_PASSES_CHOICES_H_
