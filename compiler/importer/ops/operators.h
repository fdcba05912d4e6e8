#ifndef KILN_COMPILER_IMPORTER_OPS_OPERATORS_H_
#define KILN_COMPILER_IMPORTER_OPS_OPERATORS_H_

#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "compiler/importer/op_context.h"

namespace kiln::importer {

// Every row, ordered by domain and then name.
const std::vector<Operator>& AllOperators();
// Null if there is no such row.
const Operator* FindOperator(std::string_view domain, std::string_view name);

// One family per file, each listed in operators.cc.

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_OPS_OPERATORS_H_
