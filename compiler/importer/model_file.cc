#include "compiler/importer/model_file.h"

#include <cerrno>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <fstream>
#include <limits>
#include <map>
#include <memory>
#include <set>
#include <sstream>
#include <string>
#include <string_view>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "compiler/importer/data_files.h"
#include "compiler/importer/external_data.h"
#include "compiler/importer/file_kind.h"
#include "compiler/importer/model_proto.h"
#include "compiler/importer/op_context.h"
#include "compiler/importer/prescan.h"
#include "compiler/support/host.h"
#include "compiler/support/read_file.h"
#include "compiler/support/status.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/io/zero_copy_stream_impl.h"
#include "google/protobuf/text_format.h"
#include "onnx/defs/parser.h"
#include "onnx/onnx_pb.h"

namespace kiln::importer {
namespace {

namespace fs = std::filesystem;
namespace io = google::protobuf::io;

constexpr int kHeadBytes = 512;
constexpr std::string_view kNotOnnx =
    "this is not an ONNX model; give a file exported as .onnx";

void Rewind(std::istream& file) {
  file.clear();
  file.seekg(0);
}

// Whether the outermost fields read as a model's, up to one that the file's
// end cuts short.
bool IsTruncated(std::istream& file, int64_t size) {
  constexpr uint32_t kIrVersionTag = 8;
  constexpr uint32_t kVarint = 0;
  constexpr uint32_t kDelimited = 2;
  io::IstreamInputStream stream(&file);
  io::CodedInputStream input(&stream);
  uint32_t tag = input.ReadTag();
  if (tag != kIrVersionTag) return false;
  while (tag % 8 == kVarint || tag % 8 == kDelimited) {
    uint64_t number = 0;
    if (!input.ReadVarint64(&number)) return true;
    if (tag % 8 == kDelimited) {
      if (number > static_cast<uint64_t>(size - input.CurrentPosition())) {
        return true;
      }
      if (!input.Skip(static_cast<int>(number))) return true;
    }
    tag = input.ReadTag();
    if (tag == 0) return input.CurrentPosition() == size;
  }
  return false;
}

absl::Status ParseBinary(std::istream& file, int64_t size,
                         onnx::ModelProto& model) {
  if (size > std::numeric_limits<int>::max()) {
    return Invalid(
        "an ONNX file cannot be larger than 2 GB; if this holds a model's "
        "external data, give the .onnx file beside it");
  }
  KILN_RETURN_IF_ERROR(PrescanBinary(file));
  Rewind(file);
  bool parsed = false;
  {
    io::IstreamInputStream stream(&file, 1 << 20);
    io::CodedInputStream input(&stream);
    input.SetRecursionLimit(kMaxMessageDepth);
    parsed =
        model.ParseFromCodedStream(&input) && input.ConsumedEntireMessage();
  }
  if (parsed && model.has_graph()) return absl::OkStatus();
  Rewind(file);
  if (!IsTruncated(file, size) || (parsed && model.ir_version() > 1000)) {
    return Invalid(kNotOnnx);
  }
  if (parsed) {
    return Invalid(
        "the file holds no graph, so it is truncated or is not an ONNX model");
  }
  return absl::DataLossError(
      absl::StrCat("the file is truncated or damaged (", size,
                   " bytes); copy or download it again"));
}

class FirstError : public io::ErrorCollector {
 public:
  void RecordError(int line, int column, absl::string_view message) override {
    if (!text_.empty()) return;
    text_ =
        absl::StrCat("line ", line + 1, ", column ", column + 1, ": ", message);
  }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

absl::Status ParseOnnxText(const std::string& text, onnx::ModelProto& model) {
  KILN_RETURN_IF_ERROR(CheckNoNul(text));
  std::string problem;
  try {
    const auto status = onnx::OnnxParser::Parse(model, text.c_str());
    if (status.IsOK()) return absl::OkStatus();
    problem = status.ErrorMessage();
  } catch (const std::exception& error) {  // such as a number out of range
    problem = error.what();
  }
  return Invalid("invalid ONNX text: ",
                 absl::StrReplaceAll(absl::StripAsciiWhitespace(problem),
                                     {{"\n", "\n  note: "}, {"\r", ""}}));
}

absl::Status ParseText(std::istream& file, onnx::ModelProto& model) {
  std::ostringstream contents;
  contents << file.rdbuf();
  const std::string text(SkipByteOrderMark(contents.view()));
  contents = {};
  KILN_RETURN_IF_ERROR(PrescanText(text));
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(kMaxMessageDepth);
  if (parser.ParseFromString(text, &model) && model.has_graph()) {
    return absl::OkStatus();
  }
  if (absl::StrContains(text, "=>")) {
    model.Clear();
    return ParseOnnxText(text, model);
  }
  if (!error.text().empty() && (model.has_ir_version() || model.has_graph())) {
    return Invalid("invalid textproto: ", error.text());
  }
  return Invalid(kNotOnnx);
}

// WebAssembly has 4 GB, for the model and for its weights as they are packed.
absl::Status CheckSizeForHost(int64_t bytes) {
  if (!kHostIsWasm || bytes <= 1'500'000'000) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the model takes ", bytes / 1'000'000,
      " MB, but the compiler as WebAssembly takes at most 1500 MB\n"
      "  note: the compiler that Bazel builds has no such limit"));
}

int64_t ExternalBytes(const onnx::GraphProto& graph, const fs::path& model) {
  std::set<std::string> locations;
  for (const onnx::TensorProto& tensor : graph.initializer()) {
    for (const auto& entry : tensor.external_data()) {
      if (entry.key() == "location") locations.insert(entry.value());
    }
  }
  int64_t total = 0;
  for (const std::string& location : locations) {
    total += ExternalDataSize(model, location);
  }
  return total;
}

// Merging two models leaves copies of the functions that they share.
absl::Status CheckFunctionNames(const onnx::ModelProto& model) {
  std::map<std::string, const onnx::FunctionProto*> functions;
  for (const onnx::FunctionProto& function : model.functions()) {
    const auto [entry, added] = functions.emplace(
        FunctionKey(function.domain(), function.name(), function.overload()),
        &function);
    if (!added &&
        entry->second->SerializeAsString() != function.SerializeAsString()) {
      return Invalid("function ", Quote(function.name()),
                     " is defined twice, in different ways");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<OnnxModel> LoadModel(const std::string& path) {
  std::error_code error;
  if (!fs::exists(path, error)) {
    return absl::NotFoundError("no such file; check the path");
  }
  if (fs::is_directory(path, error)) {
    return Invalid("this is a folder; give the .onnx file inside it");
  }
  const auto size = static_cast<int64_t>(fs::file_size(path, error));
  if (error)
    return Invalid("this is not a regular file; save the model to one");
  std::ifstream file(path, std::ios::binary);
  if (!file) {
    return absl::UnavailableError(absl::StrCat(
        "cannot read the file: ", std::generic_category().message(errno)));
  }
  NoteRead(path);
  if (size == 0) {
    return Invalid("the file is empty; export or download it again");
  }
  KILN_RETURN_IF_ERROR(CheckSizeForHost(size));
  std::string head(kHeadBytes, '\0');
  head.resize(file.read(head.data(), kHeadBytes).gcount());
  Rewind(file);

  const auto proto = std::make_shared<onnx::ModelProto>();
  const absl::Status parsed = LooksLikeText(head)
                                  ? ParseText(file, *proto)
                                  : ParseBinary(file, size, *proto);
  if (parsed.ok()) {
    KILN_RETURN_IF_ERROR(CheckFunctionNames(*proto));
    KILN_RETURN_IF_ERROR(
        CheckSizeForHost(size + ExternalBytes(proto->graph(), path)));
    return TakeModel(proto, path);
  }
  if (const auto foreign = DescribeForeignFile(head)) return Invalid(*foreign);
  return parsed;
}

}  // namespace kiln::importer
