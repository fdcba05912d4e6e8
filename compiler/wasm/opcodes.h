#ifndef KILN_COMPILER_WASM_OPCODES_H_
#define KILN_COMPILER_WASM_OPCODES_H_

// The instructions of WebAssembly that Kiln uses, by their numbers in its
// binary format.

#include <bit>
#include <cstdint>

namespace kiln::wasm {

enum class ValueType : uint8_t {
  kNone = 0x40,
  kV128 = 0x7b,
  kF64 = 0x7c,
  kF32 = 0x7d,
  kI64 = 0x7e,
  kI32 = 0x7f,
};

// An instruction with a prefix byte has one of these added to its number.
inline constexpr int kSimdBase = 0x100;
inline constexpr int kMiscBase = 0x400;

// A comment "+n" names the instructions that follow one, for Plus().
enum Code : uint16_t {
  kUnreachable = 0x00,
  kLoop = 0x03,
  kIf = 0x04,
  kElse = 0x05,
  kEnd = 0x0b,
  kBr = 0x0c,
  kBrIf = 0x0d,
  kReturn = 0x0f,
  kCall = 0x10,
  kCallIndirect = 0x11,
  kDrop = 0x1a,
  kSelect = 0x1b,
  kLocalGet = 0x20,
  kLocalSet = 0x21,
  kLocalTee = 0x22,
  kGlobalGet = 0x23,
  kGlobalSet = 0x24,
  kLoad = 0x28,    // +1 i64, +2 f32, +3 f64
  kLoad8 = 0x2c,   // +1 unsigned
  kLoad16 = 0x2e,  // +1 unsigned
  kStore = 0x36,   // +1 i64, +2 f32, +3 f64
  kStore8 = 0x3a,
  kStore16 = 0x3b,
  kConst = 0x41,  // +1 i64, +2 f32, +3 f64

  // On i32 or f32. The encoder writes the 64-bit form for such operands.
  kEqz = 0x45,
  kEq,
  kNe,
  kLtS,
  kLtU,
  kGtS,
  kGtU,
  kLeS,
  kLeU,
  kGeS,
  kGeU,
  kFloatEq = 0x5b,
  kFloatNe,
  kFloatLt,
  kFloatLe = 0x5f,
  kAdd = 0x6a,
  kSub,
  kMul,
  kDivS,
  kDivU,
  kRemS,
  kRemU,
  kAnd,
  kOr,
  kXor,
  kShl,
  kShrS,
  kShrU,
  kFloatAbs = 0x8b,
  kFloatNeg,
  kFloatCeil,
  kFloatFloor,
  kFloatNearest = 0x90,
  kFloatSqrt,
  kFloatAdd,
  kFloatSub,
  kFloatMul,
  kFloatDiv,

  kWrap = 0xa7,
  kExtend = 0xac,  // +1 unsigned
  kToF32 = 0xb2,   // +1 unsigned, +2 from 64 bits
  kDemote = 0xb6,
  kToF64 = 0xb7,  // as kToF32
  kPromote = 0xbb,
  kReinterpret = 0xbc,  // as i32; +1 i64, +2 f32, +3 f64
  kExtend8 = 0xc0,
  kExtend16 = 0xc1,

  kVectorLoad = kSimdBase,
  kLoadExtend,                 // of 8 bits; +1 unsigned, +2 of 16, +4 of 32
  kLoadSplat = kSimdBase + 7,  // + Log2(bytes)
  kVectorStore = kSimdBase + 0x0b,
  kVectorConst,
  kShuffle,
  kSwizzle,
  kSplat,                        // + Log2(bytes); +4 f32, +5 f64
  kExtract8 = kSimdBase + 0x15,  // +1 unsigned
  kReplace8 = kSimdBase + 0x17,
  kExtract16,  // +1 unsigned
  kReplace16 = kSimdBase + 0x1a,
  kExtract32,  // +2 i64, +4 f32, +6 f64
  kReplace32,  // likewise
  kLastReplace = kSimdBase + 0x22,
  kLanesEq,  // of i8, in the order of kEq; +10 i16, +20 i32
  kFloatLanesEq = kSimdBase + 0x41,  // in the order of kFloatEq; +6 f64
  kVectorNot = kSimdBase + 0x4d,
  kVectorAnd,
  kVectorOr = kSimdBase + 0x50,
  kVectorXor,
  kBitSelect,
  kAnyTrue,
  kLoadLane,                      // + Log2(bytes)
  kStoreLane = kSimdBase + 0x58,  // + Log2(bytes)
  kLoad32Zero = kSimdBase + 0x5c,
  kLoad64Zero,
  kDemoteLanes,
  kPromoteLanes,

