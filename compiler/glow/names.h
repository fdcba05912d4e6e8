#ifndef KILN_COMPILER_GLOW_NAMES_H_
#define KILN_COMPILER_GLOW_NAMES_H_

#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/types/span.h"
#include "compiler/graph/graph.h"

namespace kiln::glow {

// Any text as Glow spells it in C and in file names.
std::string Legalize(std::string_view text);

// quantize::NodeName, legalised.
std::string NodeName(const Origin& origin);

// Removes an ending like __12.
std::string_view WithoutNumber(std::string_view name);

// Glow's one namespace for tensors, initializers and nodes.
class Namespace {
 public:
  explicit Namespace(absl::Span<const std::string> node_names);

  // The legalised text, with a number at its end if that is taken.
  std::string Take(std::string_view text);

 private:
  absl::flat_hash_set<std::string> node_names_;
  absl::flat_hash_set<std::string> taken_;
  absl::flat_hash_map<std::string, int> last_number_;  // by stem
};

}  // namespace kiln::glow

#endif  // KILN_COMPILER_GLOW_NAMES_H_
