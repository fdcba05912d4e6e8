#include "compiler/support/json.h"

#include <bit>
#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace kiln {
namespace {

constexpr uint32_t kReplacement = 0xfffd;

uint32_t ConsumeCodePoint(std::string_view& text) {
  const auto lead = static_cast<uint8_t>(text.front());
  text.remove_prefix(1);
  const int length = std::countl_one(lead);
  if (length == 0) return lead;
  if (length == 1 || length > 4) return kReplacement;
  uint32_t code = lead & 0x7f >> length;
  for (int i = 1; i < length; ++i) {
    if (text.empty() || (text.front() & 0xc0) != 0x80) return kReplacement;
    code = code << 6 | (text.front() & 0x3f);
    text.remove_prefix(1);
  }
  return code > 0x10ffff ? kReplacement : code;
}

}  // namespace

std::string JsonString(std::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const uint32_t code = ConsumeCodePoint(text);
    const bool ends_comment = code == '/' && json.back() == '*';
    if (code == '"' || code == '\\') {
      json += {'\\', static_cast<char>(code)};
    } else if (code > 0xffff) {
      absl::StrAppendFormat(&json, "\\u%04x\\u%04x", 0xd7c0 + (code >> 10),
                            0xdc00 + (code & 0x3ff));
    } else if (code < ' ' || code > '~' || code == '<' || ends_comment) {
      absl::StrAppendFormat(&json, "\\u%04x", code);
    } else {
      json += static_cast<char>(code);
    }
  }
  return json + '"';
}

std::string JsonNumber(double value) {
  return std::isfinite(value) ? absl::StrFormat("%.15g", value) : "null";
}

std::string JsonObject(const JsonMembers& members) {
  std::string json = "{";
  for (const auto& [key, value] : members) {
    absl::StrAppend(&json, json.size() > 1 ? "," : "", JsonString(key), ":",
                    value);
  }
  return json + "}";
}

}  // namespace kiln
