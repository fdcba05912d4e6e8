#ifndef KILN_COMPILER_IMPORTER_OPS_SIGNATURE_H_
#define KILN_COMPILER_IMPORTER_OPS_SIGNATURE_H_

// Rows for onnxruntime's operators, which have no schema to be checked against.

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>

#include "compiler/importer/op_context.h"
#include "compiler/support/status.h"

namespace kiln::importer {

// A signature has a letter for each input, in capitals if it is required: f for
// floats, i for integers, and n, as for any further input, for numbers or bool.
absl::Status CheckSignature(const OpContext& op, std::string_view signature);

template <size_t Size>
struct Signature {
  // NOLINTNEXTLINE(google-explicit-constructor)
  constexpr Signature(const char (&text)[Size]) {
    std::copy_n(text, Size, letters.begin());
  }
  std::array<char, Size> letters{};
};

template <Lowering Lower, Signature Inputs>
absl::Status Checked(OpContext& op) {
  KILN_RETURN_IF_ERROR(CheckSignature(op, Inputs.letters.data()));
  return Lower(op);
}

template <Lowering Lower, Signature Inputs>
constexpr Operator Microsoft(std::string_view name,
                             std::string_view limits = "") {
  return {name, Checked<Lower, Inputs>, limits, "com.microsoft"};
}

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_OPS_SIGNATURE_H_
