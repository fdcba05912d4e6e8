#include "compiler/pipeline/compile.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "compiler/codegen/codegen.h"
#include "compiler/driver/dispatch.h"
#include "compiler/loops/text.h"
#include "compiler/pipeline/lower.h"
#include "compiler/pipeline/wasm_modules.h"
#include "compiler/support/host.h"
#include "compiler/support/status.h"
#include "compiler/wasm/wasm.h"

namespace kiln {
namespace {

// One object for all of the CPUs, which needs only the least of them.
absl::StatusOr<Variant> MergeLevels(const Bundle& bundle) {
  const Target& least = bundle.variants.back().target;
  KILN_ASSIGN_OR_RETURN(
      const ObjectCode dispatcher,
      GenerateCode(GenerateDispatcher(bundle.abi, bundle.variants.size()),
                   least));
  std::vector<NamedObject> objects = {{.bytes = dispatcher.object}};
  for (const Variant& level : bundle.variants) {
    objects.push_back({.bytes = level.object});
  }
  KILN_ASSIGN_OR_RETURN(std::string object, MergeObjects(objects));
  return Variant{least, std::move(object)};
}

absl::Status GenerateObject(const loops::Module& module,
                            const CompileOptions& options, Variant& variant,
                            Footprint& footprint) {
  CodegenOptions codegen;
  codegen.want_llvm_ir = codegen.want_assembly = options.dump_code != nullptr;
  KILN_ASSIGN_OR_RETURN(ObjectCode code,
                        GenerateCode(module, variant.target, codegen));
  if (options.dump_code) {
    options.dump_code("code.ll", code.llvm_ir);
    options.dump_code("code.s", code.assembly);
  }
  footprint.stack_bytes = std::max(footprint.stack_bytes, code.stack_bytes);
  footprint.code_bytes += code.loaded_bytes;
  variant.object = std::move(code.object);
  return absl::OkStatus();
}

}  // namespace

bool UsesLoader(const Target& target) {
  return target.family == Target::Family::kWasm &&
         !absl::StrContains(target.triple, "emscripten");
}

absl::StatusOr<Bundle> Compile(Graph graph, const Target& target,
                               const CompileOptions& options) {
  KILN_ASSIGN_OR_RETURN(Lowered lowered,
                        Lower(std::move(graph), target, options));
  if (options.progress) options.progress("generating code");
  Bundle& bundle = lowered.bundle;
  std::vector<Variant>& variants = bundle.variants;
  for (size_t i = 0; i < variants.size(); ++i) {
    const loops::Module module = std::move(lowered.modules[i]);
    if (options.dump_code)
      options.dump_code("code.loops", loops::Print(module));
    if (kHostIsWasm || UsesLoader(target)) {
      KILN_RETURN_IF_ERROR(
          GenerateWasmModules(module, bundle.abi, options, variants[i]));
      bundle.footprint.stack_bytes = wasm::kStackBytes;
    } else {
      KILN_RETURN_IF_ERROR(
          GenerateObject(module, options, variants[i], bundle.footprint));
    }
  }
  if (!kHostIsWasm && !options.more_cpus.empty()) {
    KILN_ASSIGN_OR_RETURN(Variant merged, MergeLevels(bundle));
    variants = {std::move(merged)};
  }
  if (variants.size() == 2 && variants[0].object == variants[1].object) {
    variants.pop_back();
  }
  return std::move(bundle);
}

}  // namespace kiln
