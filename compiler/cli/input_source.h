#ifndef KILN_COMPILER_CLI_INPUT_SOURCE_H_
#define KILN_COMPILER_CLI_INPUT_SOURCE_H_

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/cli/build.h"
#include "compiler/cli/options.h"
#include "compiler/runner/arguments.h"

namespace kiln {

// Where the inputs of one run are.
struct InputSource {
  std::string data_set;            // "test_data_set_0", or empty
  std::filesystem::path folder;    // of input_K.pb, or empty
  std::vector<std::string> files;  // NAME=FILE, which win over the folder

  InputLocator Locator() const;
  absl::StatusOr<Arguments> Read(const std::string& model,
                                 const Signature& signature) const;
};

// What --inputs and --input name: one source, or one for each data set.
absl::StatusOr<std::vector<InputSource>> InputSources(const Options& options);

}  // namespace kiln

#endif  // KILN_COMPILER_CLI_INPUT_SOURCE_H_
