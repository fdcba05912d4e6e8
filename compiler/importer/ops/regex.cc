#include "compiler/importer/ops/regex.h"

#include <unicode/uchar.h>
#include <unicode/uniset.h>
#include <unicode/unistr.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "compiler/support/status.h"
#include "runtime/ops/automaton.h"

namespace kiln::importer {
namespace {

using CodePoints = icu::UnicodeSet;
// States that are entered at the first and left past the last. Forks are
// relative, so a fragment can be copied.
using Fragment = std::vector<kiln_state>;

constexpr int kMostRepeats = 1000;
constexpr int kDeepest = 200;
constexpr size_t kMostStates = 1 << 20;
constexpr int kUnlimited = -1;

// Each pair of characters is a range.
constexpr std::pair<std::string_view, std::string_view> kAsciiClasses[] = {
    {"alnum", "09AZaz"},
    {"alpha", "AZaz"},
    {"ascii", {"\0\x7F", 2}},
    {"blank", "\t\t  "},
    {"cntrl", {"\0\x1F\x7F\x7F", 4}},
    {"digit", "09"},
    {"graph", "!~"},
    {"lower", "az"},
    {"print", " ~"},
    {"punct", "!/:@[`{~"},
    {"space", "\t\r  "},
    {"upper", "AZ"},
    {"word", "09AZaz__"},
    {"xdigit", "09AFaf"},
};

// ICU's closeOver would bring in all of its locales.
void AddOtherCases(CodePoints& set) {
  static const absl::NoDestructor<CodePoints> kCased([] {
    UErrorCode error = U_ZERO_ERROR;
    return CodePoints().applyIntPropertyValue(UCHAR_CASE_SENSITIVE, 1, error);
  }());
  const auto folded = [](UChar32 code) {
    return u_foldCase(code, U_FOLD_CASE_DEFAULT);
  };
  for (const UChar32 code : kCased->codePoints()) {
    if (set.contains(code)) set.add(folded(code));
  }
  for (const UChar32 code : kCased->codePoints()) {
    if (set.contains(folded(code))) set.add(code);
  }
}

CodePoints Ranges(std::string_view pairs) {
  CodePoints set;
  for (size_t k = 0; k < pairs.size(); k += 2) set.add(pairs[k], pairs[k + 1]);
  return set;
}

int32_t Size(const Fragment& fragment) {
  return static_cast<int32_t>(fragment.size());
}

void Append(Fragment& to, const Fragment& more) {
  to.insert(to.end(), more.begin(), more.end());
}

kiln_state Fork(int32_t a, int32_t b) { return {KILN_STATE_FORK, a, b}; }
Fragment Assertion(int32_t any_of) { return {{KILN_STATE_ASSERT, any_of, 0}}; }

struct Counts {
  int least;
  int most;
};

Fragment Repeat(const Fragment& body, Counts counts) {
  Fragment result;
  for (int k = 0; k < counts.least; ++k) Append(result, body);
  if (counts.most == kUnlimited) {
    if (counts.least == 0) {
      result.push_back(Fork(1, Size(body) + 2));
      Append(result, body);
    }
    result.push_back(Fork(-Size(body), 1));
  }
  for (int left = counts.most - counts.least; left > 0; --left) {
    result.push_back(Fork(1, left * (Size(body) + 1)));
    Append(result, body);
  }
  return result;
}

class Parser {
 public:
  explicit Parser(std::string_view pattern)
      : pattern_(pattern), rest_(pattern) {}

  absl::StatusOr<Automaton> Parse() {
    KILN_ASSIGN_OR_RETURN(Fragment all, Alternatives(0));
    if (!rest_.empty()) return Error("a ) has no (");
    all.push_back({KILN_STATE_ACCEPT, 0, 0});
    std::vector<int64_t> fields;
    for (const kiln_state& state : all) {
      fields.insert(fields.end(), {state.kind, state.a, state.b});
    }
    return Automaton{
        Tensor::FromInts(DType::kI32, {Size(all), 3}, fields),
        Tensor::FromInts(DType::kI32, {std::ssize(ranges_) / 2, 2}, ranges_)};
  }

 private:
  struct Flags {
    bool ignore_case = false;
    bool multiline = false;
    bool dot_takes_newline = false;
  };

  absl::Status Error(std::string_view what) const {
    return absl::InvalidArgumentError(absl::StrCat(
        "in the pattern \"", absl::Utf8SafeCEscape(pattern_), "\", at byte ",
        pattern_.size() - rest_.size(), ": ", what));
  }

  bool Take(std::string_view text) { return absl::ConsumePrefix(&rest_, text); }

  // The text before `end`, which is taken too.
  std::optional<std::string_view> TakeUntil(std::string_view end) {
    const size_t length = rest_.find(end);
    if (length == std::string_view::npos) return std::nullopt;
    const std::string_view text = rest_.substr(0, length);
    rest_.remove_prefix(length + end.size());
    return text;
  }

