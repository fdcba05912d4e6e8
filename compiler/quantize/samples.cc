#include "compiler/quantize/samples.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <cwchar>
#include <locale>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "compiler/runner/data_set.h"
#include "compiler/support/about.h"
#include "compiler/support/read_file.h"
#include "compiler/support/status.h"

namespace kiln::quantize {
namespace {

namespace fs = std::filesystem;
using Format = TensorFile::Format;

template <typename... Parts>
absl::Status Invalid(const fs::path& path, const Parts&... parts) {
  return absl::InvalidArgumentError(
      absl::StrCat(path.string(), ": ", parts...));
}

absl::StatusOr<std::string> ReadBytes(const fs::path& path) {
  absl::StatusOr<std::string> bytes = ReadFile(path);
  if (!bytes.ok()) return Invalid(path, bytes.status().message());
  return bytes;
}

// What PowerShell's `>` writes, and Excel's "Unicode text".
absl::StatusOr<std::string> FromUtf16(const fs::path& file,
                                      std::string_view bytes) {
  std::u16string wide(bytes.size() / 2, 0);
  std::memcpy(wide.data(), bytes.data(), 2 * wide.size());
  std::u8string text(3 * wide.size(), 0);
  std::mbstate_t state{};
  const char16_t* read = nullptr;
  char8_t* end = nullptr;
  using Converter = std::codecvt<char16_t, char8_t, std::mbstate_t>;
  if (std::use_facet<Converter>(std::locale::classic())
          .out(state, wide.data(), wide.data() + wide.size(), read, text.data(),
               text.data() + text.size(), end) != Converter::ok) {
    return Invalid(file, "it is not valid UTF-16");
  }
  return std::string(text.data(), end);
}

Format FormatOf(const fs::path& file) {
  const std::string ending = absl::AsciiStrToLower(file.extension().string());
  if (ending == ".pb" || ending.starts_with(".np")) return Format::kTyped;
  return ending == ".txt" || ending == ".csv" || ending == ".tsv"
             ? Format::kText
             : Format::kBytes;
}

// One open dimension takes the size that the count leaves for it.
absl::StatusOr<std::vector<int64_t>> ShapeFor(const fs::path& file,
                                              const Port& port, int64_t count) {
  std::vector<int64_t> shape;
  int64_t known = 1;
  int open = -1;
  for (const Dim dim : port.tensors[0].shape) {
    if (!dim.is_constant()) {
      if (open >= 0) {
        return Invalid(file, "it holds no shape, and input \"", port.name,
                       "\" has several open dimensions");
      }
      open = static_cast<int>(shape.size());
    }
    known *= shape.emplace_back(dim.is_constant() ? dim.constant() : 1);
  }
  if (open >= 0 && known > 0 && count > 0 && count % known == 0) {
    shape[open] = count / known;
  } else if (count != known) {
    return Invalid(file, "it holds ", count, " numbers, and input \"",
                   port.name, "\" takes ", open >= 0 ? "a multiple of " : "",
                   known);
  }
  return shape;
}

absl::StatusOr<Tensor> ReadRaw(const fs::path& file, const Port& port) {
  const DType type = port.tensors[0].dtype;
  KILN_ASSIGN_OR_RETURN(const std::string bytes, ReadBytes(file));
  if (std::ssize(bytes) % ByteSize(type) != 0) {
    return Invalid(file, "its ", bytes.size(), " bytes are not whole ",
                   Info(type).name, " numbers");
  }
  KILN_ASSIGN_OR_RETURN(
      const std::vector<int64_t> shape,
      ShapeFor(file, port, std::ssize(bytes) / ByteSize(type)));
  Tensor tensor(type, shape);
  std::ranges::copy(bytes, reinterpret_cast<char*>(tensor.mutable_data()));
  return tensor;
}

// A spreadsheet's error is no comment, and must not hide the numbers after it.
std::string_view WithoutComment(std::string_view line) {
  const size_t start = std::min(line.find('#'), line.size());
  for (const char* error :
       {"#DIV/0!", "#N/A", "#NAME?", "#NUM!", "#REF!", "#VALUE!"}) {
    if (line.substr(start).starts_with(error)) return line;
  }
  return line.substr(0, start);
}

// The first field like 1,5, if every comma could be a decimal one.
std::string_view DecimalComma(absl::Span<const std::string> lines) {
  std::string_view first;
  for (const std::string& line : lines) {
    for (const std::string_view field :
         absl::StrSplit(line, absl::ByAnyChar("; \t\""))) {
      const size_t comma = field.find(',');
      if (absl::StrContains(field, '.') || comma != field.rfind(',')) return {};
      if (first.empty() && comma != std::string_view::npos && comma > 0 &&
          comma + 1 < field.size()) {
        first = field;
      }
    }
  }
  return first;
}

absl::StatusOr<Tensor> ReadNumbers(const fs::path& file, const Port& port) {
  constexpr size_t kMostQuoted = 20;
  const auto quoted = [](std::string_view word) {
    return absl::StrCat("\"", absl::CEscape(word.substr(0, kMostQuoted)), "\"");
  };
  KILN_ASSIGN_OR_RETURN(std::vector<std::string> lines, ReadLines(file));
  std::vector<double> numbers;
  for (size_t i = 0; i < lines.size(); ++i) {
    std::string& line = lines[i];
    line = absl::StrReplaceAll(WithoutComment(line), {{"\u2212", "-"}});
    for (const std::string_view word : absl::StrSplit(
             line, absl::ByAnyChar(",; \t[]\""), absl::SkipEmpty())) {
      if (absl::SimpleAtod(word, &numbers.emplace_back())) continue;
      return Invalid(file, "line ", i + 1, ": ", quoted(word),
                     " is not a number\n  note: write numbers as -1.5e3, and "
                     "start a heading with #");
    }
  }
  // Only a fixed size can tell 1,5 from two numbers.
  if (const std::string_view field = DecimalComma(lines);
      !field.empty() && IsFloat(port.tensors[0].dtype) &&
      Product(port.tensors[0].shape) != std::ssize(numbers)) {
    return Invalid(file, quoted(field),
                   " may have a decimal comma\n  note: write the numbers with "
                   "decimal points");
  }
  KILN_ASSIGN_OR_RETURN(const std::vector<int64_t> shape,
                        ShapeFor(file, port, std::ssize(numbers)));
  const DType type = port.tensors[0].dtype;
  Tensor tensor = Tensor::FromDoubles(type, shape, numbers);
  for (int64_t i = 0; !IsFloat(type) && i < std::ssize(numbers); ++i) {
    if (tensor.Get(i).ToDouble() == numbers[i]) continue;
    return Invalid(file, numbers[i], " is not a value of ", Info(type).name);
  }
  return tensor;
}

absl::StatusOr<PortValue> Read(const TensorFile& file, const Port& port) {
  if (file.format == Format::kTyped) return ReadValue(file.path, port);
  if (port.tensors.size() != 1 || port.tensors[0].dtype == DType::kString) {
    return Invalid(file.path, "input \"", port.name, "\" needs a .pb file");
  }
  KILN_ASSIGN_OR_RETURN(const Tensor tensor, file.format == Format::kText
                                                 ? ReadNumbers(file.path, port)
                                                 : ReadRaw(file.path, port));
  return PortValue{tensor};
}

// How many of the port's fixed batches a value holds; 1 unless it is several.
int64_t CountBatches(const PortValue& value, const Port& port) {
  if (port.kind != Port::Kind::kTensor || port.optional ||
      port.tensors[0].shape.empty() || value[0].shape().empty()) {
    return 1;
  }
  const int64_t size = port.tensors[0].shape[0].AsConstant().value_or(0);
  const int64_t rows = value[0].shape()[0];
  return size > 0 && rows > size && rows % size == 0 &&
                 value[0].shape().size() == port.tensors[0].shape.size()
             ? rows / size
             : 1;
}

std::vector<std::vector<PortValue>> Batches(
    const std::vector<PortValue>& values, absl::Span<const Port> ports) {
  const int64_t count = values.empty() ? 1 : CountBatches(values[0], ports[0]);
  std::vector<std::vector<PortValue>> batches(count);
  for (size_t k = 0; k < values.size(); ++k) {
    if (count == 1 || CountBatches(values[k], ports[k]) != count)
      return {values};
    const Tensor& whole = values[k][0];
    std::vector<int64_t> shape = whole.shape();
    shape[0] /= count;
    for (int64_t i = 0; i < count; ++i) {
      Tensor part(whole.dtype(), shape);
      std::copy_n(whole.data() + i * part.byte_size(), part.byte_size(),
                  part.mutable_data());
      batches[i].push_back({part});
    }
  }
  return batches;
}

}  // namespace

absl::StatusOr<std::string> ReadText(const fs::path& file) {
  KILN_ASSIGN_OR_RETURN(std::string bytes, ReadBytes(file));
  if (bytes.starts_with("\xFF\xFE")) {
    KILN_ASSIGN_OR_RETURN(bytes, FromUtf16(file, bytes));
  }
  if (bytes.starts_with("\xFE\xFF") || absl::StrContains(bytes, '\0')) {
    return Invalid(file, "it is not UTF-8 text");
  }
  return absl::StrReplaceAll(absl::StripPrefix(bytes, "\xEF\xBB\xBF"),
                             {{"\r\n", "\n"}, {"\r", "\n"}});
}

absl::StatusOr<std::vector<std::string>> ReadLines(const fs::path& file) {
  KILN_ASSIGN_OR_RETURN(const std::string text, ReadText(file));
  return std::vector<std::string>(absl::StrSplit(text, '\n'));
}

absl::StatusOr<std::vector<fs::path>> FilesIn(const fs::path& folder) {
  std::error_code error;
  const fs::directory_iterator entries(folder, error);
  if (error) return Invalid(folder, error.message());
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : entries) {
    if (entry.is_regular_file(error) &&
        !entry.path().filename().string().starts_with('.')) {
      files.push_back(entry.path());
    }
  }
  std::ranges::sort(files);
  return files;
}

