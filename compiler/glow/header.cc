#include "compiler/glow/header.h"

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "compiler/bundle/c_names.h"
#include "compiler/glow/instrumentation.h"

namespace kiln::glow {
namespace {

// The shared part serves both APIs, so that their headers can meet in one file.
// It has no typedefs, which C programs written for Glow declare themselves.
constexpr std::string_view kTemplate =
    R"(/* $0: a model compiled by Kiln, with Glow's bundle interface. */
#ifndef _GLOW_BUNDLE_$1_H
#define _GLOW_BUNDLE_$1_H

#include <stdint.h>

#ifndef _GLOW_BUNDLE_COMMON_DEFS
#define _GLOW_BUNDLE_COMMON_DEFS

#define GLOW_SUCCESS 0

struct SymbolTableEntry {
  const char *name;
  uint64_t offset; /* in bytes */
  uint64_t size;   /* in elements */
  char kind;       /* 1: in the mutable area */
};

struct BundleConfig {
  uint64_t constantWeightVarsMemSize;
  uint64_t mutableWeightVarsMemSize;
  uint64_t activationsMemSize;
  uint64_t alignment;
  uint64_t numSymbols;
  const struct SymbolTableEntry *symbolTable;
};

#endif

#ifdef __cplusplus
extern "C" {
#endif

$2$5
/* Align each area to $4 bytes, and load $0.weights.bin into the first. */
int $3(uint8_t *constantWeight, uint8_t *mutableWeight, uint8_t *activations);

#ifdef __cplusplus
}
#endif

#endif
)";

// Outside the shared part, which a header of the dynamic API may have taken.
constexpr std::string_view kStaticMacros = R"(#ifndef GLOW_MEM_ALIGN
#ifdef _MSC_VER
#define GLOW_MEM_ALIGN(size) __declspec(align(size))
#else
#define GLOW_MEM_ALIGN(size) __attribute__((aligned(size)))
#endif
#define GLOW_GET_ADDR(base, offset) (((uint8_t *)(base)) + (offset))
#endif

)";

std::string HookDeclarations() {
  std::string text = absl::StrCat("\n/* Define these. ", kInstrumentationFile,
                                  " describes each id and its operands. */\n");
  for (const std::string_view hook : {kHookBefore, kHookAfter}) {
    absl::StrAppend(&text, "void ", hook,
                    "(int id, int kind, int opInp, int opOut, "
                    "uint8_t **opAddr, int *opSize);\n");
  }
  return text;
}

std::string StaticApi(const Layout& layout, std::string_view prefix) {
  std::string text(kStaticMacros);
  absl::flat_hash_set<std::string> defined;
  const auto define = [&](std::string name, int64_t value) {
    while (!defined.insert(name).second) name += "__1";
    absl::StrAppend(&text, "#define ", prefix, "_", name, " ", value, "\n");
  };
  define("CONSTANT_MEM_SIZE", layout.constant_bytes);
  define("MUTABLE_MEM_SIZE", layout.mutable_bytes);
  define("ACTIVATIONS_MEM_SIZE", layout.activation_bytes);
  define("MEM_ALIGN", kAlignment);
  absl::flat_hash_set<std::string> names;
  for (const Placeholder& tensor : layout.placeholders)
    names.insert(tensor.name);
  text += "\n/* Offsets in the mutable area. */\n";
  for (const Placeholder& tensor : layout.placeholders) {
    absl::StrAppend(&text, "/* ", CommentText(tensor.description), " */\n");
    define(tensor.name, tensor.offset);
    // Whether Glow saw a clash depends on its own nodes: serve either spelling.
    if (names.insert(tensor.plain_name).second) {
      define(tensor.plain_name, tensor.offset);
    }
  }
  return text;
}

std::string DynamicApi(const Layout& layout, std::string_view network) {
  std::string text;
  for (const Placeholder& tensor : layout.placeholders) {
    absl::StrAppend(&text, "/* ", tensor.name, " is ",
                    CommentText(tensor.description), " */\n");
  }
  return absl::StrCat(text, "extern struct BundleConfig ", network,
                      "_config;\n");
}

}  // namespace

std::string Header(const Layout& layout, const Flags& flags) {
  const std::string upper = absl::AsciiStrToUpper(flags.network_name);
  return absl::Substitute(
      kTemplate, flags.network_name, upper,
      flags.dynamic_api ? DynamicApi(layout, flags.network_name)
                        : StaticApi(layout, upper),
      flags.entry_name, kAlignment, flags.instrument ? HookDeclarations() : "");
}

}  // namespace kiln::glow
