#include "compiler/wasm/order.h"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

namespace kiln::wasm {
namespace {

constexpr int kNever = std::numeric_limits<int>::max();
constexpr int kDeepestTree = 64;

class Orderer {
 public:
  explicit Orderer(const Nodes& nodes)
      : facts_(nodes.size()),
        steps_{{}, nodes.VariableTypes(), nodes.parameter_count()},
        sets_(steps_.locals.size()) {}

  Steps Run(const Scope& root) {
    FindEffects(root);
    MarkUsed();
    Plan(root);
    Write(root);
    return std::move(steps_);
  }

 private:
  struct Facts {
    bool is_live = false;
    int uses = 0;
    // Twice the position in its scope of the first statement that needs it,
    // plus one if only that statement's bodies do.
    int first_use = kNever;
    int last_use = 0;
    int tree_depth = 0;
    bool waits = false;  // until its first use
    int local = -1;
  };

  void Mark(const Node* node) {
    if (!std::exchange(facts_[node->id].is_live, true))
      pending_.push_back(node);
  }

  void FindEffects(const Scope& scope) {
    for (const Node* node : scope.nodes) {
      if (!node->has_effect) continue;
      if (node->code == kLocalSet) {
        sets_[node->immediates[0]].push_back(node);
      } else {
        Mark(node);
      }
      for (const Scope* body : node->bodies) {
        if (body != nullptr) FindEffects(*body);
      }
    }
  }

  void MarkUsed() {
    while (!pending_.empty()) {
      const Node* node = pending_.back();
      pending_.pop_back();
      for (const Node* operand : node->operands) {
        ++facts_[operand->id].uses;
        Mark(operand);
      }
      if (node->code != kLocalGet) continue;
      for (const Node* set : std::exchange(sets_[node->immediates[0]], {})) {
        Mark(set);
      }
    }
  }

  // Whether computing it as late as `user` keeps no more vectors alive.
  bool CostsNoRegister(const Node& node, int user) const {
    const auto lives_longer = [&](const Node* x) {
      return x->type == ValueType::kV128 && x->scope == node.scope &&
             facts_[x->id].last_use < 2 * user;
    };
    return std::ranges::count_if(node.operands, lives_longer) <=
           (node.type == ValueType::kV128 ? 1 : 0);
  }

  // Decides, from the last node back, which wait and which are statements.
  void Plan(const Scope& scope) {
    positions_.resize(scope.depth + 1);
    int next_statement = kNever;
    int next_effect = kNever;
    for (int at = static_cast<int>(scope.nodes.size()); at-- > 0;) {
      const Node& node = *scope.nodes[at];
      Facts& facts = facts_[node.id];
      if (!facts.is_live || node.code == kLocalGet) continue;
      const int user = facts.first_use / 2;
      facts.waits = !node.has_effect && facts.first_use % 2 == 0 &&
                    facts.tree_depth < kDeepestTree &&
                    (!IsLoad(node.code) || user <= next_effect) &&
                    (user == next_statement || CostsNoRegister(node, user));
      if (!facts.waits) next_statement = at;
      if (node.has_effect && node.code != kLocalSet) next_effect = at;
      positions_[scope.depth] = at;
      for (const Scope* body : node.bodies) {
        if (body != nullptr) Plan(*body);
      }
      for (const Node* operand : node.operands) {
        Facts& used = facts_[operand->id];
        const int use = operand->scope == &scope
                            ? 2 * (facts.waits ? user : at)
                            : 2 * positions_[operand->scope->depth] + 1;
        used.first_use = std::min(used.first_use, use);
        used.last_use = std::max(used.last_use, use);
        used.tree_depth =
            std::max(used.tree_depth, facts.waits ? facts.tree_depth + 1 : 0);
      }
    }
  }

  void Keep(const Node& node, Code code) {
    facts_[node.id].local = static_cast<int>(steps_.locals.size());
    steps_.locals.push_back(node.type);
    steps_.list.push_back({.code = code,
                           .local = facts_[node.id].local,
                           .copies = node.code == kLocalGet});
  }

  void Push(const Node& node) {
    const Facts& facts = facts_[node.id];
    if (facts.local >= 0) {
      steps_.list.push_back({.code = kLocalGet, .local = facts.local});
      return;
    }
    Compute(node);
    if (facts.uses > 1 && !node.IsLiteral()) Keep(node, kLocalTee);
  }

  void Compute(const Node& node) {
    for (const Node* operand : node.operands) Push(*operand);
    if (node.code == kBrIf && node.operands.size() == 2) {
      steps_.list.push_back(
          {.code = kLocalSet, .local = static_cast<int>(node.immediates[1])});
    }
    const bool is_variable = node.code == kLocalGet || node.code == kLocalSet;
    steps_.list.push_back(
        {node.code, &node,
         is_variable ? static_cast<int>(node.immediates[0]) : -1});
    if (node.bodies[0] == nullptr) return;
    Write(*node.bodies[0]);
    if (node.bodies[1] != nullptr) {
      steps_.list.push_back({kElse});
      Write(*node.bodies[1]);
      if (steps_.list.back().code == kElse) steps_.list.pop_back();
    }
    steps_.list.push_back({kEnd});
  }

  void Write(const Scope& scope) {
    for (const Node* node : scope.nodes) {
      const Facts& facts = facts_[node->id];
      if (!facts.is_live || facts.waits) continue;
      Compute(*node);
      if (facts.uses > 0) {
        Keep(*node, kLocalSet);
      } else if (node->type != ValueType::kNone) {
        steps_.list.push_back({kDrop});
      }
    }
  }

  std::vector<Facts> facts_;  // by node
  Steps steps_;
  std::vector<std::vector<const Node*>> sets_;  // by variable, until it is read
  std::vector<const Node*> pending_;
  std::vector<int> positions_;  // of the statement in hand, by depth
};

}  // namespace

Steps Order(const Nodes& nodes) { return Orderer(nodes).Run(nodes.root()); }

}  // namespace kiln::wasm