  absl::StatusOr<Fragment> Alternatives(int depth) {
    if (depth > kDeepest) return Error("groups are nested too deeply");
    Fragment result;
    std::vector<int32_t> exits;
    while (true) {
      KILN_ASSIGN_OR_RETURN(const Fragment branch, Sequence(depth));
      const bool more = Take("|");
      if (more) result.push_back(Fork(1, Size(branch) + 2));
      Append(result, branch);
      if (result.size() > kMostStates) return Error("it is too large");
      if (!more) break;
      exits.push_back(Size(result));
      result.emplace_back();
    }
    for (const int32_t at : exits) {
      result[at] = Fork(Size(result) - at, Size(result) - at);
    }
    return result;
  }

  absl::StatusOr<Fragment> Sequence(int depth) {
    Fragment result;
    while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
      if (TakeCounts()) return Error("there is nothing to repeat");
      Fragment atom;
      if (Take("\\Q")) {
        // A repetition applies to the last character alone.
        while (!rest_.empty() && !Take("\\E")) {
          Append(result, atom);
          KILN_ASSIGN_OR_RETURN(const UChar32 code, Character());
          atom = Taking(Folded({code, code}));
        }
      } else {
        KILN_ASSIGN_OR_RETURN(atom, Atom(depth));
      }
      if (const std::optional<Counts> counts = TakeCounts()) {
        const int copies = std::max(counts->least, counts->most);
        if (copies > kMostRepeats ||
            (counts->most != kUnlimited && counts->most < counts->least)) {
          return Error("a repetition's counts are out of range");
        }
        if (atom.size() * copies > kMostStates) return Error("it is too large");
        Take("?");  // Greed does not change what can match.
        atom = Repeat(atom, *counts);
      }
      Append(result, atom);
      if (result.size() > kMostStates) return Error("it is too large");
    }
    return result;
  }

  std::optional<Counts> TakeCounts() {
    if (Take("*")) return Counts{0, kUnlimited};
    if (Take("+")) return Counts{1, kUnlimited};
    if (Take("?")) return Counts{0, 1};
    const std::string_view start = rest_;
    const auto number = [&] {
      int value = kUnlimited;
      for (; !rest_.empty() && absl::ascii_isdigit(rest_[0]);
           rest_.remove_prefix(1)) {
        value = std::clamp(value, 0, kMostRepeats) * 10 + (rest_[0] - '0');
      }
      return value;
    };
    if (Take("{")) {
      const int least = number();
      const int most = Take(",") ? number() : least;
      if (least != kUnlimited && Take("}")) return Counts{least, most};
    }
    rest_ = start;  // Any other brace stands for itself.
    return std::nullopt;
  }

  absl::StatusOr<Fragment> Atom(int depth) {
    if (Take("(")) return Group(depth);
    if (Take("[")) return Class();
    if (Take(".")) {
      return Taking(
          Ranges(flags_.dot_takes_newline ? "" : "\n\n").complement());
    }
    if (Take("^")) {
      return Assertion(KILN_AT_TEXT_START |
                       (flags_.multiline ? KILN_AFTER_NEWLINE : 0));
    }
    if (Take("$")) {
      return Assertion(KILN_AT_TEXT_END |
                       (flags_.multiline ? KILN_BEFORE_NEWLINE : 0));
    }
    if (Take("\\A")) return Assertion(KILN_AT_TEXT_START);
    if (Take("\\z")) return Assertion(KILN_AT_TEXT_END);
    if (Take("\\b")) return Assertion(KILN_AT_WORD_EDGE);
    if (Take("\\B")) return Assertion(KILN_OFF_WORD_EDGE);
    KILN_ASSIGN_OR_RETURN(const auto named, EscapedClass());
    if (named) return Taking(*named);
    KILN_ASSIGN_OR_RETURN(const UChar32 code, Literal());
    return Taking(Folded({code, code}));
  }

  absl::StatusOr<Fragment> Group(int depth) {
    const Flags outer = flags_;
    if (Take("?P<") || Take("?<")) {
      const std::optional<std::string_view> name = TakeUntil(">");
      if (!name || name->empty() || (*name)[0] == '=' || (*name)[0] == '!') {
        return Error("expected a group's name; RE2 cannot look behind");
      }
    } else if (Take("?")) {
      for (bool on = true; !Take(":");) {
        if (Take(")")) return Fragment();
        if (on && Take("-")) {
          on = false;
        } else if (Take("i")) {
          flags_.ignore_case = on;
        } else if (Take("m")) {
          flags_.multiline = on;
        } else if (Take("s")) {
          flags_.dot_takes_newline = on;
        } else if (!Take("U")) {
          return Error("RE2 has no such flag or kind of group");
        }
      }
    }
    KILN_ASSIGN_OR_RETURN(Fragment body, Alternatives(depth + 1));
    if (!Take(")")) return Error("a ( has no )");
    flags_ = outer;
    return body;
  }

  absl::StatusOr<Fragment> Class() {
    const bool negated = Take("^");
    CodePoints set;
    do {
      if (rest_.empty()) return Error("a [ has no ]");
      KILN_ASSIGN_OR_RETURN(const CodePoints member, ClassMember());
      set.addAll(member);
    } while (!Take("]"));
    return Taking(negated ? set.complement() : set);
  }

