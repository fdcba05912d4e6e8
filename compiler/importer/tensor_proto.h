#ifndef KILN_COMPILER_IMPORTER_TENSOR_PROTO_H_
#define KILN_COMPILER_IMPORTER_TENSOR_PROTO_H_

#include <string>

#include "compiler/graph/tensor.h"
#include "compiler/importer/model.h"

namespace onnx {
class SparseTensorProto;
class TensorProto;
}  // namespace onnx

namespace kiln::importer {

// Both take the elements out of the message. External data is looked for beside
// the file at `path`.
StoredTensor TakeTensor(onnx::TensorProto& proto, const std::string& path);
StoredTensor TakeTensor(onnx::SparseTensorProto& proto,
                        const std::string& path);

void WriteTensor(const Tensor& tensor, onnx::TensorProto& proto);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_TENSOR_PROTO_H_
