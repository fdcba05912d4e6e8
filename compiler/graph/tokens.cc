#include "compiler/graph/tokens.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "compiler/graph/syntax.h"

namespace kiln::syntax {
namespace {

size_t TokenLength(std::string_view text) {
  if (text.empty()) return 0;
  if (text.starts_with("...")) return 3;
  size_t end = 1;
  if (text[0] == '"') {
    while (end < text.size() && text[end] != '"')
      end += text[end] == '\\' ? 2 : 1;
    return std::min(end + 1, text.size());
  }
  if (!IsWordCharacter(text[0]) && text[0] != '%' && text[0] != '$') return 1;
  const auto continues_number = [&](char c) {
    return c == '.' || (text[end - 1] == 'e' && (c == '-' || c == '+'));
  };
  while (end < text.size() &&
         (IsWordCharacter(text[end]) ||
          (absl::ascii_isdigit(text[0]) && continues_number(text[end])))) {
    ++end;
  }
  return end;
}

}  // namespace

std::string_view Tokens::Take() {
  const std::string_view taken = next_;
  line_ = next_line_;
  while (!rest_.empty() &&
         (absl::ascii_isspace(rest_[0]) || rest_.starts_with("//"))) {
    if (rest_[0] == '\n') ++next_line_;
    rest_.remove_prefix(
        rest_[0] == '/' ? std::min(rest_.find('\n'), rest_.size()) : 1);
  }
  next_ = rest_.substr(0, TokenLength(rest_));
  rest_.remove_prefix(next_.size());
  return taken;
}

bool Tokens::TakeIf(std::string_view token) {
  if (next_ != token) return false;
  Take();
  return true;
}

void Tokens::Expect(std::string_view token) {
  if (!TakeIf(token)) FailExpecting(absl::StrCat("'", token, "'"));
}

int64_t Tokens::TakeInteger() {
  const std::string_view sign = TakeIf("-") ? "-" : "";
  int64_t value = 0;
  if (!absl::SimpleAtoi(absl::StrCat(sign, next_), &value)) {
    FailExpecting("an integer");
  }
  Take();
  return value;
}

std::string Tokens::TakeString() {
  std::string text;
  if (next_.size() < 2 || next_.front() != '"' || next_.back() != '"' ||
      !absl::CUnescape(next_.substr(1, next_.size() - 2), &text)) {
    FailExpecting("a string");
  }
  Take();
  return text;
}

std::string Tokens::TakeName() {
  if (next_.starts_with('"')) return TakeString();
  if (!IsPlainName(next_)) FailExpecting("a name");
  return std::string(Take());
}

void Tokens::TakeList(std::string_view open, std::string_view close,
                      absl::FunctionRef<void()> take_item) {
  Expect(open);
  if (TakeIf(close)) return;
  do {
    take_item();
  } while (TakeIf(","));
  Expect(close);
}

void Tokens::Fail(std::string_view message) {
  status_.Update(
      absl::InvalidArgumentError(absl::StrCat("line ", line_, ": ", message)));
  rest_ = next_ = {};
}

void Tokens::FailExpecting(std::string_view what) {
  line_ = next_line_;
  Fail(absl::StrCat("expected ", what, ", found ",
                    next_.empty() ? "the end" : absl::StrCat("'", next_, "'")));
}

}  // namespace kiln::syntax
