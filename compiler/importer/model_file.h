#ifndef KILN_COMPILER_IMPORTER_MODEL_FILE_H_
#define KILN_COMPILER_IMPORTER_MODEL_FILE_H_

#include <string>

#include "absl/status/statusor.h"
#include "compiler/importer/model.h"

namespace kiln::importer {

// Tells binary, ONNX text and textproto apart by content, never by name.
absl::StatusOr<OnnxModel> LoadModel(const std::string& path);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_MODEL_FILE_H_
