#include "compiler/graph/tensor.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/node_hash_set.h"
#include "absl/types/span.h"
#include "compiler/graph/dtype.h"
#include "compiler/support/check.h"

namespace kiln {

Tensor::Tensor(DType dtype, std::vector<int64_t> shape)
    : dtype_(dtype), shape_(std::move(shape)) {
  // Unlike `new`, calloc does not touch the pages of a large block.
  void* memory = std::calloc(std::max<int64_t>(size(), 1), ByteSize(dtype));
  if (memory == nullptr) KILN_BUG("no memory is left for a tensor");
  data_.reset(static_cast<std::byte*>(memory), std::free);
  if (dtype == DType::kString) {
    for (int64_t i = 0, count = size(); i < count; ++i) SetString(i, "");
  }
}

Tensor::Tensor(DType dtype, std::vector<int64_t> shape,
               std::shared_ptr<std::byte> data)
    : dtype_(dtype), shape_(std::move(shape)), data_(std::move(data)) {}

Tensor Tensor::FromInts(DType dtype, std::vector<int64_t> shape,
                        absl::Span<const int64_t> values) {
  Tensor tensor(dtype, std::move(shape));
  KILN_CHECK(std::cmp_equal(tensor.size(), values.size()));
  int64_t offset = 0;
  for (int64_t value : values) {
    tensor.Set(offset++, Scalar::FromInt(dtype, value));
  }
  return tensor;
}

Tensor Tensor::FromDoubles(DType dtype, std::vector<int64_t> shape,
                           absl::Span<const double> values) {
  Tensor tensor(dtype, std::move(shape));
  KILN_CHECK(std::cmp_equal(tensor.size(), values.size()));
  int64_t offset = 0;
  for (double value : values) {
    tensor.Set(offset++, Scalar::FromDouble(dtype, value));
  }
  return tensor;
}

int64_t Tensor::size() const {
  uint64_t size = 1;
  for (int64_t extent : shape_) size *= extent;
  return static_cast<int64_t>(size);
}

int64_t Tensor::byte_size() const { return size() * ByteSize(dtype_); }

Scalar Tensor::Get(int64_t offset) const {
  const int bytes = ByteSize(dtype_);
  Scalar value{dtype_, 0};
  std::memcpy(&value.bits, data() + (offset * bytes), bytes);
  return value;
}

void Tensor::Set(int64_t offset, Scalar value) {
  KILN_CHECK(value.dtype == dtype_);
  const int bytes = ByteSize(dtype_);
  std::memcpy(mutable_data() + (offset * bytes), &value.bits, bytes);
}

std::string_view Tensor::GetString(int64_t offset) const {
  KILN_CHECK(dtype_ == DType::kString);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the slot holds a pointer.
  const auto* text = reinterpret_cast<const char*>(Get(offset).bits);
  return text == nullptr ? "" : text;
}

void Tensor::SetString(int64_t offset, std::string_view text) {
  static auto* interned = new absl::node_hash_set<std::string>;
  const char* kept = interned->emplace(text).first->c_str();
  Set(offset, {DType::kString, reinterpret_cast<uintptr_t>(kept)});
}

Tensor Tensor::Reshaped(std::vector<int64_t> shape) const {
  Tensor reshaped(dtype_, std::move(shape), data_);
  KILN_CHECK(reshaped.size() == size());
  return reshaped;
}

}  // namespace kiln
