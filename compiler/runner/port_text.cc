#include "compiler/runner/port_text.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "compiler/graph/dtype.h"
#include "compiler/importer/data_files.h"
#include "compiler/support/json.h"

namespace kiln {
namespace {

constexpr int64_t kShownValues = 10;
constexpr int64_t kShownScores = 5;

std::string FirstOf(int64_t count,
                    absl::FunctionRef<std::string(int64_t)> text_of) {
  if (count == 0) return "";
  std::string text = " ";
  for (int64_t i = 0; i < std::min(count, kShownValues); ++i) {
    absl::StrAppend(&text, i == 0 ? " " : ", ", text_of(i));
  }
  return absl::StrCat(text, count > kShownValues ? ", ...\n" : "\n");
}

std::string TopScores(const Tensor& tensor) {
  const int64_t count = tensor.size();
  const bool is_vector = std::ranges::count(tensor.shape(), count) == 1;
  if (!IsFloat(tensor.dtype()) || !is_vector || count < 2) return "";
  const auto score = [&](int64_t i) { return tensor.Get(i).ToDouble(); };
  std::vector<int64_t> order;
  for (int64_t i = 0; i < count; ++i) {
    if (!std::isnan(score(i))) order.push_back(i);
  }
  std::ranges::stable_sort(order, std::ranges::greater(), score);
  order.resize(std::min<int64_t>(std::ssize(order), kShownScores));
  const auto append = [&](std::string* text, int64_t i) {
    absl::StrAppend(text, i, " (", ElementText(tensor, i, 4), ")");
  };
  return absl::StrCat("  top: ", absl::StrJoin(order, ", ", append), "\n");
}

std::string TensorSummary(const Tensor& tensor) {
  return absl::StrCat(
      TypeText(tensor), "\n",
      FirstOf(tensor.size(), [&](int64_t i) { return ElementText(tensor, i); }),
      TopScores(tensor));
}

std::string SequenceSummary(const Tensor& data, const Tensor& shapes) {
  const auto elements = SplitSequence(data, shapes);
  if (!elements.ok()) return absl::StrCat(elements.status().message(), "\n");
  return absl::StrCat("sequence of ", elements->size(), " tensors\n",
                      FirstOf(std::ssize(*elements), [&](int64_t i) {
                        return TypeText((*elements)[i]);
                      }));
}

// Of the first map, if `values` holds several.
std::string Entries(const Tensor& keys, const Tensor& values) {
  return FirstOf(std::min(keys.size(), values.size()), [&](int64_t i) {
    return absl::StrCat(ElementText(keys, i), ": ", ElementText(values, i));
  });
}

std::string ValueSummary(const Port& port, const PortValue& value) {
  if (IsAbsent(port, value)) return "absent\n";
  const Tensor& first = value[port.optional ? 1 : 0];
  const Tensor& last = value.back();
  switch (port.kind) {
    case Port::Kind::kTensor:
      return TensorSummary(first);
    case Port::Kind::kSequence:
      return SequenceSummary(first, last);
    case Port::Kind::kMap:
      return absl::StrCat("map of ", first.size(), " entries\n",
                          Entries(first, last));
    case Port::Kind::kSequenceOfMaps:
      return absl::StrCat("sequence of ", last.shape().front(), " maps\n",
                          Entries(first, last));
  }
  return "";
}

}  // namespace

std::string TypeText(const Tensor& tensor) {
  return absl::StrCat(Info(tensor.dtype()).name, "[",
                      absl::StrJoin(tensor.shape(), ","), "]");
}

std::string ElementText(const Tensor& tensor, int64_t offset, int digits) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::kString) return JsonText(tensor.GetString(offset));
  const Scalar value = tensor.Get(offset);
  if (dtype == DType::kBool) return value.bits != 0 ? "true" : "false";
  if (IsFloat(dtype)) return absl::StrFormat("%.*g", digits, value.ToDouble());
  return IsSignedInteger(dtype) ? absl::StrCat(value.ToInt())
                                : absl::StrCat(value.bits);
}

std::string Summary(const Port& port, const PortValue& value) {
  return absl::StrCat(port.name, ": ", ValueSummary(port, value));
}

}  // namespace kiln