absl::StatusOr<std::vector<Sample>> Zip(
    absl::Span<const Port> inputs,
    absl::Span<const std::vector<TensorFile>> files) {
  std::vector<Sample> samples(files.empty() ? 0 : files[0].size());
  for (size_t k = 0; k < files.size(); ++k) {
    if (files[k].empty()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "there is no calibration data for input \"", inputs[k].name, "\""));
    }
    if (files[k].size() != samples.size()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "input \"", inputs[0].name, "\" has ", samples.size(),
          " files, and \"", inputs[k].name, "\" has ", files[k].size()));
    }
    for (size_t i = 0; i < samples.size(); ++i) {
      samples[i].push_back(files[k][i]);
    }
  }
  return samples;
}

absl::StatusOr<std::vector<Sample>> SamplesIn(const fs::path& folder,
                                              absl::Span<const Port> inputs) {
  KILN_RETURN_IF_ERROR(FilesIn(folder).status());
  std::vector<fs::path> data_sets;
  for (const std::string& name : DataSetNames(folder)) {
    data_sets.push_back(folder / name);
  }
  std::error_code error;
  if (data_sets.empty() && fs::exists(DataFile(folder, "output", 0), error)) {
    data_sets.push_back(folder);
  }
  std::vector<std::vector<TensorFile>> files(inputs.size());
  for (int64_t k = 0; k < std::ssize(inputs); ++k) {
    for (const fs::path& data_set : data_sets) {
      files[k].push_back({DataFile(data_set, "input", k)});
    }
    if (!data_sets.empty()) continue;
    fs::path own = folder / fs::path(inputs[k].name).relative_path();
    if (!fs::is_directory(own, error)) {
      if (inputs.size() > 1) {
        return Invalid(folder, "it has no folder \"", inputs[k].name,
                       "\"\n  note: give each input a folder of its name, or "
                       "use test_data_set_*/input_K.pb");
      }
      own = folder;
    }
    KILN_ASSIGN_OR_RETURN(const std::vector<fs::path> paths, FilesIn(own));
    for (const fs::path& path : paths) {
      files[k].push_back({path, FormatOf(path)});
    }
  }
  return Zip(inputs, files);
}

absl::StatusOr<std::vector<Arguments>> ReadSample(const Sample& sample,
                                                  const Signature& signature) {
  std::vector<PortValue> values;
  for (size_t k = 0; k < sample.size(); ++k) {
    KILN_ASSIGN_OR_RETURN(values.emplace_back(),
                          Read(sample[k], signature.inputs[k]));
  }
  std::vector<Arguments> runs;
  for (std::vector<PortValue>& batch : Batches(values, signature.inputs)) {
    absl::StatusOr<Arguments> bound = BindInputs(signature, std::move(batch));
    KILN_RETURN_IF_ERROR(About(sample, bound.status()));
    runs.push_back(*std::move(bound));
  }
  return runs;
}

absl::Status About(const Sample& sample, const absl::Status& status) {
  if (status.ok()) return status;
  const auto path = [](std::string* text, const TensorFile& file) {
    text->append(file.path.string());
  };
  return kiln::About(absl::StrJoin(sample, ", ", path), status);
}

}  // namespace kiln::quantize
