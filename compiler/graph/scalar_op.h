#ifndef KILN_COMPILER_GRAPH_SCALAR_OP_H_
#define KILN_COMPILER_GRAPH_SCALAR_OP_H_

#include <cstdint>
#include <optional>
#include <string_view>

namespace kiln {

// The operations on elements, shared by graph expressions and the loop IR.
// Every one is total: none traps, and none has an undefined result.
enum class Op : uint8_t {
  // Only in graph expressions.
  kConstant,
  kDim,          // i64
  kLoad,         // operands are the i64 indices, which must be in range
  kAccumulator,  // in a Reduce's epilogue, the reduced value
  kGuard,        // as kSelect, but the side not chosen is not evaluated

  kSelect,
  // To float: nearest, ties to even; overflow gives infinity, or NaN in a type
  // without one, or the extreme value in a type with neither. Float to integer:
  // towards zero, saturating at the ends of i32 (i64, u32 and u64 for those
  // types) and then wrapping; NaN gives 0. Between integers: wraps. To bool:
  // "is not 0".
  kCast,
  kBitcast,  // between types of the same byte size

  kNeg,
  kAbs,
  kNot,  // logical on bool, bitwise on integers; so are kAnd, kOr and kXor
  kSqrt,
  kFloor,
  kCeil,
  kRound,  // ties to even

  kAdd,
  kSub,
  kMul,  // integers wrap
  kDiv,  // integers truncate; x / 0 is 0, and the lowest / -1 wraps
  kRem,  // sign of the dividend, as C's % and fmod; integer x % 0 is 0
  kMin,
  kMax,  // NaN if either is
  kAnd,
  kOr,
  kXor,
  kShl,
  kShr,  // kShr extends a signed type's sign; too far shifts all out
  kEq,
  kNe,
  kLt,
  kLe,
  kMulAdd,  // a * b + c, fused where the target does that fast

  // Expanded into the operations above before the loop IR.
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kPow,
  kTanh,
  kErf,
  kSigmoid,
  kSin,
  kCos,
  kAtan,
};

std::string_view Name(Op op);
std::optional<Op> ParseOp(std::string_view name);
bool IsComparison(Op op);
bool IsTranscendental(Op op);

// On bool, kMax is "any" and kMin is "all".
enum class Combiner : uint8_t { kSum, kProduct, kMax, kMin };

std::string_view Name(Combiner combiner);
Op ToOp(Combiner combiner);

}  // namespace kiln

#endif  // KILN_COMPILER_GRAPH_SCALAR_OP_H_
