#ifndef KILN_COMPILER_IMPORTER_PACKING_H_
#define KILN_COMPILER_IMPORTER_PACKING_H_

// ONNX packs 2- and 4-bit elements into bytes, and the graph does not.

#include "absl/status/statusor.h"
#include "compiler/builder/builder.h"
#include "compiler/importer/model.h"

namespace kiln::importer {

Dim PackedSize(DType type, Dim count);  // in bytes

// Both pass other types through.
Value Pack(GraphBuilder& b, const Value& value);
Value Unpack(GraphBuilder& b, const Value& bytes, DType type,
             const Shape& shape);

absl::StatusOr<Tensor> Unpack(const StoredTensor& stored);
// The constant stays packed, behind a Map that kernels can fuse.
absl::StatusOr<Value> Unpack(GraphBuilder& b, const StoredTensor& stored);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_PACKING_H_
