#ifndef KILN_COMPILER_GLOW_PROFILE_FILE_H_
#define KILN_COMPILER_GLOW_PROFILE_FILE_H_

// Glow's quantisation profile: three YAML documents.

#include <string>

#include "absl/status/statusor.h"
#include "compiler/quantize/ranges.h"

namespace kiln::glow {

// The profile's names must be legalised.
std::string ProfileText(const quantize::Profile& profile);

// Also one that Glow wrote. The results of one node share a range.
absl::StatusOr<quantize::Profile> ReadProfile(const std::string& file);

}  // namespace kiln::glow

#endif  // KILN_COMPILER_GLOW_PROFILE_FILE_H_
