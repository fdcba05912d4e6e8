#include "compiler/bundle/wasm_files.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/bundle/wasm_description.h"
#include "compiler/bundle/weights_parts.h"
#include "compiler/driver/abi.h"
#include "compiler/graph/dtype.h"
#include "compiler/support/json.h"
#include "compiler/support/status.h"

extern "C" const char kiln_embedded_lean_loader_js[];
extern "C" const char kiln_embedded_lean_parts_loader_js[];
extern "C" const char kiln_embedded_loader_js[];
extern "C" const char kiln_embedded_loader_api[];
extern "C" const char kiln_embedded_ort_js[];
extern "C" const char kiln_embedded_workers_js[];

namespace kiln {
namespace {

// Bundlers find a module's files by this exact form. It is a function because
// an audio worklet has no URL.
std::string Locator(const std::string& file) {
  return absl::StrCat("()=>new URL(", JsonText(absl::StrCat("./", file)),
                      ",import.meta.url),");
}

std::string Locator(std::string_view key, const std::string& file) {
  return absl::StrCat(key, ":", Locator(file));
}

// Whether the model has something that KILN_EXTRAS guards in web/loader.
bool NeedsExtras(const Abi& abi) {
  const auto is_container = [](const Port& port) {
    return port.kind != Port::Kind::kTensor || port.optional;
  };
  const auto is_unusual = [](const AbiTensor& tensor) {
    const DType dtype = tensor.type.dtype;
    // JavaScript has either no array or two for these.
    return dtype == DType::kString || dtype == DType::kBool ||
           dtype == DType::kU8 || dtype == DType::kF16 || IsPacked(dtype) ||
           tensor.state_input || tensor.type.rank;
  };
  const bool splits_symbols =
      EntryPoint(abi, kRunSuffix) != absl::StrCat(abi.name, kRunSuffix);
  return !abi.sites.empty() || !abi.user_operators.empty() || splits_symbols ||
         std::ranges::any_of(abi.inputs, is_container) ||
         std::ranges::any_of(abi.outputs, is_container) ||
         std::ranges::any_of(abi.input_tensors, is_unusual) ||
         std::ranges::any_of(abi.output_tensors, is_unusual);
}

std::string_view LoaderScript(const Abi& abi, bool has_parts) {
  if (NeedsExtras(abi)) return kiln_embedded_loader_js;
  return has_parts ? kiln_embedded_lean_parts_loader_js
                   : kiln_embedded_lean_loader_js;
}

// What each number that onKernel gets stands for.
std::string SitesExport(const Abi& abi) {
  if (abi.sites.empty()) return "";
  const Json sites = JsonArray(abi.sites, [](const KernelSite& site) {
    return JsonArray(site.origins, [](const Origin& origin) {
      return Json({{"node", origin.name}, {"operator", origin.op_type}});
    });
  });
  return absl::StrCat("const KILN_SITES = ", JsonText(sites),
                      ";\nexport { KILN_SITES as sites };\n");
}

// Gives the locators of the files.
std::string AddModules(const Bundle& bundle, bool shared,
                       std::vector<OutputFile>& files) {
  const std::string stem = bundle.abi.name + (shared ? ".threads" : "");
  std::string locators;
  for (const Variant& variant : bundle.variants) {
    const bool is_relaxed = &variant != &bundle.variants.front();
    files.push_back(
        FileOf(stem + (is_relaxed ? ".relaxed.wasm" : ".wasm"),
               shared ? variant.module_for_threads : variant.object));
    locators += Locator(is_relaxed ? "relaxedWasm" : "wasm", files.back().name);
  }
  return locators;
}

// Adds the parts to the description too, and gives their locators.
std::string AddParts(std::vector<WeightsPart> parts, Json& description,
                     std::vector<OutputFile>& files) {
  description["weightsParts"] = JsonArray(parts, [](const WeightsPart& part) {
    return Json({{"bytes", part.bytes}, {"sum", part.sum}});
  });
  std::string locators =
      Locator("weights", parts.front().file.name) + "parts:[";
  for (WeightsPart& part : parts) {
    if (&part != &parts.front()) locators += Locator(part.file.name);
    files.push_back(std::move(part.file));
  }
  return locators + "],";
}

}  // namespace

absl::StatusOr<std::vector<OutputFile>> WasmFiles(const Bundle& bundle,
                                                  const WasmOptions& options) {
  const std::string& name = bundle.abi.name;
  std::vector<OutputFile> files;
  std::string locators = AddModules(bundle, /*shared=*/false, files);
  if (options.for_threads) {
    absl::StrAppend(&locators, "shared:{",
                    AddModules(bundle, /*shared=*/true, files), "},");
  }
  Json description = DescriptionJson(bundle);
  const int64_t limit = options.max_file_bytes.value_or(bundle.weights.size());
  const bool has_parts = bundle.weights.size() > limit;
  if (has_parts) {
    KILN_ASSIGN_OR_RETURN(std::vector<WeightsPart> parts,
                          SplitWeights(name, bundle.weights, limit));
    locators += AddParts(std::move(parts), description, files);
  } else {
    files.push_back(WeightsFile(WeightsPartName(name, 0), bundle.weights));
    locators += Locator("weights", files.back().name);
  }

  constexpr std::string_view kBanner = "// Generated by Kiln.\n";
  files.push_back(FileOf(name + ".workers.mjs",
                         absl::StrCat(kBanner, kiln_embedded_workers_js)));
  locators += Locator("workers", files.back().name);
  files.push_back(
      FileOf(name + ".ort.mjs", absl::StrCat(kBanner, kiln_embedded_ort_js)));
  files.push_back(FileOf(
      name + ".mjs",
      absl::StrCat(kBanner, "const KILN_FILES = {", locators,
                   "};\nconst KILN_DESCRIPTION = ", JsonText(description),
                   ";\n", SitesExport(bundle.abi),
                   LoaderScript(bundle.abi, has_parts))));
  files.push_back(FileOf(name + ".d.ts",
                         absl::StrCat(kBanner, kiln_embedded_loader_api, "\n",
                                      ModelDeclarations(bundle.abi))));
  // This is where TypeScript looks for the types of an .mjs file.
  files.push_back(
      FileOf(name + ".d.mts",
             absl::StrCat(kBanner, "export * from \"./", name, ".js\";\n")));
  return files;
}

}  // namespace kiln
