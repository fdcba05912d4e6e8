#include "compiler/importer/ops/signature.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "compiler/importer/op_context.h"

namespace kiln::importer {
namespace {

bool Allows(char letter, DType type) {
  switch (absl::ascii_tolower(letter)) {
    case 'f':
      return IsFloat(type);
    case 'i':
      return IsInteger(type);
    default:
      return type != DType::kString;
  }
}

}  // namespace

absl::Status CheckSignature(const OpContext& op, std::string_view signature) {
  const auto letters = static_cast<int>(signature.size());
  for (int k = 0; k < std::max(letters, op.input_count()); ++k) {
    const char letter = k < letters ? signature[k] : 'n';
    const Value input = op.input(k);
    if (!input && absl::ascii_isupper(letter)) {
      return Invalid("input ", k, " is missing");
    }
    if (input && !Allows(letter, input.dtype())) {
      return Invalid("input ", k, " cannot be ", input.TypeString());
    }
  }
  return absl::OkStatus();
}

}  // namespace kiln::importer
