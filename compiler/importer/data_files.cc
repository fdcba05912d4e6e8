#include "compiler/importer/data_files.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/importer/model.h"
#include "compiler/importer/op_context.h"
#include "compiler/importer/packing.h"
#include "compiler/importer/tensor_proto.h"
#include "compiler/support/about.h"
#include "compiler/support/read_file.h"
#include "compiler/support/status.h"
#include "onnx/onnx-data.pb.h"
#include "onnx/onnx_pb.h"

namespace kiln {
namespace {

using importer::Invalid;
using onnx::MapProto;
using onnx::OptionalProto;
using onnx::SequenceProto;
using onnx::TensorProto;
using Tensors = std::vector<Tensor>;

void CopyElements(const Tensor& from, int64_t first, int64_t count, Tensor& to,
                  int64_t at) {
  const int width = ByteSize(from.dtype());
  std::copy_n(from.data() + first * width, count * width,
              to.mutable_data() + at * width);
}

// Every file is handled as the OptionalProto that would hold it.
google::protobuf::Message& Payload(OptionalProto& file, const Port& port) {
  switch (port.kind) {
    case Port::Kind::kTensor:
      file.set_elem_type(OptionalProto::TENSOR);
      return *file.mutable_tensor_value();
    case Port::Kind::kMap:
      file.set_elem_type(OptionalProto::MAP);
      return *file.mutable_map_value();
    default:
      file.set_elem_type(OptionalProto::SEQUENCE);
      return *file.mutable_sequence_value();
  }
}

absl::StatusOr<OptionalProto> Parse(const std::string& path, const Port& port) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream) return absl::NotFoundError("cannot open the file");
  NoteRead(path);
  OptionalProto file;
  google::protobuf::Message& message =
      port.optional ? file : Payload(file, port);
  if (!message.ParseFromIstream(&stream)) {
    return Invalid("this is not an ", message.GetTypeName());
  }
  return file;
}

absl::StatusOr<Tensor> Read(TensorProto& proto, DType dtype,
                            const std::string& path) {
  KILN_ASSIGN_OR_RETURN(Tensor tensor,
                        importer::Unpack(importer::TakeTensor(proto, path)));
  if (tensor.dtype() != dtype) {
    return Invalid("its elements are ", Info(tensor.dtype()).name, ", not ",
                   Info(dtype).name);
  }
  return tensor;
}

// The elements end to end, and the table of their shapes.
absl::StatusOr<Tensors> Read(SequenceProto& proto, DType dtype,
                             const std::string& path) {
  Tensors elements;
  int64_t total = 0;
  int64_t width = 1;
  for (TensorProto& element : *proto.mutable_tensor_values()) {
    KILN_ASSIGN_OR_RETURN(elements.emplace_back(), Read(element, dtype, path));
    total += elements.back().size();
    width = std::max<int64_t>(width, std::ssize(elements.back().shape()) + 1);
  }
  Tensor data(dtype, {total});
  std::vector<int64_t> rows;
  int64_t at = 0;
  for (const Tensor& element : elements) {
    CopyElements(element, 0, element.size(), data, at);
    at += element.size();
    const size_t end = rows.size() + width;
    rows.push_back(std::ssize(element.shape()));
    rows.insert(rows.end(), element.shape().begin(), element.shape().end());
    rows.resize(end, 1);
  }
  return Tensors{
      data, Tensor::FromInts(DType::kI64, {std::ssize(elements), width}, rows)};
}

absl::StatusOr<Tensors> Read(MapProto& proto, DType key_dtype, DType dtype,
                             const std::string& path) {
  const bool text = key_dtype == DType::kString;
  const int count = text ? proto.string_keys_size() : proto.keys_size();
  Tensor keys(key_dtype, {count});
  for (int i = 0; i < count; ++i) {
    if (text) {
      KILN_RETURN_IF_ERROR(CheckNoNul(proto.string_keys(i)));
      keys.SetString(i, proto.string_keys(i));
    } else {
      keys.Set(i, Scalar::FromInt(key_dtype, proto.keys(i)));
    }
  }
  KILN_ASSIGN_OR_RETURN(const Tensors values,
                        Read(*proto.mutable_values(), dtype, path));
  if (values[0].size() != count) {
    return Invalid("a map has ", count, " keys of type ", Info(key_dtype).name,
                   " and ", values[0].size(), " values");
  }
  return Tensors{keys, values[0]};
}

