#include "compiler/glow/names.h"

#include <functional>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "compiler/quantize/layers.h"

namespace kiln::glow {
namespace {

constexpr size_t kMaxLength = 500;

}  // namespace

std::string_view WithoutNumber(std::string_view name) {
  const std::string_view head =
      name.substr(0, name.find_last_not_of("0123456789") + 1);
  if (head == name || !head.ends_with("__")) return name;
  return head.substr(0, head.size() - 2);
}

std::string Legalize(std::string_view text) {
  std::string name(text);
  for (char& c : name) {
    if (!absl::ascii_isalnum(c)) c = '_';
  }
  if (name.empty() || absl::ascii_isdigit(name[0])) name.insert(0, "A");
  if (name.size() <= kMaxLength) return name;
  const std::string ending =
      absl::StrCat("_trunc_", std::hash<std::string>()(name));
  return name.substr(0, kMaxLength - ending.size()) + ending;
}

std::string NodeName(const Origin& origin) {
  return Legalize(quantize::NodeName(origin));
}

Namespace::Namespace(absl::Span<const std::string> node_names)
    : node_names_(node_names.begin(), node_names.end()) {}

std::string Namespace::Take(std::string_view text) {
  std::string name = Legalize(text);
  if (taken_.insert(name).second) return name;
  const std::string stem(node_names_.contains(name) ? name
                                                    : WithoutNumber(name));
  int& number = last_number_[stem];
  while (!taken_.insert(name).second) name = absl::StrCat(stem, "__", ++number);
  return name;
}

}  // namespace kiln::glow
