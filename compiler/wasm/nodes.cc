#include "compiler/wasm/nodes.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace kiln::wasm {
namespace {

int DeepestOf(const Operands& operands) {
  int depth = 0;
  for (const Node* x : operands) depth = std::max(depth, x->scope->depth);
  return depth;
}

// Where a value goes that can be computed in the scope at `depth`: before the
// outermost loop inside that, so that nothing else is computed early.
Scope* Hoisted(Scope* current, int depth) {
  Scope* place = current;
  for (const Scope* s = current; s->depth > depth; s = s->parent) {
    if (s->is_loop) place = s->parent;
  }
  return place;
}

}  // namespace

Nodes::Nodes(absl::Span<const ValueType> parameters)
    : scopes_(1),
      current_(&scopes_.front()),
      parameter_count_(static_cast<int>(parameters.size())) {
  for (const ValueType type : parameters) {
    variables_.push_back({type, current_});
  }
}

std::vector<ValueType> Nodes::VariableTypes() const {
  std::vector<ValueType> types;
  types.reserve(variables_.size());
  for (const Variable& variable : variables_) types.push_back(variable.type);
  return types;
}

uint64_t Nodes::Symbol(const std::string& name) {
  const auto [entry, is_new] = symbol_numbers_.emplace(name, symbols_.size());
  if (is_new) symbols_.push_back(name);
  return entry->second;
}

Node* Nodes::Add(Node node, Scope* scope) {
  node.id = size();
  node.scope = node.IsLiteral() ? &scopes_.front() : scope;
  Node* added = &nodes_.emplace_back(std::move(node));
  if (!added->IsLiteral()) scope->nodes.push_back(added);
  return added;
}

Node* Nodes::Share(Node node, Scope* scope) {
  Node*& known = known_[{node.code, node.type, node.operands, node.immediates,
                         node.version}];
  if (known == nullptr || !known->scope->is_open) {
    known = Add(std::move(node), scope);
  }
  return known;
}

Node* Nodes::Pure(Code code, ValueType type, Operands operands,
                  Immediates immediates) {
  Scope* place = Hoisted(current_, DeepestOf(operands));
  return Share({code, type, std::move(operands), immediates}, place);
}

// A load may trap, so it leaves only a loop that is sure to make it.
Scope* Nodes::PlaceOfLoad(const Operands& operands) const {
  Scope* place = current_;
  while (place->is_loop && !place->writes_memory &&
         place->depth > DeepestOf(operands)) {
    place = place->parent;
  }
  return place;
}

Node* Nodes::Load(Code code, ValueType type, Address address, int lane,
                  Node* vector) {
  Node load = {code,
               type,
               {address.base},
               {address.offset, static_cast<uint64_t>(lane)}};
  if (vector != nullptr) load.operands.push_back(vector);
  load.version = memory_version_;
  Scope* place = PlaceOfLoad(load.operands);
  return Share(std::move(load), place);
}

bool Nodes::CanReload(const Node* load) const {
  return IsLoad(load->code) && load->version == memory_version_ &&
         load->scope == PlaceOfLoad(load->operands);
}

Node* Nodes::Effect(Code code, ValueType type, Operands operands,
                    Immediates immediates) {
  if (IsStore(code) || code == kCall || code == kCallIndirect ||
      code == kMemoryCopy || code == kMemoryFill) {
    ++memory_version_;
  }
  Node node = {code, type, std::move(operands), immediates};
  node.has_effect = true;
  return Add(std::move(node), current_);
}

int Nodes::NewVariable(Node* initial) {
  variables_.push_back({initial->type, current_});
  const int variable = static_cast<int>(variables_.size()) - 1;
  Set(variable, initial);
  return variable;
}

Node* Nodes::Get(int variable) {
  Variable& state = variables_[variable];
  while (!state.changed_in->is_open) {
    state.changed_in = state.changed_in->parent;
    state.value = nullptr;
  }
  if (state.value != nullptr) return state.value;
  state.unread_set = nullptr;
  Node get = {kLocalGet, state.type, {}, {static_cast<uint64_t>(variable)}};
  get.version = state.version;
  return Share(std::move(get), Hoisted(current_, state.changed_in->depth));
}

void Nodes::Set(int variable, Node* value) {
  Variable& state = variables_[variable];
  if (state.unread_set != nullptr && state.unread_set->scope == current_) {
    state.unread_set->has_effect = false;
  }
  state = {state.type, current_, state.version + 1, value,
           Effect(kLocalSet, ValueType::kNone, {value},
                  {static_cast<uint64_t>(variable)})};
}

void Nodes::RepeatIf(Node* condition, int counter, Node* next) {
  Effect(kBrIf, ValueType::kNone, {condition, next},
         {0, static_cast<uint64_t>(counter)});
}

Scope* Nodes::Nested(Scope scope, Body body) {
  scope.parent = current_;
  scope.depth = current_->depth + 1;
  scope.loop_depth = current_->loop_depth + (scope.is_loop ? 1 : 0);
  Scope* nested = current_ = &scopes_.emplace_back(std::move(scope));
  body();
  nested->is_open = false;
  current_ = nested->parent;
  return nested;
}

std::optional<bool> Nodes::Decided(const Node* condition) const {
  if (condition->code == kConst) return condition->immediates[0] != 0;
  for (const Scope* scope = current_; scope != nullptr; scope = scope->parent) {
    if (scope->condition == condition) return scope->holds;
  }
  return std::nullopt;
}

void Nodes::If(Node* condition, Body then_body, Body else_body) {
  if (const std::optional<bool> holds = Decided(condition)) {
    (*holds ? then_body : else_body)();
    return;
  }
  const std::array bodies = {
      Nested({.condition = condition, .holds = true}, then_body),
      Nested({.condition = condition, .holds = false}, else_body)};
  Effect(kIf, ValueType::kNone, {condition})->bodies = bodies;
}

void Nodes::Loop(absl::Span<const int> assigned, bool writes_memory,
                 Body body) {
  if (writes_memory) ++memory_version_;
  Scope* loop = Nested({.is_loop = true, .writes_memory = writes_memory}, [&] {
    for (const int variable : assigned) {
      Variable& state = variables_[variable];
      state = {state.type, current_, state.version + 1};
    }
    body();
  });
  Effect(kLoop, ValueType::kNone, {})->bodies = {loop};
}

}  // namespace kiln::wasm
