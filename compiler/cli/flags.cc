#include "compiler/cli/flags.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "compiler/support/suggest.h"

namespace kiln {
namespace {

absl::Status UnknownFlag(std::string_view name, absl::Span<const Flag> flags) {
  std::vector<std::string> names;
  for (const Flag& flag : flags) names.emplace_back(flag.name);
  return absl::FailedPreconditionError(
      absl::StrCat("unknown option ", name, DidYouMean(name, names)));
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ParseFlags(
    absl::Span<const Flag> flags, absl::Span<const std::string> arguments) {
  std::vector<std::string> positional;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string_view argument = arguments[i];
    if (argument == "--") {
      const auto rest = arguments.subspan(i + 1);
      positional.insert(positional.end(), rest.begin(), rest.end());
      break;
    }
    if (argument.size() < 2 || argument[0] != '-') {
      positional.emplace_back(argument);
      continue;
    }
    const std::string_view name = argument.substr(0, argument.find('='));
    const Flag* flag = std::ranges::find_if(flags, [&](const Flag& candidate) {
      return candidate.name == name || candidate.alias == name;
    });
    if (flag == flags.end()) return UnknownFlag(name, flags);

    std::string_view value;
    if (name != argument) {
      if (flag->value.empty()) {
        return absl::FailedPreconditionError(
            absl::StrCat(name, " takes no value"));
      }
      value = argument.substr(name.size() + 1);
    } else if (!flag->value.empty() && i + 1 < arguments.size() &&
               !arguments[i + 1].starts_with("--")) {
      value = arguments[++i];
    }
    if (!flag->value.empty() && value.empty()) {
      return absl::FailedPreconditionError(
          absl::StrCat(name, " needs a value: ", name, " ", flag->value));
    }
    if (const absl::Status status = flag->set(value); !status.ok()) {
      return absl::FailedPreconditionError(
          absl::StrCat(name, " ", value, ": ", status.message()));
    }
  }
  return positional;
}

std::string FlagHelp(absl::Span<const Flag> flags) {
  std::string text;
  for (const Flag& flag : flags) {
    const std::string usage = absl::StrCat(
        flag.alias, flag.alias.empty() ? "" : ", ", flag.name, " ", flag.value);
    absl::StrAppendFormat(&text, "  %-25s %s\n", usage, flag.help);
  }
  return text;
}

}  // namespace kiln
