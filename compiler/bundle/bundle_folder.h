#ifndef KILN_COMPILER_BUNDLE_BUNDLE_FOLDER_H_
#define KILN_COMPILER_BUNDLE_BUNDLE_FOLDER_H_

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/bundle/output_folder.h"

namespace kiln {

// WriteFolder for the files of the bundle `name`. An object and a JavaScript
// loader of one name have only their weights file in common, so the later of
// them leaves the earlier in place but useless; this warns of that.
absl::StatusOr<std::vector<WrittenFile>> WriteBundle(
    const std::filesystem::path& folder, const std::string& name,
    absl::Span<const OutputFile> files);

}  // namespace kiln

#endif  // KILN_COMPILER_BUNDLE_BUNDLE_FOLDER_H_
