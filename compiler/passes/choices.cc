#include "compiler/passes/choices.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/types/span.h"
#include "compiler/analysis/access.h"

namespace kiln::passes {
namespace {

// A symbolic size is "n", whatever the model calls it.
std::string Sizes(absl::Span<const Dim> axes) {
  if (axes.empty()) return "1";
  return absl::StrJoin(Extents(axes), "x", [](std::string* text, Dim size) {
    absl::StrAppend(text, size.is_constant() ? size.ToString() : "n");
  });
}

// The narrowest type that an operand is read from.
std::string_view StoredType(const Expr& operand) {
  DType type = operand.dtype();
  for (const Expr& load : Loads(operand)) {
    if (ByteSize(load.dtype()) < ByteSize(type)) type = load.dtype();
  }
  return Info(type).name;
}

std::string Key(std::string_view decision, const ProductForm& form,
                const Target& target) {
  return absl::StrCat(target.triple.substr(0, target.triple.find('-')), "/",
                      target.cpu, "/", 8 * target.vector_bytes, " ", decision,
                      " ", StoredType(form.left), "*", StoredType(form.right),
                      " batch=", Sizes(form.batch), " rows=", Sizes(form.rows),
                      " depth=", Sizes(form.depth),
                      " columns=", Sizes({form.column}));
}

Choice Describe(std::string_view decision, const Node& node,
                const ProductForm& form, const Target& target) {
  return {.decision = decision,
          .key = Key(decision, form, target),
          .origin = node.origin.get()};
}

template <typename T, typename Namer>
T Ask(const Chooser& chooser, Choice choice, T preferred, std::vector<T> others,
      Namer name) {
  std::erase(others, preferred);
  if (others.empty()) return preferred;
  choice.candidates = {name(preferred)};
  for (const T& other : others) choice.candidates.push_back(name(other));
  const std::string answer = chooser(choice);
  const auto chosen = std::ranges::find(others, answer, name);
  return chosen == others.end() ? preferred : *chosen;
}

}  // namespace

void RevisePanelWidth(const Chooser& chooser, const Node& node,
                      const ProductForm& form, const Target& target,
                      int& width) {
  if (!chooser) return;
  const int lanes = target.Lanes(ByteSize(node.As<Reduce>()->body.dtype()));
  const bool few_rows = Product(Extents(form.rows)).upper() <= 2;
  const int most = few_rows ? 2 * target.tile_vectors : target.tile_vectors + 1;
  std::vector<int> widths;
  for (int vectors = 1; vectors <= most; ++vectors) {
    if (int64_t{vectors - 1} * lanes >= Extent(form.column).upper()) break;
    widths.push_back(vectors * lanes);
  }
  width =
      Ask(chooser, Describe("panel", node, form, target), width,
          std::move(widths), [](int columns) { return absl::StrCat(columns); });
}

void ReviseConvolution(const Chooser& chooser, const Node& node,
                       const ProductForm& form, const Target& target, int& tile,
                       bool& transforms_weights) {
  if (!chooser) return;
  using Method = std::pair<int, bool>;
  std::vector<Method> methods = {{0, false}, {2, true}, {4, true}};
  // A timing does not see what larger weights cost to download.
  if (target.family != Target::Family::kWasm ||
      (tile != 0 && !transforms_weights)) {
    methods.insert(methods.end(), {{2, false}, {4, false}});
  }
  const auto name = [](const Method& method) -> std::string {
    if (method.first == 0) return "direct";
    return absl::StrCat("winograd", method.first,
                        method.second ? "-fresh" : "-stored");
  };
  const Method method =
      Ask(chooser, Describe("convolution", node, form, target),
          Method(tile, transforms_weights), std::move(methods), name);
  tile = method.first;
  transforms_weights = method.second;
}

}  // namespace kiln::passes
