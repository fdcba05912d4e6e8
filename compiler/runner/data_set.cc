#include "compiler/runner/data_set.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "compiler/bundle/output_folder.h"
#include "compiler/importer/data_files.h"
#include "compiler/runner/npy.h"
#include "compiler/support/read_file.h"
#include "compiler/support/status.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

bool IsNumpyFile(const fs::path& file) {
  return absl::StartsWithIgnoreCase(file.extension().string(), ".np");
}

absl::StatusOr<PortValue> ReadNumpyValue(const fs::path& file,
                                         const Port& port) {
  if (port.kind != Port::Kind::kTensor) {
    return absl::InvalidArgumentError(absl::StrCat(
        "input \"", port.name, "\" is not a tensor; give it as a .pb file"));
  }
  KILN_ASSIGN_OR_RETURN(const std::string contents, ReadFile(file));
  KILN_ASSIGN_OR_RETURN(const Tensor tensor, ParseNpy(contents));
  if (!port.optional) return PortValue{tensor};
  return PortValue{Tensor::FromInts(DType::kBool, {}, {1}), tensor};
}

void ReadJsonNumber(const std::string& json, std::string_view key,
                    double& value) {
  const size_t colon = json.find(':', json.find(absl::StrCat("\"", key, "\"")));
  if (colon == std::string::npos) return;
  // An infinite tolerance would let every result pass.
  const double read = std::strtod(json.c_str() + colon + 1, nullptr);
  if (std::isfinite(read) && read >= 0) value = read;
}

}  // namespace

std::vector<std::string> DataSetNames(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    std::string name = entry.path().filename();
    if (name.starts_with("test_data_set_") && entry.is_directory(error)) {
      names.push_back(std::move(name));
    }
  }
  std::ranges::sort(names, {}, [](const std::string& name) {
    return std::pair(name.size(), name);
  });
  return names;
}

fs::path DataFile(const fs::path& folder, std::string_view kind, int64_t k) {
  return folder / absl::StrCat(kind, "_", k, ".pb");
}

absl::StatusOr<PortValue> ReadValue(const fs::path& file, const Port& port) {
  if (!IsNumpyFile(file)) return ReadPortFile(file, port);
  absl::StatusOr<PortValue> value = ReadNumpyValue(file, port);
  if (value.ok()) return value;
  return absl::InvalidArgumentError(
      absl::StrCat(file.string(), ": ", value.status().message()));
}

std::optional<std::vector<int64_t>> ExampleShape(const fs::path& file,
                                                 const Port& port) {
  if (!IsNumpyFile(file)) return ReadExampleShape(file, port);
  const absl::StatusOr<PortValue> value = ReadNumpyValue(file, port);
  if (!value.ok()) return std::nullopt;
  return value->back().shape();
}

absl::Status CheckNoSurplus(const fs::path& folder, std::string_view kind,
                            absl::Span<const Port> ports) {
  const fs::path surplus = DataFile(folder, kind, std::ssize(ports));
  if (std::error_code error; fs::exists(surplus, error)) {
    return absl::InvalidArgumentError(
        absl::StrCat(surplus.string(), ": the model has only ", ports.size(),
                     " ", kind, ports.size() == 1 ? "" : "s",
                     kind == "input" ? " without an initializer" : ""));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<OutputFile>> OutputFiles(
    const fs::path& data_set, absl::Span<const Port> ports,
    absl::Span<const PortValue> values) {
  std::vector<OutputFile> files;
  for (int64_t k = 0; k < std::ssize(ports); ++k) {
    KILN_ASSIGN_OR_RETURN(std::string contents,
                          SerializePort(ports[k], values[k]));
    files.push_back(
        FileOf(DataFile(data_set, "output", k), std::move(contents)));
  }
  return files;
}

Tolerance CaseTolerance(const fs::path& folder) {
  Tolerance tolerance;
  const std::string json = ReadFile(folder / "data.json").value_or("");
  ReadJsonNumber(json, "rtol", tolerance.relative);
  ReadJsonNumber(json, "atol", tolerance.absolute);
  return tolerance;
}

}  // namespace kiln
