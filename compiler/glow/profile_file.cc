#include "compiler/glow/profile_file.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "compiler/glow/names.h"
#include "compiler/support/about.h"
#include "compiler/support/status.h"
#include "compiler/support/text_file.h"
#include "yaml-cpp/emitter.h"
#include "yaml-cpp/emittermanip.h"
#include "yaml-cpp/eventhandler.h"
#include "yaml-cpp/exceptions.h"
#include "yaml-cpp/parser.h"

namespace kiln::glow {
namespace {

// It stands where Glow puts the date of its build.
constexpr std::string_view kFormat = "Kiln profile ";
constexpr std::string_view kVersion = "1";

constexpr char kVersionKey[] = "GlowToolsVersion";
constexpr char kHashKey[] = "GraphPreLowerHash";
constexpr int kDocuments = 3;

// A YAML map whose values are scalars or lists of them.
using Fields = std::map<std::string, std::vector<std::string>>;

// Keeps each map that the parser meets. YAML::LoadAll, which would build a tree
// instead, never returns from a document that starts with a comma.
class MapCollector : public YAML::EventHandler {
 public:
  std::vector<Fields> maps;

 private:
  using Mark = YAML::Mark;
  using Anchor = YAML::anchor_t;
  using Style = YAML::EmitterStyle::value;

  void OnMapStart(const Mark&, const std::string&, Anchor, Style) override {
    maps.emplace_back();
    in_map_ = true;
    in_list_ = false;
    values_ = nullptr;
  }
  void OnMapEnd() override { in_map_ = false; }
  void OnSequenceStart(const Mark&, const std::string&, Anchor,
                       Style) override {
    in_list_ = true;
  }
  void OnSequenceEnd() override {
    in_list_ = false;
    values_ = nullptr;
  }
  void OnScalar(const Mark&, const std::string&, Anchor,
                const std::string& text) override {
    Add(text);
  }
  void OnNull(const Mark&, Anchor) override { Add(""); }
  void OnAlias(const Mark&, Anchor) override { Add(""); }
  void OnDocumentStart(const Mark&) override {}
  void OnDocumentEnd() override {}

  void Add(const std::string& text) {
    if (!in_map_) return;
    if (values_ == nullptr) {
      values_ = &maps.back()[text];
      return;
    }
    values_->push_back(text);
    if (!in_list_) values_ = nullptr;
  }

  bool in_map_ = false;
  bool in_list_ = false;
  std::vector<std::string>* values_ = nullptr;  // null when a key comes next
};

absl::StatusOr<std::vector<Fields>> ParseMaps(const std::string& text) {
  std::istringstream stream(text);
  MapCollector collector;
  try {
    YAML::Parser parser(stream);
    for (int count = 1; parser.HandleNextDocument(collector); ++count) {
      if (count <= kDocuments) continue;
      return absl::InvalidArgumentError(
          "this is not a profile, which is three YAML documents");
    }
  } catch (const YAML::Exception& error) {
    return absl::InvalidArgumentError(absl::StrCat(
        "line ", error.mark.line + 1, ": invalid YAML: ", error.msg));
  }
  return std::move(collector.maps);
}

// Empty unless the key has one value.
std::string_view ScalarOf(const Fields& fields, const std::string& key) {
  const auto field = fields.find(key);
  if (field == fields.end() || field->second.size() != 1) return {};
  return field->second[0];
}

bool ParseDistribution(const Fields& item,
                       quantize::Distribution& distribution) {
  auto& [min, max, histogram, peaks] = distribution;
  if (!absl::SimpleAtof(ScalarOf(item, "Min"), &min) ||
      !absl::SimpleAtof(ScalarOf(item, "Max"), &max) || !std::isfinite(min) ||
      !std::isfinite(max) || min > max || !item.contains("Histogram")) {
    return false;
  }
  for (const std::string& word : item.at("Histogram")) {
    double& count = histogram.emplace_back();
    if (!absl::SimpleAtod(word, &count) || !std::isfinite(count) || count < 0) {
      return false;
    }
  }
  return true;
}

}  // namespace

bool IsOwnProfile(std::string_view contents) {
  return absl::StrContains(contents, kVersionKey) &&
         absl::StrContains(contents, kFormat);
}

std::string ProfileText(const quantize::Profile& profile,
                        uint64_t weights_hash) {
  YAML::Emitter yaml;
  yaml << YAML::BeginDoc << YAML::BeginMap << kVersionKey << YAML::SingleQuoted
       << absl::StrCat(kFormat, kVersion) << YAML::EndMap << YAML::EndDoc;
  yaml << YAML::BeginDoc << YAML::BeginMap << kHashKey
       << absl::StrFormat("0x%016X", weights_hash) << YAML::EndMap
       << YAML::EndDoc;
  quantize::Profile sorted;
  for (const auto& [name, distribution] : profile) {
    sorted[name + ":0"] = distribution;
  }
  yaml << YAML::BeginDoc << YAML::BeginSeq;
  for (const auto& [name, distribution] : sorted) {
    yaml << YAML::BeginMap << "NodeOutputName" << YAML::SingleQuoted << name;
    yaml << "Min" << absl::StrFormat("%.8e", distribution.min);
    yaml << "Max" << absl::StrFormat("%.8e", distribution.max);
    yaml << "Histogram" << YAML::Flow << YAML::BeginSeq;
    for (const double count : distribution.histogram) {
      yaml << std::llround(count);
    }
    yaml << YAML::EndSeq << YAML::EndMap;
  }
  yaml << YAML::EndSeq << YAML::EndDoc;
  return yaml.c_str();
}

absl::StatusOr<ProfileFile> ReadProfile(const std::string& file) {
  const auto invalid = [&](const auto&... parts) {
    return absl::InvalidArgumentError(absl::StrCat(file, ": ", parts...));
  };
  KILN_ASSIGN_OR_RETURN(const std::string text, ReadText(file));
  const absl::StatusOr<std::vector<Fields>> maps = ParseMaps(text);
  KILN_RETURN_IF_ERROR(About(file, maps.status()));
  if (maps->empty() || !maps->front().contains(kVersionKey)) {
    return invalid("this is not a profile: it has no GlowToolsVersion");
  }
  std::string_view version = ScalarOf(maps->front(), kVersionKey);
  const bool is_from_glow = !absl::ConsumePrefix(&version, kFormat);
  if (!is_from_glow && version != kVersion) {
    return invalid("the profile has format ", version,
                   ", and this compiler reads format ", kVersion,
                   "\n  note: run model-profiler again");
  }
  ProfileFile result{.is_from_glow = is_from_glow};
  int number = 0;
  for (const Fields& item : *maps) {
    // Glow's is a hash of its own graph, which nothing else can make again.
    if (item.contains(kHashKey) && !is_from_glow &&
        !absl::SimpleHexAtoi(ScalarOf(item, kHashKey), &result.weights_hash)) {
      return invalid("its ", kHashKey, " is not a hexadecimal number");
    }
    if (&item == maps->data() || item.contains(kHashKey)) continue;
    ++number;
    const std::string_view name = ScalarOf(item, "NodeOutputName");
    quantize::Distribution read;
    if (name.empty() || !ParseDistribution(item, read)) {
      return invalid("entry ", number,
                     " needs a NodeOutputName, a finite Min that "
                     "is not above its Max, and a Histogram of counts");
    }
    Include(result.profile, Legalize(name.substr(0, name.rfind(':'))), read);
  }
  return result;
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
