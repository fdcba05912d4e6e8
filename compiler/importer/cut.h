#ifndef KILN_COMPILER_IMPORTER_CUT_H_
#define KILN_COMPILER_IMPORTER_CUT_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "compiler/importer/model.h"

namespace kiln::importer {

// Makes the named values the graph's outputs.
absl::Status CutAtOutputs(OnnxGraph& graph,
                          const std::vector<std::string>& names);
// Makes the named value an input, whatever defined it before.
void CutAtInput(OnnxGraph& graph, const Declaration& input);

// Where a recurrent node's state comes in and goes out.
struct RnnState {
  size_t node = 0;
  size_t operand = 0;
  std::string input;   // a new name, which nothing uses yet
  std::string output;  // a new value that holds the last state
};
std::vector<RnnState> NameRnnStates(OnnxGraph& graph);

// A node's name, or OPTYPE_OUTPUT if it has none.
std::string NameOf(const OnnxNode& node);

// The type of an input that takes the place of this output.
DeclaredType DeclaredTypeOf(const Port& port);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_CUT_H_