  // With results in i8 lanes. OnLanes() gives those for wider ones.
  kLanesAbs = kSimdBase + 0x60,
  kLanesNeg,
  kAllTrue = kSimdBase + 0x63,
  kNarrow = kSimdBase + 0x65,     // +1 unsigned
  kExtendLow = kSimdBase + 0x67,  // +1 high, +2 unsigned
  kLanesShl = kSimdBase + 0x6b,
  kLanesShr,  // +1 unsigned
  kLanesAdd = kSimdBase + 0x6e,
  kLanesSub = kSimdBase + 0x71,
  kLanesMul = kSimdBase + 0x75,
  kLanesMin,                     // +1 unsigned
  kLanesMax = kSimdBase + 0x78,  // +1 unsigned

  kF32Ceil = kSimdBase + 0x67,
  kF32Floor,
  kF32Nearest = kSimdBase + 0x6a,
  kF64Ceil = kSimdBase + 0x74,
  kF64Floor,
  kF64Nearest = kSimdBase + 0x94,
  kDotPairs = kSimdBase + 0xba,
  kI64Eq = kSimdBase + 0xd6,  // +1 not equal, +2 less, +4 less or equal

  // Of f32; +12 f64.
  kFloatLanesAbs = kSimdBase + 0xe0,
  kFloatLanesNeg,
  kFloatLanesSqrt = kSimdBase + 0xe3,
  kFloatLanesAdd,
  kFloatLanesSub,
  kFloatLanesMul,
  kFloatLanesDiv,
  kPseudoMin = kSimdBase + 0xea,
  kPseudoMax,

  // Each +1 unsigned.
  kF32LanesToI32 = kSimdBase + 0xf8,
  kI32LanesToF32 = kSimdBase + 0xfa,
  kF64LanesToI32 = kSimdBase + 0xfc,
  kI32LanesToF64 = kSimdBase + 0xfe,

  kRelaxedMultiplyAdd = kSimdBase + 0x105,  // +2 f64
  kRelaxedSelect = kSimdBase + 0x109,       // + Log2(bytes)
  kRelaxedDotI8 = kSimdBase + 0x112,
  kRelaxedDotI8Add,

  kTruncate = kMiscBase,  // f32 to i32; +1 unsigned, +2 from f64, +4 to i64
  kMemoryCopy = kMiscBase + 10,
  kMemoryFill,

  kAddress,  // no instruction: an i32.const that the linker fills in
};

constexpr Code Plus(Code code, int distance) {
  return static_cast<Code>(int{code} + distance);
}

constexpr int Log2(int bytes) {
  return std::countr_zero(static_cast<unsigned>(bytes));
}

constexpr Code OnLanes(Code code, int lane_bytes) {
  return Plus(code, 0x20 * Log2(lane_bytes));
}

// 0 to 3, in the order i32, i64, f32, f64.
constexpr int Rank(ValueType type) {
  return static_cast<int>(ValueType::kI32) - static_cast<int>(type);
}

constexpr bool IsWide(ValueType type) {
  return type == ValueType::kI64 || type == ValueType::kF64;
}

constexpr bool IsLoad(Code code) {
  return (code >= kLoad && code < kStore) ||
         (code >= kVectorLoad && code < kVectorStore) ||
         (code >= kLoadLane && code < kStoreLane) || code == kLoad32Zero ||
         code == kLoad64Zero;
}

constexpr bool IsStore(Code code) {
  return (code >= kStore && code <= kStore16) || code == kVectorStore ||
         (code >= kStoreLane && code < kLoad32Zero);
}

}  // namespace kiln::wasm

#endif  // KILN_COMPILER_WASM_OPCODES_H_
