#include "compiler/support/suggest.h"

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace kiln {
namespace {

// Longer names are not typed by hand, and comparing takes quadratic time.
constexpr size_t kLongestName = 200;

// Insertions, deletions, replacements and swaps of neighbours.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> previous(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    std::swap(older, previous);
    std::swap(previous, row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1,
                         previous[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string DidYouMean(std::string_view misspelt,
                       absl::Span<const std::string> candidates) {
  if (misspelt.size() > kLongestName) return "";
  const std::string typed = absl::AsciiStrToLower(misspelt);
  const size_t tolerance = std::max<size_t>(1, typed.size() / 3);
  const std::string* best = nullptr;
  size_t best_distance = tolerance + 1;
  for (const std::string& candidate : candidates) {
    if (candidate.size() > kLongestName) continue;
    const std::string name = absl::AsciiStrToLower(candidate);
    size_t distance = EditDistance(typed, name);
    if (typed.size() > 3 && name.starts_with(typed)) {
      distance = std::min(distance, tolerance);
    }
    if (distance < best_distance) {
      best = &candidate;
      best_distance = distance;
    }
  }
  if (best == nullptr) return "";
  return absl::StrCat("\n  note: did you mean \"", *best, "\"?");
}

}  // namespace kiln
