#ifndef KILN_COMPILER_WASM_NODES_H_
#define KILN_COMPILER_WASM_NODES_H_

// A function as nested lists of WebAssembly instructions that name their
// operands. Building it shares equal values and hoists them out of loops.

#include <array>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "compiler/wasm/opcodes.h"

namespace kiln::wasm {

struct Node;
using Operands = absl::InlinedVector<Node*, 3>;
// A constant's bytes; a lane; a variable; an index into Nodes::symbols(); or
// the offset and the lane of an access.
using Immediates = std::array<uint64_t, 2>;

struct Scope {
  Scope* parent = nullptr;
  int depth = 0;
  int loop_depth = 0;
  bool is_loop = false;
  bool writes_memory = false;       // of a loop
  const Node* condition = nullptr;  // of a branch
  bool holds = false;
  bool is_open = true;
  std::vector<Node*> nodes;
};

struct Node {
  Code code;
  ValueType type;
  Operands operands;
  Immediates immediates = {};
  int id = 0;
  int version = 0;  // of the memory or the variable that it reads
  bool has_effect = false;
  Scope* scope = nullptr;
  std::array<Scope*, 2> bodies = {};  // of kIf and kLoop

  // These are in no list, as they are written anew for each use.
  bool IsLiteral() const { return code == kConst || code == kAddress; }
};

struct Address {
  Node* base = nullptr;
  uint32_t offset = 0;
};

class Nodes {
 public:
  using Body = absl::FunctionRef<void()>;

  // The parameters are the first variables.
  explicit Nodes(absl::Span<const ValueType> parameters);

  const Scope& root() const { return scopes_.front(); }
  int size() const { return static_cast<int>(nodes_.size()); }
  int parameter_count() const { return parameter_count_; }
  std::vector<ValueType> VariableTypes() const;
  const std::vector<std::string>& symbols() const { return symbols_; }
  uint64_t Symbol(const std::string& name);

  // A value that depends only on its operands, and cannot trap.
  Node* Pure(Code code, ValueType type, Operands operands,
             Immediates immediates = {});
  // A load of one lane takes the vector that it goes into.
  Node* Load(Code code, ValueType type, Address address, int lane = 0,
             Node* vector = nullptr);
  // Whether this is a load that another form of load can replace here.
  bool CanReload(const Node* load) const;
  Node* Effect(Code code, ValueType type, Operands operands,
               Immediates immediates = {});

  int NewVariable(Node* initial);
  Node* Get(int variable);
  void Set(int variable, Node* value);
  // Makes the next Get read the variable, and not what was put into it.
  void Forget(int variable) { variables_[variable].value = nullptr; }

  // Whether it holds here, if that is known. If() then makes only that side.
  std::optional<bool> Decided(const Node* condition) const;
  void If(Node* condition, Body then_body, Body else_body);
  // The body runs at least once, and again after a branch to it.
  void Loop(absl::Span<const int> assigned, bool writes_memory, Body body);
  // Ends a loop: sets the counter, and branches if the condition held before.
  void RepeatIf(Node* condition, int counter, Node* next);

 private:
  struct Variable {
    ValueType type;
    Scope* changed_in;
    int version = 0;
    Node* value = nullptr;  // while `changed_in` is open
    Node* unread_set = nullptr;
  };
  using Key = std::tuple<Code, ValueType, Operands, Immediates, int>;

  Scope* Nested(Scope scope, Body body);
  Scope* PlaceOfLoad(const Operands& operands) const;
  Node* Add(Node node, Scope* scope);
  Node* Share(Node node, Scope* scope);

  std::deque<Node> nodes_;
  std::deque<Scope> scopes_;
  Scope* current_;
  std::vector<Variable> variables_;
  int parameter_count_;
  int memory_version_ = 0;
  absl::flat_hash_map<Key, Node*> known_;
  std::vector<std::string> symbols_;
  absl::flat_hash_map<std::string, uint64_t> symbol_numbers_;
};

}  // namespace kiln::wasm

#endif  // KILN_COMPILER_WASM_NODES_H_
