#ifndef KILN_COMPILER_IMPORTER_INPUT_SHAPES_H_
#define KILN_COMPILER_IMPORTER_INPUT_SHAPES_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "compiler/importer/model.h"

namespace kiln::importer {

// A merged decoder is two models behind an If that its caller switches, and
// callers pass placeholders for the inputs of the branch not taken. So an input
// of only one branch shares no symbol with the rest, but for that of its batch.
void FreePlaceholders(OnnxGraph& graph);

// Gives the inputs the shapes that the options ask for, and every dimension
// that has neither size nor name the name INPUT_dimK. An input of unknown rank
// takes that of its example, and with `example_sizes` its sizes too. Gives the
// ranges of the symbols.
absl::StatusOr<std::map<std::string, SymbolRange>> SettleInputShapes(
    std::vector<Declaration>& inputs, const ImportOptions& options,
    bool example_sizes);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_INPUT_SHAPES_H_
