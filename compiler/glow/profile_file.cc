#include "compiler/glow/profile_file.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "compiler/glow/names.h"
#include "compiler/quantize/samples.h"
#include "compiler/support/status.h"

namespace kiln::glow {
namespace {

// It stands where Glow puts the date of its build.
constexpr std::string_view kFormat = "Kiln profile ";
constexpr std::string_view kVersion = "1";

using Fields = std::map<std::string, std::string>;

// The fields before the list, and then those of each item. A line without a key
// continues the value before it.
std::vector<Fields> SplitItems(std::string_view text) {
  std::vector<Fields> items(1);
  std::string key;
  for (std::string_view line : absl::StrSplit(text, '\n')) {
    line = absl::StripAsciiWhitespace(line.substr(0, line.find('#')));
    if (line.starts_with("---") || line == "..." || line == "[]") continue;
    const bool starts_item = absl::ConsumePrefix(&line, "- ");
    if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      if (starts_item) items.emplace_back();
      key = absl::StripAsciiWhitespace(line.substr(0, colon));
      line.remove_prefix(colon + 1);
    }
    absl::StrAppend(&items.back()[key], " ", line);
  }
  return items;
}

std::string_view Unquoted(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  const bool quoted = text.size() >= 2 && text.front() == text.back() &&
                      (text[0] == '\'' || text[0] == '"');
  return quoted ? text.substr(1, text.size() - 2) : text;
}

bool ParseDistribution(Fields& item, quantize::Distribution& distribution) {
  auto& [min, max, histogram] = distribution;
  const std::string& counts = item["Histogram"];
  if (!absl::SimpleAtof(item["Min"], &min) ||
      !absl::SimpleAtof(item["Max"], &max) || !std::isfinite(min) ||
      !std::isfinite(max) || min > max || counts.empty() ||
      std::ranges::count(counts, '[') != std::ranges::count(counts, ']')) {
    return false;
  }
  for (const std::string_view word :
       absl::StrSplit(counts, absl::ByAnyChar("[], "), absl::SkipEmpty())) {
    double& count = histogram.emplace_back();
    if (!absl::SimpleAtod(word, &count) || !std::isfinite(count) || count < 0) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::string ProfileText(const quantize::Profile& profile) {
  std::string text =
      absl::StrCat("---\nGlowToolsVersion: '", kFormat, kVersion,
                   "'\n...\n---\nGraphPreLowerHash: 0x0000000000000000\n"
                   "...\n---\n",
                   profile.empty() ? "[]\n" : "");
  quantize::Profile sorted;
  for (const auto& [name, distribution] : profile) {
    sorted[name + ":0"] = distribution;
  }
  for (const auto& [name, distribution] : sorted) {
    absl::StrAppendFormat(&text,
                          "- NodeOutputName: '%s'\n  Min: %.8e\n  Max: %.8e\n"
                          "  Histogram: [ %s ]\n",
                          name, distribution.min, distribution.max,
                          absl::StrJoin(distribution.histogram, ", ",
                                        [](std::string* counts, double count) {
                                          absl::StrAppendFormat(counts, "%.0f",
                                                                count);
                                        }));
  }
  return text + "...\n";
}

absl::StatusOr<ProfileFile> ReadProfile(const std::string& file) {
  const auto invalid = [&](const auto&... parts) {
    return absl::InvalidArgumentError(absl::StrCat(file, ": ", parts...));
  };
  KILN_ASSIGN_OR_RETURN(const std::string text, quantize::ReadText(file));
  std::vector<Fields> items = SplitItems(text);
  if (!items[0].contains("GlowToolsVersion")) {
    return invalid("this is not a profile: it has no GlowToolsVersion");
  }
  std::string_view version = Unquoted(items[0]["GlowToolsVersion"]);
  const bool is_from_glow = !absl::ConsumePrefix(&version, kFormat);
  if (!is_from_glow && version != kVersion) {
    return invalid("the profile has format ", version,
                   ", and this compiler reads format ", kVersion,
                   "\n  note: run model-profiler again");
  }
  quantize::Profile profile;
  for (size_t i = 1; i < items.size(); ++i) {
    const std::string_view name = Unquoted(items[i]["NodeOutputName"]);
    quantize::Distribution read;
    if (name.empty() || !ParseDistribution(items[i], read)) {
      return invalid("entry ", i,
                     " needs a NodeOutputName, a finite Min that "
                     "is not above its Max, and a Histogram of counts");
    }
    Include(profile, Legalize(name.substr(0, name.rfind(':'))), read);
  }
  return ProfileFile{std::move(profile), is_from_glow};
}

void Include(quantize::Profile& profile, const std::string& name,
             const quantize::Distribution& distribution) {
  quantize::Distribution& known =
      profile.try_emplace(name, distribution).first->second;
  // Equal ranges are one tensor, reshaped or transposed.
  if (known.min == distribution.min && known.max == distribution.max) return;
  known = {std::min(known.min, distribution.min),
           std::max(known.max, distribution.max)};
}

}  // namespace kiln::glow
