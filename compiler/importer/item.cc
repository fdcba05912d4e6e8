#include "compiler/importer/item.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace kiln::importer {

ElementShape ElementShape::Of(const Shape& shape) {
  ElementShape result = {.state = State::kOneRank};
  for (const Dim dim : shape) {
    result.dims.push_back(dim.has_runtime_symbols() ? std::nullopt
                                                    : std::optional(dim));
  }
  return result;
}

ElementShape ElementShape::JoinedWith(const ElementShape& other) const {
  if (state == State::kNoElements) return other;
  if (other.state == State::kNoElements) return *this;
  if (state != other.state || dims.size() != other.dims.size()) {
    return {.state = State::kAnyRank};
  }
  ElementShape result = *this;
  for (size_t k = 0; k < dims.size(); ++k) {
    if (dims[k] != other.dims[k]) result.dims[k].reset();
  }
  return result;
}

Item Item::OfTensor(const Value& value) {
  return {.tensors = {value}, .dtype = value.dtype()};
}

Item Item::OfList(DType dtype, std::vector<Value> elements) {
  return {.kind = Port::Kind::kSequence,
          .tensors = std::move(elements),
          .dtype = dtype,
          .listed = true};
}

Item Item::OfSequence(const Value& data, const Value& shapes,
                      ElementShape elements) {
  return {.kind = Port::Kind::kSequence,
          .tensors = {data, shapes},
          .dtype = data.dtype(),
          .elements = std::move(elements)};
}

Item Item::OfMap(const Value& keys, const Value& values) {
  return {.kind = Port::Kind::kMap,
          .tensors = {keys, values},
          .dtype = values.dtype()};
}

Item Item::OfMaps(const Value& keys, const Value& values) {
  Item item = OfMap(keys, values);
  item.kind = Port::Kind::kSequenceOfMaps;
  return item;
}

std::string Item::TypeString() const {
  if (!exists()) return "nothing";
  std::string text(Info(dtype).name);
  if (kind == Port::Kind::kTensor) text = tensor().TypeString();
  if (kind == Port::Kind::kMap || kind == Port::Kind::kSequenceOfMaps) {
    text = absl::StrCat("map(", Info(keys().dtype()).name, ",", text, ")");
  }
  if (kind == Port::Kind::kSequence || kind == Port::Kind::kSequenceOfMaps) {
    text = absl::StrCat("sequence(", text, ")");
  }
  return present ? absl::StrCat("optional(", text, ")") : text;
}

Item Unlist(GraphBuilder& b, const Item& item) {
  if (!item.listed) return item;
  int width = 1;
  for (const Value& element : item.tensors) {
    width = std::max(width, element.rank() + 1);
  }
  std::vector<Value> parts;
  std::vector<Dim> rows;
  ElementShape elements;
  for (const Value& element : item.tensors) {
    parts.push_back(b.Reshape(element, {element.size()}));
    rows.emplace_back(element.rank());
    rows.insert(rows.end(), element.shape().begin(), element.shape().end());
    rows.resize(parts.size() * width, 1);
    elements = elements.JoinedWith(ElementShape::Of(element.shape()));
  }
  Item result = Item::OfSequence(
      parts.empty() ? b.Fill({0}, Zero(b, item.dtype)) : b.Concat(parts, 0),
      b.Reshape(b.Vector(rows), {std::ssize(parts), width}), elements);
  result.present = item.present;
  return result;
}

std::vector<Value> TensorsOf(const Item& item) {
  std::vector<Value> tensors = item.tensors;
  if (item.present) tensors.insert(tensors.begin(), item.present);
  return tensors;
}

Expr Zero(GraphBuilder& b, DType dtype) {
  if (dtype != DType::kString) return Expr(Scalar{dtype, 0});
  return Load(b.Constant(Tensor(DType::kString, {})), Index{});
}

}  // namespace kiln::importer
