#include "compiler/graph/value.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/graph/dim.h"
#include "compiler/graph/dtype.h"
#include "compiler/graph/expr.h"
#include "compiler/graph/tensor.h"
#include "compiler/support/check.h"

namespace kiln {
namespace {

int64_t NextId() {
  static int64_t count = 0;
  return count++;
}

}  // namespace

struct Value::Rep {
  DType dtype;
  Shape shape;
  std::optional<Tensor> constant;
  std::optional<std::vector<Expr>> elements;
  int64_t id = NextId();
};

Value::Value(DType dtype, Shape shape)
    : rep_(std::make_shared<Rep>(
          Rep{.dtype = dtype, .shape = std::move(shape)})) {}

Value::Value(Tensor constant)
    : rep_(std::make_shared<Rep>(Rep{.dtype = constant.dtype(),
                                     .shape = MakeShape(constant.shape()),
                                     .constant = std::move(constant)})) {
  KILN_CHECK(dtype() != DType::kString);
}

Value::Value(DType dtype, Shape shape, std::vector<Expr> elements)
    : rep_(std::make_shared<Rep>(Rep{.dtype = dtype,
                                     .shape = std::move(shape),
                                     .elements = std::move(elements)})) {
  KILN_CHECK(size() == std::ssize(*this->elements()));
}

DType Value::dtype() const { return rep_->dtype; }
const Shape& Value::shape() const { return rep_->shape; }
int Value::rank() const { return static_cast<int>(rep_->shape.size()); }

Dim Value::dim(int axis) const {
  KILN_CHECK(axis >= -rank() && axis < rank());
  return rep_->shape[axis < 0 ? axis + rank() : axis];
}

Dim Value::size() const { return Product(shape()); }
Dim Value::byte_size() const { return size() * ByteSize(dtype()); }

const Tensor* Value::constant() const {
  const std::optional<Tensor>& constant = rep_->constant;
  return constant ? &*constant : nullptr;
}

const std::vector<Expr>* Value::elements() const {
  const std::optional<std::vector<Expr>>& elements = rep_->elements;
  return elements ? &*elements : nullptr;
}

int64_t Value::id() const { return rep_->id; }

std::string Value::TypeString() const {
  return absl::StrCat(Info(dtype()).name, ToString(shape()));
}

}  // namespace kiln
