#ifndef KILN_COMPILER_IMPORTER_IMPORTER_H_
#define KILN_COMPILER_IMPORTER_IMPORTER_H_

// From a model file to a graph of primitives. An error's message is a whole
// diagnostic, notes included, lacking only the "error: " in front.

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"

namespace kiln {

// Inclusive. A symbol whose bounds are equal becomes a constant.
struct SymbolRange {
  int64_t lower = 0;
  int64_t upper = kNoUpperBound;
};

// Each dimension is a size or the name of a symbol.
using ShapeSpec = std::vector<std::variant<int64_t, std::string>>;

// An operator that the bundle's caller supplies. It becomes a RuntimeCall of
// kind kUser, whose integers are the records that runtime/kiln.h describes.
// Each output has the type that the model declares for it, or
// else that of the first input.
struct UserOperator {
  std::string op_type;   // "Name" in any domain, or "domain.Name"
  std::string function;  // the RuntimeCall's
};

struct ImportOptions {
  std::map<std::string, SymbolRange> symbols;
  // By input name. A symbol of the model that this fixes is fixed everywhere.
  std::map<std::string, ShapeSpec> input_shapes;
  // Asked for the shape of an example of the k-th input (for a sequence, of an
  // element) when the model declares none. The rank is taken from it, and the
  // sizes too if the model cannot be imported without them.
  std::function<std::optional<std::vector<int64_t>>(int k, const Port& port)>
      example_shape;
  // Values of the outermost graph at which to cut it. `inputs` become inputs,
  // after those of the model's own that are still needed, and `outputs` replace
  // the model's.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<UserOperator> user_operators;
  // Gives each state of the outermost graph's RNN, GRU and LSTM nodes an input
  // (NODE.Y_h or NODE.Y_c) and an output, after the model's own and in step.
  bool export_rnn_states = false;
  // Never writes the model a second time, for runs in which axes that have one
  // name broadcast against each other.
  bool single_version = false;
};

// Reads a binary, ONNX text or textproto model. An option that names nothing in
// the model gives kFailedPrecondition.
absl::StatusOr<Graph> ImportModel(const std::string& path,
                                  const ImportOptions& options = {});

// What a model file says of itself, whether or not it can be imported.
struct ModelFacts {
  struct Declaration {
    std::string name;
    std::string type;  // "f32[N,3]", "sequence(i64[?])"
  };
  int64_t ir_version = 0;
  std::string producer;
  std::map<std::string, int> opsets;  // by domain; "ai.onnx" for the default
  std::vector<Declaration> inputs;    // those without an initializer
  std::vector<Declaration> outputs;
  std::vector<std::string> symbols;  // of the inputs, in order of appearance
  // By "Name" or "domain.Name", with the nodes of subgraphs.
  std::map<std::string, int64_t> operator_counts;
  std::vector<std::string> unsupported_operators;
  // Of the outermost graph. A nameless node counts as OPTYPE_OUTPUT.
  std::vector<std::string> node_names;
  std::vector<std::string> value_names;  // that those nodes make
  std::vector<std::string> initializer_names;
  std::vector<std::string> unused_inputs;
  int64_t weight_count = 0;  // in elements
  int64_t weight_bytes = 0;
};

absl::StatusOr<ModelFacts> InspectModel(const std::string& path);

}  // namespace kiln

#endif  // KILN_COMPILER_IMPORTER_IMPORTER_H_
