#ifndef KILN_COMPILER_GRAPH_PARSE_EXPR_H_
#define KILN_COMPILER_GRAPH_PARSE_EXPR_H_

#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "compiler/graph/expr.h"
#include "compiler/graph/tokens.h"

namespace kiln::syntax {

// What the names in an expression stand for.
struct Scope {
  absl::flat_hash_map<std::string, Value> values;
  absl::flat_hash_map<std::string, Dim> symbols;
  Shape space;
  std::optional<DType> accumulator;
};

// After an error, which `tokens` keeps, these give harmless placeholders.
Expr ParseExpr(Tokens& tokens, const Scope& scope);
Dim ParseDim(Tokens& tokens, const Scope& scope);
Value ParseUse(Tokens& tokens, const Scope& scope);
Scalar ParseScalar(Tokens& tokens, DType type);
DType ParseType(Tokens& tokens);

}  // namespace kiln::syntax

#endif  // KILN_COMPILER_GRAPH_PARSE_EXPR_H_
