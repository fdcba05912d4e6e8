#ifndef KILN_COMPILER_WASM_ORDER_H_
#define KILN_COMPILER_WASM_ORDER_H_

// From nodes to the instructions of a stack machine.

#include <vector>

#include "compiler/wasm/nodes.h"

namespace kiln::wasm {

struct Step {
  Code code;
  const Node* node = nullptr;  // that has its immediates and operand types
  int local = -1;
  // Whether it sets a local of its own to the variable that was just read.
  bool copies = false;
};

struct Steps {
  std::vector<Step> list;
  std::vector<ValueType> locals;  // the parameters come first
  int parameter_count = 0;
};

// Leaves out what is not used. A value stays on the stack where it can, unless
// that order would take more vector registers, and make an engine spill.
Steps Order(const Nodes& nodes);

// Lets locals that are never live together share a number, and sorts them by
// type.
void ShareLocals(Steps& steps);

}  // namespace kiln::wasm

#endif  // KILN_COMPILER_WASM_ORDER_H_
