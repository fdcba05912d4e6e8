#ifndef KILN_COMPILER_QUANTIZE_QUANTIZE_H_
#define KILN_COMPILER_QUANTIZE_QUANTIZE_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "compiler/graph/graph.h"
#include "compiler/quantize/ranges.h"
#include "compiler/target/target.h"

namespace kiln::quantize {

struct Options {
  std::string calibration_folder;
  Method method = Method::kMinMax;
  std::vector<std::string> keep_float;  // operator types, and names of nodes
};

// Calibrates an imported graph, and quantises it to int8. If `report` is given,
// also measures the error, and describes it there.
absl::Status Quantize(Graph& graph, const Target& target,
                      const Options& options, std::string* report);

}  // namespace kiln::quantize

#endif  // KILN_COMPILER_QUANTIZE_QUANTIZE_H_
