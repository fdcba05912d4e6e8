#include "compiler/cli/tuning_file.h"

#include <fstream>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "compiler/bundle/output_folder.h"

namespace kiln {
namespace {

// Raise the version when a key or a candidate changes its meaning.
constexpr std::string_view kFirstLine = "kiln tuning 1";

}  // namespace

absl::StatusOr<Tuning> ReadTuning(const std::filesystem::path& file) {
  const auto fault = [&](const auto&... pieces) {
    return absl::InvalidArgumentError(absl::StrCat(file.string(), pieces...));
  };
  std::ifstream stream(file);
  if (std::error_code error; !stream || is_directory(file, error)) {
    return fault(": cannot read this tuning file\n  note: --tune writes one");
  }
  std::string line;
  std::getline(stream, line);
  if (absl::StripAsciiWhitespace(line) != kFirstLine) {
    return fault(
        ": not a tuning file of this version of Kiln\n  note: one starts with "
        "\"",
        kFirstLine, "\"; --tune writes a new file");
  }
  Tuning tuning;
  for (int number = 2; std::getline(stream, line); ++number) {
    const std::string_view text = absl::StripAsciiWhitespace(line);
    if (text.empty()) continue;
    const std::vector<std::string> parts = absl::StrSplit(text, ": ");
    if (parts.size() != 2) return fault(":", number, ": expected KEY: CHOICE");
    if (!tuning.emplace(parts[0], parts[1]).second) {
      return fault(":", number, ": an earlier line has the same key");
    }
  }
  return tuning;
}

absl::Status WriteTuning(const std::filesystem::path& file,
                         const Tuning& tuning) {
  std::string text = absl::StrCat(kFirstLine, "\n");
  for (const auto& [key, choice] : tuning) {
    absl::StrAppend(&text, key, ": ", choice, "\n");
  }
  return WriteFile(file, std::move(text));
}

Chooser ChooserOf(Tuning tuning) {
  return [tuning = std::move(tuning)](const Choice& choice) {
    const auto found = tuning.find(choice.key);
    return found == tuning.end() ? choice.candidates.front() : found->second;
  };
}

}  // namespace kiln
