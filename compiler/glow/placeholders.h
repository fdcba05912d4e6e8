#ifndef KILN_COMPILER_GLOW_PLACEHOLDERS_H_
#define KILN_COMPILER_GLOW_PLACEHOLDERS_H_

// Gives a model's inputs and outputs other element types.

#include <cstddef>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "compiler/glow/types.h"
#include "compiler/graph/graph.h"
#include "compiler/importer/importer.h"

namespace kiln::glow {

// One of the model's own inputs or outputs that is a plain tensor.
struct Terminal {
  bool is_input = false;
  size_t port = 0;
  size_t position = 0;  // among the body's arguments, or its results
  // The nodes that read the input, or the one that makes the output. An input
  // that is also an output has none.
  std::vector<Origin> neighbours;

  const Port& PortIn(const Graph& graph) const;
  const Value& ValueIn(const Graph& graph) const;
  // What a profile calls it.
  std::string ProfileName(const Graph& graph) const;
};

// Of a graph as it was imported.
std::vector<Terminal> FindTerminals(const Graph& graph,
                                    const ModelFacts& facts);

struct Conversion {
  Terminal terminal;
  ElementType type;
};

void Convert(Graph& graph, absl::Span<const Conversion> conversions);

}  // namespace kiln::glow

#endif  // KILN_COMPILER_GLOW_PLACEHOLDERS_H_