absl::StatusOr<Tensors> ReadMaps(SequenceProto& proto, DType key_dtype,
                                 DType dtype, const std::string& path) {
  // The table's size is a product, so each row is checked before it is made.
  Tensor keys(key_dtype, {0});
  Tensors rows;
  for (MapProto& element : *proto.mutable_map_values()) {
    KILN_ASSIGN_OR_RETURN(const Tensors map,
                          Read(element, key_dtype, dtype, path));
    if (rows.empty()) keys = map[0];
    if (!std::equal(keys.data(), keys.data() + keys.byte_size(), map[0].data(),
                    map[0].data() + map[0].byte_size())) {
      return Invalid("its maps do not all have the same keys");
    }
    rows.push_back(map[1]);
  }
  Tensor values(dtype, {std::ssize(rows), keys.size()});
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    CopyElements(rows[i], 0, keys.size(), values, i * keys.size());
  }
  return Tensors{keys, values};
}

absl::StatusOr<Tensors> ReadPresent(OptionalProto& file, const Port& port,
                                    const std::string& path) {
  const DType first = port.tensors[port.optional ? 1 : 0].dtype;
  const DType last = port.tensors.back().dtype;
  switch (port.kind) {
    case Port::Kind::kSequence:
      return Read(*file.mutable_sequence_value(), first, path);
    case Port::Kind::kMap:
      return Read(*file.mutable_map_value(), first, last, path);
    case Port::Kind::kSequenceOfMaps:
      return ReadMaps(*file.mutable_sequence_value(), first, last, path);
    case Port::Kind::kTensor:
      break;
  }
  KILN_ASSIGN_OR_RETURN(const Tensor tensor,
                        Read(*file.mutable_tensor_value(), first, path));
  return Tensors{tensor};
}

absl::StatusOr<Tensors> ReadPort(const std::string& path, const Port& port) {
  KILN_ASSIGN_OR_RETURN(OptionalProto file, Parse(path, port));
  Tensors tensors;
  if (file.has_tensor_value() || file.has_sequence_value() ||
      file.has_map_value()) {
    KILN_ASSIGN_OR_RETURN(tensors, ReadPresent(file, port, path));
    if (port.optional) {
      tensors.insert(tensors.begin(), Tensor::FromInts(DType::kBool, {}, {1}));
    }
    return tensors;
  }
  for (const PortTensor& tensor : port.tensors) {
    std::vector<int64_t> shape;
    for (const Dim dim : tensor.shape) {
      shape.push_back(std::max<int64_t>(dim.lower(), 0));
    }
    tensors.emplace_back(tensor.dtype, std::move(shape));
  }
  return tensors;
}

void WriteMap(const Tensor& keys, const Tensor& values, int64_t row,
              MapProto& proto) {
  proto.set_key_type(importer::OnnxTypeNumber(keys.dtype()));
  proto.mutable_values()->set_elem_type(SequenceProto::TENSOR);
  for (int64_t i = 0; i < keys.size(); ++i) {
    if (keys.dtype() == DType::kString) {
      proto.add_string_keys(std::string(keys.GetString(i)));
    } else {
      proto.add_keys(keys.Get(i).ToInt());
    }
    Tensor value(values.dtype(), {});
    CopyElements(values, row * keys.size() + i, 1, value, 0);
    importer::WriteTensor(value, *proto.mutable_values()->add_tensor_values());
  }
}

