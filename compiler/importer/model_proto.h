#ifndef KILN_COMPILER_IMPORTER_MODEL_PROTO_H_
#define KILN_COMPILER_IMPORTER_MODEL_PROTO_H_

#include <map>
#include <memory>
#include <string>

#include "compiler/importer/model.h"

namespace onnx {
class FunctionProto;
class ModelProto;
}  // namespace onnx

namespace kiln::importer {

// Both take the tensors' elements out of the message. `path` is its file's.
OnnxModel TakeModel(const std::shared_ptr<onnx::ModelProto>& proto,
                    const std::string& path);
// `opsets` serve for the domains that the function does not import.
OnnxFunction TakeFunction(const std::shared_ptr<onnx::FunctionProto>& proto,
                          const std::map<std::string, int>& opsets);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_MODEL_PROTO_H_
