#ifndef KILN_COMPILER_RUNNER_WIRE_H_
#define KILN_COMPILER_RUNNER_WIRE_H_

// Tensors as a bundle holds them, and the messages that pass between processes.
// web/host/wire.ts is the other end of those that go to Node.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "compiler/graph/dtype.h"
#include "compiler/graph/tensor.h"

namespace kiln {

// With 2- and 4-bit elements packed. Nothing if the size overflows.
std::optional<int64_t> BundleBytes(DType dtype,
                                   absl::Span<const int64_t> shape);
// A copy that owns its elements, and its strings' text.
Tensor CopyFromBundle(DType dtype, std::vector<int64_t> shape,
                      const void* data);

// These fail if the other end of the socket has gone.
bool SendAll(int socket, std::string_view bytes);
std::optional<std::string> ReceiveAll(int socket, size_t size);

// A message is a series of doubles and of counted runs of bytes.
class MessageWriter {
 public:
  MessageWriter& Number(double value);
  MessageWriter& Integer(int64_t value);  // below 2^53
  MessageWriter& Bytes(std::string_view bytes);
  MessageWriter& Add(const Tensor& tensor);

  std::string_view bytes() const { return bytes_; }
  // Whether the other end of the socket took it.
  bool Send(int socket) const;

 private:
  std::string bytes_;
};

class MessageReader {
 public:
  explicit MessageReader(std::string bytes) : bytes_(std::move(bytes)) {}
  // Nothing if the other end has gone.
  static std::optional<MessageReader> Receive(int socket);

  double Number();
  int64_t Integer();
  std::string_view Bytes();
  Tensor TensorOf(DType dtype);

 private:
  std::string_view Take(size_t count);

  std::string bytes_;
  size_t position_ = 0;
};

}  // namespace kiln

#endif  // KILN_COMPILER_RUNNER_WIRE_H_
