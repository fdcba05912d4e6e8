#ifndef KILN_COMPILER_GRAPH_TENSOR_H_
#define KILN_COMPILER_GRAPH_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "compiler/graph/dtype.h"

namespace kiln {

// Dense row-major elements with a known shape. Copies share the elements.
class Tensor {
 public:
  Tensor() = default;
  Tensor(DType dtype, std::vector<int64_t> shape);  // zeros, or empty strings
  // Over memory that `data` keeps alive, such as a mapped file. It need not be
  // aligned, so read it with memcpy or Get.
  Tensor(DType dtype, std::vector<int64_t> shape,
         std::shared_ptr<std::byte> data);

  static Tensor FromInts(DType dtype, std::vector<int64_t> shape,
                         absl::Span<const int64_t> values);
  static Tensor FromDoubles(DType dtype, std::vector<int64_t> shape,
                            absl::Span<const double> values);

  DType dtype() const { return dtype_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  int64_t size() const;  // in elements
  int64_t byte_size() const;
  const std::byte* data() const { return data_.get(); }
  std::byte* mutable_data() { return data_.get(); }

  Scalar Get(int64_t offset) const;
  void Set(int64_t offset, Scalar value);
  std::string_view GetString(int64_t offset) const;
  // The text is interned for the life of the process.
  void SetString(int64_t offset, std::string_view text);

  Tensor Reshaped(std::vector<int64_t> shape) const;

 private:
  DType dtype_ = DType::kF32;
  std::vector<int64_t> shape_;
  std::shared_ptr<std::byte> data_;
};

}  // namespace kiln

#endif  // KILN_COMPILER_GRAPH_TENSOR_H_
