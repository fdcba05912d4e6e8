#include "compiler/importer/packing.h"

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "compiler/importer/data_files.h"
#include "compiler/support/status.h"

namespace kiln {

Tensor PackBits(const Tensor& tensor) {
  if (!IsPacked(tensor.dtype())) return tensor;
  const int bits = Info(tensor.dtype()).bits;
  const int64_t count = tensor.size();
  Tensor bytes(DType::kU8,
               {importer::PackedSize(tensor.dtype(), count).constant()});
  const auto mask = static_cast<std::byte>((1 << bits) - 1);
  for (int64_t i = 0; i < count; ++i) {
    bytes.mutable_data()[i * bits / 8] |= (tensor.data()[i] & mask)
                                          << (i * bits % 8);
  }
  return bytes;
}

Tensor UnpackBits(const Tensor& bytes, DType type, std::vector<int64_t> shape) {
  if (!IsPacked(type)) return bytes;
  const int bits = Info(type).bits;
  const int sign = IsSignedInteger(type) ? 1 << (bits - 1) : 0;
  Tensor tensor(type, std::move(shape));
  for (int64_t i = 0, count = tensor.size(); i < count; ++i) {
    const int field =
        std::to_integer<int>(bytes.data()[i * bits / 8] >> (i * bits % 8)) &
        ((1 << bits) - 1);
    tensor.mutable_data()[i] = static_cast<std::byte>((field ^ sign) - sign);
  }
  return tensor;
}

namespace importer {

Dim PackedSize(DType type, Dim count) {
  return CeilDiv(count, 8 / Info(type).bits);
}

Value Pack(GraphBuilder& b, const Value& value) {
  if (!IsPacked(value.dtype())) return value;
  const int bits = Info(value.dtype()).bits;
  const Value flat = b.Reshape(value, {value.size()});
  const Shape shape = {PackedSize(value.dtype(), value.size())};
  return b.Map(DType::kU8, shape, [&](const Index& i) {
    const Expr zero = Expr::Int(DType::kU8, 0);
    Expr byte = zero;
    for (int k = 0; k < 8 / bits; ++k) {
      const Dim at = i[0] * (8 / bits) + k;
      const Expr field = Bitcast(DType::kU8, flat(at)) & ((1 << bits) - 1);
      byte = byte | (Guard(InRange(at, flat.size()), field, zero) << k * bits);
    }
    return byte;
  });
}

Value Unpack(GraphBuilder& b, const Value& bytes, DType type,
             const Shape& shape) {
  if (!IsPacked(type)) return bytes;
  const int bits = Info(type).bits;
  return b.Map(type, shape, [&](const Index& i) {
    const Dim at = Linearize(i, shape);
    const Expr shift = Cast(DType::kU8, Mod(at, 8 / bits) * bits);
    const Expr field =
        (bytes(FloorDiv(at, 8 / bits)) >> shift) & ((1 << bits) - 1);
    // A cast between integers wraps, which extends the sign.
    return IsInteger(type) ? Cast(type, field) : Bitcast(type, field);
  });
}

absl::StatusOr<Tensor> Unpack(const StoredTensor& stored) {
  KILN_RETURN_IF_ERROR(stored.status);
  return UnpackBits(stored.data, stored.dtype, stored.shape);
}

absl::StatusOr<Value> Unpack(GraphBuilder& b, const StoredTensor& stored) {
  KILN_RETURN_IF_ERROR(stored.status);
  if (!stored.value) return b.Constant(stored.data);
  return Unpack(b, stored.value, stored.dtype, MakeShape(stored.shape));
}

}  // namespace importer
}  // namespace kiln