absl::Status WritePresent(const Port& port, absl::Span<const Tensor> tensors,
                          OptionalProto& file) {
  if (port.kind == Port::Kind::kTensor) {
    file.mutable_tensor_value()->set_name(port.name);
    importer::WriteTensor(tensors[0], *file.mutable_tensor_value());
    return absl::OkStatus();
  }
  if (port.kind == Port::Kind::kMap) {
    file.mutable_map_value()->set_name(port.name);
    WriteMap(tensors[0], tensors[1], 0, *file.mutable_map_value());
    return absl::OkStatus();
  }
  SequenceProto& sequence = *file.mutable_sequence_value();
  sequence.set_name(port.name);
  if (port.kind == Port::Kind::kSequenceOfMaps) {
    sequence.set_elem_type(SequenceProto::MAP);
    for (int64_t row = 0; row < tensors[1].shape()[0]; ++row) {
      WriteMap(tensors[0], tensors[1], row, *sequence.add_map_values());
    }
    return absl::OkStatus();
  }
  sequence.set_elem_type(SequenceProto::TENSOR);
  KILN_ASSIGN_OR_RETURN(const Tensors elements,
                        SplitSequence(tensors[0], tensors[1]));
  for (const Tensor& element : elements) {
    importer::WriteTensor(element, *sequence.add_tensor_values());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Tensors> ReadPortFile(const std::string& path,
                                     const Port& port) {
  absl::StatusOr<Tensors> tensors = ReadPort(path, port);
  if (tensors.ok()) return tensors;
  return About(absl::StrCat(path, ": ", importer::Quote(port.name)),
               tensors.status());
}

absl::Status CheckNoNul(std::string_view text) {
  if (text.find('\0') == std::string_view::npos) return absl::OkStatus();
  return absl::InvalidArgumentError("a string cannot hold a NUL character");
}

absl::StatusOr<std::string> SerializePort(const Port& port,
                                          absl::Span<const Tensor> tensors) {
  OptionalProto file;
  const google::protobuf::Message* message = &file;
  if (!port.optional || tensors[0].Get(0).ToInt() != 0) {
    const google::protobuf::Message& payload = Payload(file, port);
    KILN_RETURN_IF_ERROR(
        WritePresent(port, tensors.subspan(port.optional ? 1 : 0), file));
    if (!port.optional) message = &payload;
  }
  file.set_name(port.name);
  std::string bytes;
  if (!message->SerializeToString(&bytes)) {
    return Invalid(importer::Quote(port.name),
                   " is larger than the 2 GB that a .pb file can hold");
  }
  return bytes;
}

std::optional<std::vector<int64_t>> ReadExampleShape(const std::string& path,
                                                     const Port& port) {
  const absl::StatusOr<OptionalProto> file = Parse(path, port);
  if (!file.ok()) return std::nullopt;
  const auto& elements = file->sequence_value().tensor_values();
  if (elements.empty() && !file->has_tensor_value()) return std::nullopt;
  const auto& dims =
      (elements.empty() ? file->tensor_value() : elements[0]).dims();
  return std::vector<int64_t>(dims.begin(), dims.end());
}

absl::StatusOr<Tensors> SplitSequence(const Tensor& data,
                                      const Tensor& shapes) {
  const absl::Status mismatch =
      Invalid("a sequence's shapes do not match its data");
  const int64_t width = shapes.shape()[1];
  Tensors elements;
  int64_t at = 0;
  for (int64_t row = 0; row < shapes.size(); row += width) {
    const int64_t rank = shapes.Get(row).ToInt();
    if (rank < 0 || rank >= width) return mismatch;
    std::vector<int64_t> shape;
    int64_t size = 1;
    for (int64_t k = 1; k <= rank; ++k) {
      shape.push_back(shapes.Get(row + k).ToInt());
      if (shape.back() < 0 ||
          __builtin_mul_overflow(size, shape.back(), &size)) {
        return mismatch;
      }
    }
    if (size > data.size() - at) return mismatch;
    CopyElements(data, at, size,
                 elements.emplace_back(data.dtype(), std::move(shape)), 0);
    at += size;
  }
  return elements;
}

}  // namespace kiln
