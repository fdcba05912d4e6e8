#include "compiler/importer/node_view.h"

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace kiln::importer {

NodeView::NodeView(const OnnxNode& node, Attributes attributes, Items inputs,
                   std::vector<bool> decisions, GraphRunner runner)
    : node_(node),
      attributes_(std::move(attributes)),
      inputs_(std::move(inputs)),
      outputs_(node.outputs.size()),
      decisions_(std::move(decisions)),
      runner_(runner) {}

const Attribute* NodeView::attribute(std::string_view name) const {
  const auto found = attributes_.find(name);
  return found == attributes_.end() ? nullptr : found->second;
}

const Item& NodeView::input(int i) const {
  return i >= 0 && i < std::ssize(inputs_) ? inputs_[i] : omitted_;
}

absl::Status NodeView::SetOutput(int i, const Item& item) {
  if (i < std::ssize(outputs_)) outputs_[i] = item;
  return absl::OkStatus();
}

absl::Status NodeView::SetOutputs(const Items& items) {
  outputs_ = items;
  outputs_.resize(node_.outputs.size());
  return absl::OkStatus();
}

absl::StatusOr<bool> NodeView::Decide(const Expr& condition) {
  if (const std::optional<Scalar> known = condition.AsConstant()) {
    return known->bits != 0;
  }
  if (decisions_used_ < decisions_.size()) {
    return static_cast<bool>(decisions_[decisions_used_++]);
  }
  undecided_ = condition;
  return absl::AbortedError("the rank of its result is not known");
}

}  // namespace kiln::importer
