#include "compiler/runner/wire.h"

#include <sys/socket.h>
#include <sys/types.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "compiler/importer/data_files.h"
#include "compiler/support/check.h"

namespace kiln {
namespace {

// Repeats send or recv until all bytes have gone through.
template <typename Byte, typename Transfer>
bool TransferAll(int socket, Byte* data, size_t size, Transfer transfer) {
  while (size > 0) {
    const ssize_t count = transfer(socket, data, size, MSG_NOSIGNAL);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    data += count;
    size -= count;
  }
  return true;
}

}  // namespace

bool SendAll(int socket, std::string_view bytes) {
  return TransferAll(socket, bytes.data(), bytes.size(), send);
}

std::optional<std::string> ReceiveAll(int socket, size_t size) {
  std::string bytes(size, '\0');
  if (!TransferAll(socket, bytes.data(), size, recv)) return std::nullopt;
  return bytes;
}

std::optional<int64_t> BundleBytes(DType dtype,
                                   absl::Span<const int64_t> shape) {
  if (std::ranges::count(shape, 0) > 0) return 0;
  int64_t bits = IsPacked(dtype) ? Info(dtype).bits : 8 * ByteSize(dtype);
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bits, size, &bits)) {
      return std::nullopt;
    }
  }
  return bits / 8 + (bits % 8 == 0 ? 0 : 1);
}

Tensor CopyFromBundle(DType dtype, std::vector<int64_t> shape,
                      const void* data) {
  const std::optional<int64_t> bytes = BundleBytes(dtype, shape);
  if (!bytes) KILN_BUG("an output has an impossible shape");
  if (IsPacked(dtype)) {
    return UnpackBits(CopyFromBundle(DType::kU8, {*bytes}, data), dtype,
                      std::move(shape));
  }
  Tensor tensor(dtype, std::move(shape));
  if (dtype == DType::kString) {
    const int64_t count = tensor.size();
    for (int64_t i = 0; i < count; ++i) {
      const char* text = static_cast<const char* const*>(data)[i];
      tensor.SetString(i, text == nullptr ? "" : text);
    }
  } else if (*bytes > 0) {
    std::memcpy(tensor.mutable_data(), data, *bytes);
  }
  return tensor;
}

MessageWriter& MessageWriter::Number(double value) {
  bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  return *this;
}

MessageWriter& MessageWriter::Integer(int64_t value) {
  return Number(static_cast<double>(value));
}

MessageWriter& MessageWriter::Bytes(std::string_view bytes) {
  Integer(std::ssize(bytes));
  bytes_.append(bytes);
  return *this;
}

MessageWriter& MessageWriter::Add(const Tensor& tensor) {
  Integer(std::ssize(tensor.shape()));
  for (const int64_t size : tensor.shape()) Integer(size);
  if (tensor.dtype() == DType::kString) {
    const int64_t count = tensor.size();
    for (int64_t i = 0; i < count; ++i) Bytes(tensor.GetString(i));
    return *this;
  }
  const Tensor packed = PackBits(tensor);
  return Bytes({reinterpret_cast<const char*>(packed.data()),
                static_cast<size_t>(packed.byte_size())});
}

bool MessageWriter::Send(int socket) const {
  return SendAll(socket, MessageWriter().Integer(std::ssize(bytes_)).bytes_) &&
         SendAll(socket, bytes_);
}

std::optional<MessageReader> MessageReader::Receive(int socket) {
  std::optional<std::string> bytes = ReceiveAll(socket, sizeof(double));
  if (bytes) bytes = ReceiveAll(socket, MessageReader(*bytes).Integer());
  if (!bytes) return std::nullopt;
  return MessageReader(*std::move(bytes));
}

std::string_view MessageReader::Take(size_t count) {
  KILN_CHECK(count <= bytes_.size() - position_);
  position_ += count;
  return std::string_view(bytes_).substr(position_ - count, count);
}

double MessageReader::Number() {
  double value = 0;
  Take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

int64_t MessageReader::Integer() { return static_cast<int64_t>(Number()); }

std::string_view MessageReader::Bytes() { return Take(Integer()); }

Tensor MessageReader::TensorOf(DType dtype) {
  std::vector<int64_t> shape(Integer());
  for (int64_t& size : shape) size = Integer();
  if (dtype != DType::kString) {
    const std::string_view bytes = Bytes();
    KILN_CHECK(BundleBytes(dtype, shape) == std::ssize(bytes));
    return CopyFromBundle(dtype, std::move(shape), bytes.data());
  }
  Tensor tensor(dtype, std::move(shape));
  const int64_t count = tensor.size();
  for (int64_t i = 0; i < count; ++i) tensor.SetString(i, Bytes());
  return tensor;
}

}  // namespace kiln