  absl::StatusOr<CodePoints> ClassMember() {
    if (rest_.starts_with("[:") &&
        rest_.find(":]", 2) != std::string_view::npos) {
      Take("[:");
      std::string_view name = TakeUntil(":]").value_or("");
      const bool negated = absl::ConsumePrefix(&name, "^");
      for (const auto& [known, pairs] : kAsciiClasses) {
        if (known == name) return Folded(Ranges(pairs), negated);
      }
      return Error("there is no such class");
    }
    KILN_ASSIGN_OR_RETURN(const auto named, EscapedClass());
    if (named) return *named;
    KILN_ASSIGN_OR_RETURN(const UChar32 first, Literal());
    if (rest_.starts_with("-]") || !Take("-")) return Folded({first, first});
    KILN_ASSIGN_OR_RETURN(const UChar32 last, Literal());
    if (last < first) return Error("a range runs backwards");
    return Folded({first, last});
  }

  // \d, \s, \w, \p and their complements.
  absl::StatusOr<std::optional<CodePoints>> EscapedClass() {
    if (rest_.size() < 2 || rest_[0] != '\\') return std::nullopt;
    const char letter = absl::ascii_tolower(rest_[1]);
    bool negated = letter != rest_[1];
    if (std::string_view("dswp").find(letter) == std::string_view::npos) {
      return std::nullopt;
    }
    rest_.remove_prefix(2);
    if (letter == 'd') return Folded(Ranges("09"), negated);
    if (letter == 's') return Folded(Ranges("\t\n\f\r  "), negated);
    if (letter == 'w') return Folded(Ranges("09AZaz__"), negated);

    std::string_view name = rest_.substr(0, 1);
    rest_.remove_prefix(name.size());
    if (name == "{") name = TakeUntil("}").value_or("");
    negated = negated != absl::ConsumePrefix(&name, "^");
    if (name == "Any") return Folded(CodePoints().complement(), negated);
    for (const char16_t* property : {u"General_Category", u"Script"}) {
      CodePoints set;
      UErrorCode error = U_ZERO_ERROR;
      set.applyPropertyAlias(property, icu::UnicodeString::fromUTF8(name),
                             error);
      if (!name.empty() && error == U_ZERO_ERROR) return Folded(set, negated);
    }
    return Error("there is no such Unicode category or script");
  }

  absl::StatusOr<UChar32> Character() {
    if (rest_.empty()) return Error("it ends too soon");
    int32_t length = 0;
    UChar32 code = 0;
    U8_NEXT(rest_.data(), length, std::min<int64_t>(std::ssize(rest_), 4),
            code);
    if (code < 0) return Error("it is not UTF-8");
    rest_.remove_prefix(length);
    return code;
  }

  absl::StatusOr<UChar32> Literal() {
    if (!Take("\\")) return Character();
    KILN_ASSIGN_OR_RETURN(UChar32 code, Character());
    const auto octal_follows = [&] {
      return !rest_.empty() && rest_[0] >= '0' && rest_[0] <= '7';
    };
    if (code == '0' || (code > '0' && code <= '7' && octal_follows())) {
      code -= '0';
      for (int k = 0; k < 2 && octal_follows(); ++k, rest_.remove_prefix(1)) {
        code = code * 8 + (rest_[0] - '0');
      }
      return code;
    }
    if (code == 'x') {
      std::string_view digits = rest_.substr(0, 2);
      if (Take("{")) {
        digits = TakeUntil("}").value_or("");
      } else {
        rest_.remove_prefix(digits.size());
      }
      if (std::ranges::all_of(digits, absl::ascii_isxdigit) &&
          absl::SimpleHexAtoi(digits, &code) && code <= CodePoints::MAX_VALUE) {
        return code;
      }
    } else if (code < 0x80) {
      const char c = static_cast<char>(code);
      const size_t control = std::string_view("atnvfr").find(c);
      if (control != std::string_view::npos) return "\a\t\n\v\f\r"[control];
      if (!absl::ascii_isalnum(c)) return code;
    }
    return Error("this escape is not supported");
  }

  CodePoints Folded(CodePoints set, bool negated = false) const {
    if (flags_.ignore_case) AddOtherCases(set);
    return negated ? set.complement() : set;
  }

  Fragment Taking(const CodePoints& set) {
    const auto first = static_cast<int32_t>(ranges_.size() / 2);
    for (int32_t k = 0; k < set.getRangeCount(); ++k) {
      ranges_.insert(ranges_.end(), {set.getRangeStart(k), set.getRangeEnd(k)});
    }
    return {{KILN_STATE_TAKE, first, set.getRangeCount()}};
  }

  std::string_view pattern_;
  std::string_view rest_;
  Flags flags_;
  std::vector<int64_t> ranges_;
};

}  // namespace

absl::StatusOr<Automaton> CompileRegex(std::string_view pattern) {
  return Parser(pattern).Parse();
}

}  // namespace kiln::importer
