#include "compiler/importer/prescan.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <istream>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "compiler/importer/limits.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/protobuf/wire_format_lite.h"
#include "onnx/onnx_pb.h"

namespace kiln::importer {
namespace {

namespace protobuf = google::protobuf;
using Wire = protobuf::internal::WireFormatLite;

// Seeks past the weights, which protobuf's own adaptor would read.
class SeekingStream : public protobuf::io::CopyingInputStream {
 public:
  explicit SeekingStream(std::istream& file) : file_(file) {}

  int Read(void* buffer, int size) override {
    return static_cast<int>(
        file_.read(static_cast<char*>(buffer), size).gcount());
  }
  int Skip(int count) override {
    return file_.seekg(count, std::ios::cur) ? count : 0;
  }

 private:
  std::istream& file_;
};

class BinaryScanner {
 public:
  explicit BinaryScanner(protobuf::io::CodedInputStream& input)
      : input_(input) {}

  // False if the scan cannot go on.
  bool Scan(const protobuf::Descriptor& message, int depth) {
    if (depth >= kMaxMessageDepth) status_ = NestsTooDeeply();
    if (&message == node_ && ++nodes_ > kMaxNodes) status_ = TooManyNodes();
    while (status_.ok()) {
      const uint32_t tag = input_.ReadTag();
      if (tag == 0) return input_.BytesUntilLimit() == 0;
      const protobuf::FieldDescriptor* field =
          message.FindFieldByNumber(Wire::GetTagFieldNumber(tag));
      if (field == nullptr || field->message_type() == nullptr ||
          Wire::GetTagWireType(tag) != Wire::WIRETYPE_LENGTH_DELIMITED) {
        if (!Wire::SkipField(&input_, tag)) return false;
        continue;
      }
      const auto outer = input_.ReadLengthAndPushLimit();
      if (!Scan(*field->message_type(), depth + 1)) return false;
      input_.PopLimit(outer);
    }
    return false;
  }

  const absl::Status& status() const { return status_; }

 private:
  protobuf::io::CodedInputStream& input_;
  const protobuf::Descriptor* node_ = onnx::NodeProto::descriptor();
  int64_t nodes_ = 0;
  absl::Status status_;
};

// The position of the quote that closes the one at `start`.
size_t EndOfString(std::string_view text, size_t start) {
  size_t i = start + 1;
  while (i < text.size() && text[i] != text[start])
    i += text[i] == '\\' ? 2 : 1;
  return i;
}

}  // namespace

absl::Status PrescanBinary(std::istream& file) {
  SeekingStream seeking(file);
  protobuf::io::CopyingInputStreamAdaptor stream(&seeking);
  protobuf::io::CodedInputStream input(&stream);
  BinaryScanner scanner(input);
  scanner.Scan(*onnx::ModelProto::descriptor(), 0);
  return scanner.status();
}

absl::Status PrescanText(std::string_view text) {
  int depth = 0;
  int64_t nodes = 0;
  bool assigning = false;  // in ONNX text, a node is `outputs = Name(`
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"' || c == '\'') {
      i = EndOfString(text, i);
    } else if (c == '#') {
      i = std::min(text.find('\n', i), text.size());
    } else if (c == '=') {
      assigning = !text.substr(i).starts_with("=>");
    } else if (c == '(' || c == '{' || c == '[') {
      if (++depth > kMaxMessageDepth) return NestsTooDeeply();
      if (c == '(' && std::exchange(assigning, false)) ++nodes;
    } else if (c == ')' || c == '}' || c == ']') {
      depth = std::max(depth - 1, 0);
    } else if (c == 'o' && text.substr(i).starts_with("op_type:")) {
      ++nodes;
    }
  }
  return nodes > kMaxNodes ? TooManyNodes() : absl::OkStatus();
}

}  // namespace kiln::importer
