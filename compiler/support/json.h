#ifndef KILN_COMPILER_SUPPORT_JSON_H_
#define KILN_COMPILER_SUPPORT_JSON_H_

// Writing JSON. Each function gives the text of one value.

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace kiln {

// Pure ASCII that is also safe in a script, in a comment of one, and in a page.
// Bytes that are not UTF-8 become U+FFFD.
std::string JsonString(std::string_view text);

std::string JsonNumber(double value);  // null unless it is finite

// Keys are text, and values are JSON.
using JsonMembers = std::vector<std::pair<std::string, std::string>>;
std::string JsonObject(const JsonMembers& members);

template <typename Range, typename ToJson>
std::string JsonArray(const Range& range, const ToJson& to_json) {
  const auto append = [&](std::string* text, const auto& element) {
    text->append(to_json(element));
  };
  return absl::StrCat("[", absl::StrJoin(range, ",", append), "]");
}

}  // namespace kiln

#endif  // KILN_COMPILER_SUPPORT_JSON_H_
