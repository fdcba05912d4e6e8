#include <cstddef>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "compiler/cli/build.h"
#include "compiler/cli/commands.h"
#include "compiler/cli/input_source.h"
#include "compiler/runner/data_set.h"
#include "compiler/runner/port_text.h"
#include "compiler/support/status.h"

namespace kiln {

absl::StatusOr<int> RunCommand(const Options& options) {
  const std::string& path = options.paths.front();
  KILN_ASSIGN_OR_RETURN(const std::vector<InputSource> sources,
                        InputSources(options));
  KILN_ASSIGN_OR_RETURN(const LoadedModel model,
                        LoadModel(path, options, sources.front().Locator()));
  const std::vector<Port>& ports = model.signature.outputs;

  // Nothing is saved unless every run succeeds.
  std::vector<std::vector<PortValue>> results;
  for (const InputSource& source : sources) {
    KILN_ASSIGN_OR_RETURN(const Arguments arguments,
                          source.Read(path, model.signature));
    auto outputs = model.executor->Run(arguments);
    KILN_RETURN_IF_ERROR(
        About(source.data_set.empty() ? path : path + ", " + source.data_set,
              outputs.status()));
    results.push_back(*std::move(outputs));
  }

  for (size_t i = 0; i < sources.size(); ++i) {
    const std::string& data_set = sources[i].data_set;
    if (!options.output_folder.empty()) {
      std::filesystem::path folder = options.output_folder;
      if (!data_set.empty()) folder /= data_set;
      KILN_RETURN_IF_ERROR(WriteOutputs(folder, ports, results[i]));
    }
    if (options.quiet) continue;
    if (!data_set.empty()) absl::PrintF("%s\n", data_set);
    for (size_t k = 0; k < ports.size(); ++k) {
      absl::PrintF("%s", Summary(ports[k], results[i][k]));
    }
  }
  return 0;
}

}  // namespace kiln
