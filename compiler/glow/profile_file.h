#ifndef KILN_COMPILER_GLOW_PROFILE_FILE_H_
#define KILN_COMPILER_GLOW_PROFILE_FILE_H_

// Glow's quantisation profile: three YAML documents.

#include <string>

#include "absl/status/statusor.h"
#include "compiler/quantize/ranges.h"

namespace kiln::glow {

// The profile's names must be legalised.
std::string ProfileText(const quantize::Profile& profile);

struct ProfileFile {
  quantize::Profile profile;  // the results of one node share a range
  bool is_from_glow = false;
};

absl::StatusOr<ProfileFile> ReadProfile(const std::string& file);

// Adds an entry, or widens the one of that name, which loses its histogram.
void Include(quantize::Profile& profile, const std::string& name,
             const quantize::Distribution& distribution);

}  // namespace kiln::glow

#endif  // KILN_COMPILER_GLOW_PROFILE_FILE_H_
