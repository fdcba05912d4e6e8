#ifndef KILN_COMPILER_IMPORTER_OPERATOR_DOCS_H_
#define KILN_COMPILER_IMPORTER_OPERATOR_DOCS_H_

#include <string>

namespace kiln {

// The text of docs/operators.md, from the operator table and ONNX's schemas.
std::string OperatorDocs();

}  // namespace kiln

#endif  // KILN_COMPILER_IMPORTER_OPERATOR_DOCS_H_
