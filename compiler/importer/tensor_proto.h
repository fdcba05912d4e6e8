#ifndef KILN_COMPILER_IMPORTER_TENSOR_PROTO_H_
#define KILN_COMPILER_IMPORTER_TENSOR_PROTO_H_

#include <cstdint>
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
// `sparse_bytes` counts what the model's sparse tensors take once dense.
StoredTensor TakeTensor(onnx::SparseTensorProto& proto, const std::string& path,
                        int64_t& sparse_bytes);

void WriteTensor(const Tensor& tensor, onnx::TensorProto& proto);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_TENSOR_PROTO_H_
