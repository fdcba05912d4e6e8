#include "compiler/importer/survey.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/importer/arrange.h"
#include "compiler/importer/op_context.h"
#include "compiler/importer/ops/operators.h"
#include "compiler/importer/schemas.h"
#include "compiler/support/about.h"

namespace kiln::importer {
namespace {

bool IsSupported(const OnnxNode& node) {
  if (FindOperator(node.domain, node.op_type) != nullptr) return true;
  const Schema* schema = FindSchema(node);
  return schema != nullptr && schema->has_body;
}

absl::Status CheckOpset(const OnnxNode& node) {
  const std::string domain = node.domain.empty() ? "ai.onnx" : node.domain;
  const std::optional<int> newest = NewestOpset(node.domain);
  if (!newest) return absl::OkStatus();
  if (node.opset == 0) {
    return Invalid(
        "the model imports no opset of ", domain,
        ", so the file may be truncated; export or download it again");
  }
  if (node.opset > *newest) {
    return absl::UnimplementedError(
        absl::StrCat("Kiln knows ", domain, " up to opset ", *newest,
                     "; export the model with that or an earlier one"));
  }
  return absl::OkStatus();
}

class Surveyor {
 public:
  Surveyor(OnnxModel& model, absl::Span<const UserOperator> user_operators)
      : model_(model), user_operators_(user_operators) {}

  Survey Run() {
    const Size size = Walk(model_.graph, 0);
    survey_.nodes = size.nodes;
    if (size.levels > kMaxNesting) survey_.fault.Update(NestsTooDeeply());
    if (size.nodes > kMaxNodes) survey_.fault.Update(TooManyNodes());
    return survey_;
  }

 private:
  // Of what a graph or a node holds, with functions inlined.
  struct Size {
    int64_t nodes = 0;  // up to just past the limit
    int levels = 0;

    void Add(const Size& part, int deeper) {
      nodes = std::min(nodes + part.nodes, kMaxNodes + 1);
      levels = std::max(levels, part.levels + deeper);
    }
  };

  Size Walk(const OnnxGraph& graph, int depth) {
    if (depth > kMaxNesting) return {};
    for (const auto& [name, tensor] : graph.initializers) {
      Weigh(tensor);
      if (tensor.status.ok()) continue;
      survey_.fault.Update(About("initializer " + Quote(name), tensor.status));
    }
    Size total = {.nodes = std::ssize(graph.nodes)};
    for (const OnnxNode& node : graph.nodes) total.Add(Walk(node, depth), 0);
    return total;
  }

  Size Walk(const OnnxNode& node, int depth) {
    ++survey_.operator_counts[QualifiedName(node)];
    Size total;
    std::set<std::string_view> names;
    for (const Attribute& attribute : node.attributes) {
      if (!names.insert(attribute.name).second) {
        Report(node,
               Invalid("attribute ", Quote(attribute.name), " is given twice"));
      }
      if (attribute.graph) total.Add(Walk(*attribute.graph, depth + 1), 1);
      if (!attribute.tensor) continue;
      Weigh(*attribute.tensor);
      Report(node, About("attribute " + Quote(attribute.name),
                         attribute.tensor->status));
    }
    if (FindUserOperator(user_operators_, node) != nullptr) return total;
    const auto function = model_.functions.find(
        FunctionKey(node.domain, node.op_type, node.overload));
    if (function != model_.functions.end()) {
      total.Add(WalkCall(node, function->second, depth), 1);
      return total;
    }
    Report(node, CheckOpset(node));
    if (!IsSupported(node)) {
      Survey::Use& use = survey_.unsupported[QualifiedName(node)];
      if (use.count++ == 0) use.first = &node;
    }
    return total;
  }

  Size WalkCall(const OnnxNode& node, OnnxFunction& function, int depth) {
    const auto [entry, added] = function_sizes_.try_emplace(&function);
    std::optional<Size>& size = entry->second;
    if (added) {
      Report(node, Arrange(function.body).status());
      size = Walk(function.body, depth + 1);
    }
    if (!size)
      Report(node, Invalid("the function is recursive, which ONNX forbids"));
    return size.value_or(Size());
  }

  void Weigh(const StoredTensor& tensor) {
    int64_t count = 1;
    for (const int64_t dim : tensor.shape) count *= dim;
    const int bits = tensor.dtype == DType::kBool ? 8 : Info(tensor.dtype).bits;
    survey_.weight_count += count;
    survey_.weight_bytes += (count * bits + 7) / 8;
  }

  void Report(const OnnxNode& node, const absl::Status& status) {
    if (status.ok()) return;
    survey_.fault.Update(About(OriginOf(node).ToString(), status));
  }

  OnnxModel& model_;
  absl::Span<const UserOperator> user_operators_;
  // Empty while the function is being walked.
  std::map<const OnnxFunction*, std::optional<Size>> function_sizes_;
  Survey survey_;
};

}  // namespace

const UserOperator* FindUserOperator(absl::Span<const UserOperator> operators,
                                     const OnnxNode& node) {
  for (const UserOperator& user : operators) {
    if (user.op_type == node.op_type || user.op_type == QualifiedName(node)) {
      return &user;
    }
  }
  return nullptr;
}

Survey SurveyModel(OnnxModel& model,
                   absl::Span<const UserOperator> user_operators) {
  return Surveyor(model, user_operators).Run();
}

absl::Status Verdict(const Survey& survey) {
  if (survey.unsupported.empty()) return survey.fault;
  std::vector<std::string> names;
  std::string notes;
  for (const auto& [name, use] : survey.unsupported) {
    names.push_back(name);
    absl::StrAppend(
        &notes, "\n  note: ", OriginOf(*use.first).ToString(),
        use.count > 1 ? absl::StrCat(" and ", use.count - 1, " more") : "");
  }
  const bool several = names.size() > 1;
  const Survey::Use& use = survey.unsupported.begin()->second;
  if (!several) {
    notes = use.count > 1
                ? absl::StrCat("\n  note: ", use.count, " nodes use it")
                : "";
  }
  return absl::UnimplementedError(absl::StrCat(
      several ? "" : OriginOf(*use.first).ToString() + ": ",
      several ? "unsupported operators: " : "unsupported operator ",
      absl::StrJoin(names, ", "), notes,
      "\n  note: export the model with standard operators, supply the missing "
      "ones yourself (--operator), or compile only a part of the graph "
      "(--inputs-only, --outputs-only)"));
}

}  // namespace kiln::importer
