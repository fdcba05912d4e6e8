#include "compiler/importer/ops/lookup.h"

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "compiler/graph/expr.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/importer/ops/sorting.h"
#include "compiler/importer/ops/string_elements.h"

namespace kiln::importer {
namespace {

// Searches the keys of `positions` with a run-time function that takes `x` and
// then `tables`.
template <typename Key>
Value Search(GraphBuilder& b, const std::string& function, const Value& x,
             const std::map<Key, int64_t>& positions,
             std::vector<Value> tables) {
  tables.insert(tables.begin(), x);
  const Value places =
      b.Call(function, tables, {x.size(), std::ssize(positions)},
             {Value(DType::kI64, x.shape())})[0];
  std::vector<int64_t> order;
  bool in_order = true;
  for (const auto& [key, position] : positions) {
    in_order = in_order && position == std::ssize(order);
    order.push_back(position);
  }
  return in_order ? places : Lookup(b, places, ListOf(order), Dim(-1));
}

Value FindStrings(GraphBuilder& b, const Value& x, const Tensor& keys) {
  std::map<std::string_view, int64_t> positions;
  for (int64_t k = 0; k < keys.size(); ++k) positions[keys.GetString(k)] = k;
  std::string text;
  std::vector<int64_t> starts;
  for (const auto& [key, position] : positions) {
    starts.push_back(std::ssize(text));
    text.append(key).push_back('\0');
  }
  return Search(b, "find_strings", x, positions,
                {b.Constant(ListOf(starts)), TextBytes(b, text)});
}

Value FindNumbers(GraphBuilder& b, const Value& x, const Tensor& keys) {
  const auto wide_key = [](const Expr& number) {
    return Cast(DType::kI64, OrderKey(number));
  };
  std::map<int64_t, int64_t> positions;
  for (int64_t k = 0; k < keys.size(); ++k) {
    positions[wide_key(Expr(keys.Get(k))).AsConstant()->ToInt()] = k;
  }
  std::vector<int64_t> sorted;
  for (const auto& [key, position] : positions) sorted.push_back(key);
  return Search(b, "find_integers", MapElements(b, DType::kI64, x, wide_key),
                positions, {b.Constant(ListOf(sorted))});
}

}  // namespace

Tensor ListOf(absl::Span<const int64_t> values, DType dtype) {
  return Tensor::FromInts(dtype, {std::ssize(values)}, values);
}

Tensor ListOf(absl::Span<const double> values, DType dtype) {
  return Tensor::FromDoubles(dtype, {std::ssize(values)}, values);
}

Tensor ListOf(absl::Span<const std::string> values) {
  Tensor list(DType::kString, {std::ssize(values)});
  for (int64_t k = 0; k < list.size(); ++k) list.SetString(k, values[k]);
  return list;
}

Value Find(GraphBuilder& b, const Value& x, const Tensor& keys) {
  if (keys.size() == 0) return b.Fill(x.shape(), Dim(-1));
  return x.dtype() == DType::kString ? FindStrings(b, x, keys)
                                     : FindNumbers(b, x, keys);
}

Value Lookup(GraphBuilder& b, const Value& positions, const Tensor& values,
             const Expr& absent) {
  if (values.size() == 0) return b.Fill(positions.shape(), absent);
  const Value table = b.Constant(values.Reshaped({values.size()}));
  return MapElements(b, values.dtype(), positions, [&](const Expr& position) {
    return Select(Lt(position, 0), absent, table(Max(position, 0)));
  });
}

}  // namespace kiln::importer
