// Shapes and indices: the functions of dim.h that take several Dims.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/types/span.h"
#include "compiler/graph/dim.h"
#include "compiler/support/check.h"

namespace kiln {

Dim Product(absl::Span<const Dim> dims) {
  Dim product = 1;
  for (Dim dim : dims) product = product * dim;
  return product;
}

std::optional<std::vector<int64_t>> AsConstants(absl::Span<const Dim> dims) {
  std::vector<int64_t> sizes;
  for (Dim dim : dims) {
    if (!dim.is_constant()) return std::nullopt;
    sizes.push_back(dim.constant());
  }
  return sizes;
}

Shape MakeShape(absl::Span<const int64_t> sizes) {
  return {sizes.begin(), sizes.end()};
}

std::string ToString(absl::Span<const Dim> shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ","), "]");
}

Index Axes(absl::Span<const Dim> extents, int first) {
  Index axes;
  for (Dim extent : extents) axes.push_back(Dim::Axis(first++, extent));
  return axes;
}

Dim Linearize(absl::Span<const Dim> index, absl::Span<const Dim> shape) {
  KILN_CHECK(index.size() == shape.size());
  Dim offset;
  for (size_t i = 0; i < index.size(); ++i) {
    offset = (offset * shape[i]) + index[i];
  }
  return offset;
}

Index Delinearize(Dim offset, absl::Span<const Dim> shape) {
  Index index;
  Dim outer;
  for (size_t i = 0; i < shape.size(); ++i) {
    const Dim quotient = FloorDiv(offset, Product(shape.subspan(i + 1)));
    index.push_back(quotient - (outer * shape[i]));
    outer = quotient;
  }
  return index;
}

Index ReshapeIndex(absl::Span<const Dim> index, absl::Span<const Dim> from,
                   absl::Span<const Dim> to) {
  KILN_CHECK(index.size() == from.size());
  Index result(to.size());
  size_t from_end = from.size();
  size_t to_end = to.size();
  // Converts the axes from these on, up to those already done. Axes of size 1
  // keep the index 0.
  const auto convert = [&](size_t from_begin, size_t to_begin) {
    while (to_begin < to_end && to[to_begin] == 1) ++to_begin;
    const size_t count = from_end - from_begin;
    const Index group = Delinearize(Linearize(index.subspan(from_begin, count),
                                              from.subspan(from_begin, count)),
                                    to.subspan(to_begin, to_end - to_begin));
    for (size_t i = 0; i < group.size(); ++i) result[to_begin + i] = group[i];
    from_end = from_begin;
    to_end = to_begin;
  };
  for (size_t i = from.size(); i-- > 1;) {
    const Dim size = Product(from.subspan(i, from_end - i));
    Dim other = 1;
    for (size_t j = to_end; j-- > 0;) {
      other = other * to[j];
      if (other == size) {
        convert(i, j);
        break;
      }
    }
  }
  convert(0, 0);
  return result;
}

}  // namespace kiln
