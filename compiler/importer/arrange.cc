#include "compiler/importer/arrange.h"

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/importer/op_context.h"
#include "compiler/support/about.h"
#include "compiler/support/status.h"
#include "compiler/support/suggest.h"

namespace kiln::importer {
namespace {

constexpr int kNotANode = -1;

class Arranger {
 public:
  Arranger(OnnxGraph& graph, const Arranger* outer)
      : graph_(graph),
        outer_(outer),
        operands_(graph.nodes.size()),
        live_(graph.nodes.size()) {}

  absl::Status Run() {
    KILN_RETURN_IF_ERROR(IndexNames());
    KILN_RETURN_IF_ERROR(MarkLive());
    KILN_ASSIGN_OR_RETURN(const std::vector<int> order, Sort());
    std::vector<OnnxNode> nodes;
    nodes.reserve(order.size());
    for (const int k : order) nodes.push_back(std::move(graph_.nodes[k]));
    graph_.nodes = std::move(nodes);
    std::erase_if(graph_.initializers, [&](const Initializer& initializer) {
      return !used_arguments_.contains(initializer.name);
    });
    return absl::OkStatus();
  }

  const std::set<std::string>& used_arguments() const {
    return used_arguments_;
  }

 private:
  absl::Status Define(const std::string& name, int producer) {
    if (name.empty() || producers_.emplace(name, producer).second) {
      return absl::OkStatus();
    }
    return Invalid(Quote(name), " is defined twice; names must be unique");
  }

  absl::Status IndexNames() {
    for (const Declaration& input : RequiredInputs(graph_)) {
      KILN_RETURN_IF_ERROR(Define(input.name, kNotANode));
    }
    for (const Initializer& initializer : graph_.initializers) {
      KILN_RETURN_IF_ERROR(Define(initializer.name, kNotANode));
    }
    for (int k = 0; k < std::ssize(graph_.nodes); ++k) {
      for (const std::string& name : graph_.nodes[k].outputs) {
        KILN_RETURN_IF_ERROR(AtNode(k, Define(name, k)));
      }
    }
    return absl::OkStatus();
  }

  absl::Status AtNode(int node, const absl::Status& status) const {
    if (status.ok()) return status;
    return About(OriginOf(graph_.nodes[node]).ToString(), status);
  }

  bool Sees(const std::string& name) const {
    return producers_.contains(name) ||
           (outer_ != nullptr && outer_->Sees(name));
  }

  absl::Status Use(const std::string& name, std::string_view role,
                   std::vector<int>& operands) {
    const auto found = producers_.find(name);
    if (found == producers_.end()) {
      captures_.insert(name);
      if (Sees(name)) return absl::OkStatus();
      std::set<std::string> names;
      for (const auto& entry : producers_) names.insert(entry.first);
      return Invalid(role, " ", Quote(name), " is not defined anywhere",
                     DidYouMean(name, std::vector(names.begin(), names.end())));
    }
    if (found->second == kNotANode) {
      used_arguments_.insert(name);
    } else {
      operands.push_back(found->second);
    }
    return absl::OkStatus();
  }

  absl::Status FindOperands(const OnnxNode& node, std::vector<int>& operands) {
    for (const std::string& name : node.inputs) {
      if (!name.empty()) KILN_RETURN_IF_ERROR(Use(name, "its input", operands));
    }
    for (const Attribute& attribute : node.attributes) {
      if (!attribute.graph) continue;
      Arranger inner(*attribute.graph, this);
      KILN_RETURN_IF_ERROR(inner.Run());
      for (const std::string& name : inner.captures_) {
        KILN_RETURN_IF_ERROR(Use(name, "its input", operands));
      }
    }
    return absl::OkStatus();
  }

  absl::Status MarkLive() {
    std::vector<int> pending;
    for (const Declaration& output : graph_.outputs) {
      KILN_RETURN_IF_ERROR(Use(output.name, "the output", pending));
    }
    while (!pending.empty()) {
      const int node = pending.back();
      pending.pop_back();
      if (live_[node]) continue;
      live_[node] = true;
      std::vector<int>& operands = operands_[node];
      KILN_RETURN_IF_ERROR(
          AtNode(node, FindOperands(graph_.nodes[node], operands)));
      pending.insert(pending.end(), operands.begin(), operands.end());
    }
    return absl::OkStatus();
  }

  // Depth first, without recursion, as a chain may be very long.
  absl::StatusOr<std::vector<int>> Sort() {
    enum class Mark : uint8_t { kNew, kOpen, kPlaced };
    std::vector<Mark> marks(live_.size(), Mark::kNew);
    std::vector<int> order;
    for (int root = 0; root < std::ssize(live_); ++root) {
      if (!live_[root] || marks[root] != Mark::kNew) continue;
      for (std::vector<int> path = {root}; !path.empty();) {
        const int node = path.back();
        marks[node] = Mark::kOpen;
        if (operands_[node].empty()) {
          marks[node] = Mark::kPlaced;
          order.push_back(node);
          path.pop_back();
          continue;
        }
        const int operand = operands_[node].back();
        operands_[node].pop_back();
        if (marks[operand] == Mark::kNew) path.push_back(operand);
        if (marks[operand] == Mark::kOpen) {
          return AtNode(operand, Invalid("it depends on its own output, and a "
                                         "graph cannot have a cycle"));
        }
      }
    }
    return order;
  }

  OnnxGraph& graph_;
  const Arranger* outer_;
  absl::flat_hash_map<std::string, int> producers_;
  std::vector<std::vector<int>> operands_;  // the nodes that each one reads
  std::vector<bool> live_;
  std::set<std::string> used_arguments_;  // inputs and initializers
  std::set<std::string> captures_;        // from enclosing graphs
};

}  // namespace

absl::StatusOr<std::set<std::string>> Arrange(OnnxGraph& graph) {
  Arranger arranger(graph, nullptr);
  KILN_RETURN_IF_ERROR(arranger.Run());
  return arranger.used_arguments();
}

}  // namespace kiln::importer
