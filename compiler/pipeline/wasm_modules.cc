#include "compiler/pipeline/wasm_modules.h"

#include <string>

#include "compiler/driver/driver.h"
#include "compiler/support/status.h"
#include "compiler/wasm/wasm.h"

namespace kiln {

absl::Status GenerateWasmModules(const loops::Module& module, const Abi& abi,
                                 const CompileOptions& options,
                                 Variant& variant) {
  KILN_ASSIGN_OR_RETURN(const wasm::Object object,
                        wasm::Generate(module, variant.target));
  wasm::LinkOptions link = {.exports = EntryPoints(abi)};
  link.exports.push_back(abi.name + kWarmUpSuffix);
  // The loader adds its callbacks to the table.
  link.exports_table = !abi.sites.empty() || !abi.user_operators.empty();
  KILN_ASSIGN_OR_RETURN(variant.object, wasm::Link(object, link));
  if (options.dump_code) {
    wasm::LinkOptions named = link;
    named.keeps_names = true;
    KILN_ASSIGN_OR_RETURN(const std::string file, wasm::Link(object, named));
    options.dump_code("code.wasm", file);
  }
  // The code needs no atomics: the loader hands out the work, and gives each
  // thread's instance a stack.
  link.shares_memory = link.exports_table = true;
  KILN_ASSIGN_OR_RETURN(variant.module_for_threads, wasm::Link(object, link));
  return absl::OkStatus();
}

}  // namespace kiln
