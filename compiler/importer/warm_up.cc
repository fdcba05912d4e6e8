#include "compiler/importer/schemas.h"

// The compiler as WebAssembly calls this while a model is still on its way.
// ONNX registers all its schemas when the first is asked for.
extern "C" void kiln_warm_up_importer() {
  kiln::importer::SchemaHistory("", "Identity");
}
