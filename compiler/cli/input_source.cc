#include "compiler/cli/input_source.h"

#include <algorithm>
#include <cstddef>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/runner/data_set.h"
#include "compiler/support/about.h"
#include "compiler/support/status.h"
#include "compiler/support/suggest.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

// A name may itself hold "=".
bool Assigns(const std::string& assignment, const Port& port) {
  return assignment.starts_with(port.name + "=");
}

absl::Status CheckNames(const std::vector<std::string>& files,
                        const std::vector<Port>& ports) {
  std::vector<std::string> names;
  for (const Port& port : ports) names.push_back(port.name);
  for (const std::string& file : files) {
    const auto assigned = [&](const Port& port) { return Assigns(file, port); };
    if (std::ranges::any_of(ports, assigned)) continue;
    const size_t equals = file.find('=');
    const std::string name = file.substr(0, equals);
    return absl::FailedPreconditionError(absl::StrCat(
        equals == std::string::npos
            ? absl::StrCat("--input ", file, ": expected NAME=FILE")
            : absl::StrCat("there is no input \"", name, "\"",
                           DidYouMean(name, names)),
        "\n  note: the inputs are: ",
        names.empty() ? "none" : absl::StrJoin(names, ", ")));
  }
  return absl::OkStatus();
}

}  // namespace

InputLocator InputSource::Locator() const {
  return [*this](int k, const Port& port) {
    fs::path path = folder.empty() ? folder : DataFile(folder, "input", k);
    for (const std::string& file : files) {
      if (Assigns(file, port)) path = file.substr(port.name.size() + 1);
    }
    return path;
  };
}

absl::StatusOr<Arguments> InputSource::Read(const std::string& model,
                                            const Signature& signature) const {
  KILN_RETURN_IF_ERROR(About(model, CheckNames(files, signature.inputs)));
  if (!folder.empty()) {
    KILN_RETURN_IF_ERROR(CheckNoSurplus(folder, "input", signature.inputs));
  }
  const InputLocator locate = Locator();
  std::vector<PortValue> values;
  for (const Port& port : signature.inputs) {
    const fs::path file = locate(static_cast<int>(values.size()), port);
    if (file.empty() && port.optional) {
      values.push_back({Tensor(DType::kBool, {})});  // binding adds the rest
      continue;
    }
    if (file.empty()) {
      return absl::FailedPreconditionError(
          absl::StrCat(model, ": input \"", port.name,
                       "\" is missing\n  note: give it with ", "--input ",
                       port.name, "=FILE.npy, or all with --inputs DIR"));
    }
    KILN_ASSIGN_OR_RETURN(PortValue value, ReadValue(file, port));
    values.push_back(std::move(value));
  }
  absl::StatusOr<Arguments> bound = BindInputs(signature, std::move(values));
  KILN_RETURN_IF_ERROR(
      About(folder.empty() ? model : folder.string(), bound.status()));
  return bound;
}

absl::StatusOr<std::vector<InputSource>> InputSources(const Options& options) {
  const fs::path folder = options.input_folder;
  std::vector<InputSource> sources;
  if (!folder.empty()) {
    if (std::error_code error; !fs::is_directory(folder, error)) {
      return absl::NotFoundError(
          absl::StrCat(folder.string(), ": there is no such folder"));
    }
    for (const std::string& name : DataSetNames(folder)) {
      sources.push_back({name, folder / name, options.input_files});
    }
  }
  if (sources.empty()) sources.push_back({"", folder, options.input_files});
  return sources;
}

}  // namespace kiln
