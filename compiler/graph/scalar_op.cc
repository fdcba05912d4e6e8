#include "compiler/graph/scalar_op.h"

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

namespace kiln {
namespace {

constexpr auto kOpNames = std::to_array<std::string_view>({
    "constant", "dim", "load", "accumulator", "guard",   "select", "cast",
    "bitcast",  "neg", "abs",  "not",         "sqrt",    "floor",  "ceil",
    "round",    "add", "sub",  "mul",         "div",     "rem",    "min",
    "max",      "and", "or",   "xor",         "shl",     "shr",    "eq",
    "ne",       "lt",  "le",   "muladd",      "exp",     "expm1",  "log",
    "log1p",    "pow", "tanh", "erf",         "sigmoid", "sin",    "cos",
    "atan",
});
static_assert(kOpNames.size() == static_cast<size_t>(Op::kAtan) + 1);

}  // namespace

std::string_view Name(Op op) { return kOpNames[static_cast<size_t>(op)]; }

std::optional<Op> ParseOp(std::string_view name) {
  for (size_t i = 0; i < kOpNames.size(); ++i) {
    if (kOpNames[i] == name) return static_cast<Op>(i);
  }
  return std::nullopt;
}

bool IsComparison(Op op) { return op >= Op::kEq && op <= Op::kLe; }
bool IsTranscendental(Op op) { return op >= Op::kExp; }

std::string_view Name(Combiner combiner) {
  constexpr std::array<std::string_view, 4> kNames = {"sum", "product", "max",
                                                      "min"};
  return kNames[static_cast<size_t>(combiner)];
}

Op ToOp(Combiner combiner) {
  constexpr std::array kOps = {Op::kAdd, Op::kMul, Op::kMax, Op::kMin};
  return kOps[static_cast<size_t>(combiner)];
}

}  // namespace kiln
