#ifndef KILN_COMPILER_IMPORTER_PORTS_H_
#define KILN_COMPILER_IMPORTER_PORTS_H_

// Between a graph's ports and the items that its nodes work on.

#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/builder/builder.h"
#include "compiler/importer/item.h"
#include "compiler/importer/model.h"

namespace kiln::importer {

// The named symbols of some inputs, in order of appearance.
std::vector<std::string> SymbolNames(const std::vector<Declaration>& inputs);

// Adds ports, with their symbols, arguments and results, to a graph.
class PortBuilder {
 public:
  // `inputs` tell which names are taken.
  PortBuilder(GraphBuilder& b, const std::vector<Declaration>& inputs,
              std::map<std::string, SymbolRange> ranges);

  absl::StatusOr<Item> AddInput(const Declaration& input);
  absl::Status AddOutput(const Declaration& output, Item item);
  Graph Finish();

 private:
  Dim Symbol(const std::string& name, int64_t lower = 0);
  Dim FreshSymbol(std::string name, int64_t lower = 0);
  absl::StatusOr<Shape> InputShape(const Declaration& input);
  Value AddArgument(DType dtype, const Shape& shape);

  GraphBuilder& b_;
  std::map<std::string, SymbolRange> ranges_;
  std::map<std::string, Dim> symbols_;
  std::set<std::string> taken_;
  Graph graph_;
};

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_PORTS_H_
