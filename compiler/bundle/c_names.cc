#include "compiler/bundle/c_names.h"

#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace kiln {
namespace {

// Keywords of C and C++, names that a header uses, and common macros.
constexpr std::string_view kReserved =
    " alignas alignof and and_eq asm assert auto bitand bitor bool break case"
    " catch char char16_t char32_t char8_t class co_await co_return co_yield"
    " compl complex concept const const_cast consteval constexpr constinit"
    " continue decltype default delete do double dynamic_cast else enum errno"
    " explicit export extern false float for friend goto i386 if imaginary"
    " inline int linux long mutable namespace new noexcept noreturn not not_eq"
    " nullptr offsetof operator or or_eq private protected public register"
    " reinterpret_cast requires restrict return short signed sizeof static"
    " static_assert static_cast stderr stdin stdout struct switch template this"
    " thread_local throw true try typedef typeid typename typeof typeof_unqual"
    " union unix unsigned using virtual void volatile wchar_t while xor xor_eq"
    " size_t int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t"
    " kiln_string BUFSIZ EOF I INFINITY NAN NULL ";

// What <stdint.h>, <limits.h> and our own header define.
bool LooksLikeMacro(std::string_view name) {
  return absl::StartsWith(name, "KILN_") ||
         (absl::AsciiStrToUpper(name) == name &&
          (absl::EndsWith(name, "_MAX") || absl::EndsWith(name, "_MIN")));
}

}  // namespace

std::string CIdentifier(std::string_view text) {
  std::string name(text);
  for (char& c : name) {
    if (!absl::ascii_isalnum(c)) c = '_';
  }
  // Compilers keep to themselves what starts with __, or _ and a capital.
  const bool bad_start =
      name.empty() || absl::ascii_isdigit(name[0]) ||
      (name[0] == '_' && (name[1] == '_' || absl::ascii_isupper(name[1])));
  if (bad_start)
    return absl::StrCat("n", name.starts_with('_') ? "" : "_", name);
  if (absl::StrContains(kReserved, absl::StrCat(" ", name, " ")) ||
      LooksLikeMacro(name)) {
    name += '_';
  }
  return name;
}

std::string CommentText(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const char last = result.empty() ? ' ' : result.back();
    // The last case starts a trigraph.
    if ((last == '*' && c == '/') || (last == '/' && c == '*') ||
        (last == '?' && c == '?')) {
      result += ' ';
    }
    if (absl::ascii_isprint(c) && c != '\\') {
      result += c;
    } else {
      absl::StrAppendFormat(&result, "\\x%02x", static_cast<unsigned char>(c));
    }
  }
  return result;
}

}  // namespace kiln
