#ifndef KILN_COMPILER_TARGET_INSTRUCTIONS_H_
#define KILN_COMPILER_TARGET_INSTRUCTIONS_H_

#include <array>
#include <string_view>

#include "compiler/graph/dtype.h"

namespace kiln {

// A way to multiply and add. Each lane of the sum takes `depth` products.
struct ProductInstruction {
  std::string_view name;
  DType left;
  DType right;
  int depth;
  // Of the left operand that it takes at once. A vector of sums is then a
  // square, of that many rows and columns.
  int rows = 1;
  double cycles = 1;  // where a fused multiply-add takes 1
  // If not 0, it is exact only while no weight is beyond this either way.
  int largest_weight = 0;
  // The machine may take the left operand as signed, so a kernel must ask.
  bool either_sign = false;
  // Its operands fit in a u8 and an i8, so a kernel may ask for a better way.
  bool holds_bytes = false;
  // It adds pairs into i16, which hold a block of 32 bytes by 4-bit weights.
  bool short_sums = false;
  int spare_rows = 0;  // that a register tile gives up for its operands
  // If not 0, two of every so many steps share a multiplication.
  int paired_group = 0;
};

// Every target has this, for any type. Those of more depth add into i32.
inline constexpr ProductInstruction kMultiplyAdd = {
    .name = "fma", .left = DType::kF32, .right = DType::kF32, .depth = 1};
// Multiply-adds, with additions in place of a third of them, for cores that
// have adders beside their multipliers. analysis/paired.h explains it.
inline constexpr ProductInstruction kPairedThirds = {.name = "paired_thirds",
                                                     .left = DType::kF32,
                                                     .right = DType::kF32,
                                                     .depth = 1,
                                                     .cycles = 0.75,
                                                     .paired_group = 3};
// With 16 registers, the loads leave time for only a quarter.
inline constexpr ProductInstruction kPairedQuarters = {
    .name = "paired_quarters",
    .left = DType::kF32,
    .right = DType::kF32,
    .depth = 1,
    .cycles = 0.87,
    .paired_group = 4};
// pmaddwd, i32x4.dot_i16x8_s, SMLAD
inline constexpr ProductInstruction kDotI16 = {.name = "dot_i16",
                                               .left = DType::kI16,
                                               .right = DType::kI16,
                                               .depth = 2,
                                               .cycles = 1.2};
// Two widening multiply-adds, as NEON's SMLAL.
inline constexpr ProductInstruction kWidenI16 = {.name = "widen_i16",
                                                 .left = DType::kI16,
                                                 .right = DType::kI16,
                                                 .depth = 2,
                                                 .cycles = 3};
// VNNI
inline constexpr ProductInstruction kDotU8I8 = {
    .name = "dot_u8_i8", .left = DType::kU8, .right = DType::kI8, .depth = 4};
// The same the other way round.
inline constexpr ProductInstruction kDotI8U8 = {
    .name = "dot_i8_u8", .left = DType::kI8, .right = DType::kU8, .depth = 4};
// pmaddubsw, i16x8.relaxed_dot_i8x16_i7x16_s
inline constexpr ProductInstruction kPairsI8U4 = {.name = "pairs_i8_u4",
                                                  .left = DType::kI8,
                                                  .right = DType::kU8,
                                                  .depth = 4,
                                                  .cycles = 1.2,
                                                  .largest_weight = 15,
                                                  .short_sums = true};
// SDOT
inline constexpr ProductInstruction kDotI8 = {
    .name = "dot_i8", .left = DType::kI8, .right = DType::kI8, .depth = 4};
// pmaddubsw, which saturates. It takes two steps, and a register for the
// constant of the second.
inline constexpr ProductInstruction kDotU8I7 = {.name = "dot_u8_i7",
                                                .left = DType::kU8,
                                                .right = DType::kI8,
                                                .depth = 4,
                                                .cycles = 2,
                                                .largest_weight = 64,
                                                .spare_rows = 1};
// Relaxed SIMD's. It takes two steps, and engines would spill a sum for the
// constant of the second.
inline constexpr ProductInstruction kRelaxedDot = {.name = "relaxed_dot",
                                                   .left = DType::kU8,
                                                   .right = DType::kI8,
                                                   .depth = 4,
                                                   .cycles = 2,
                                                   .largest_weight = 64,
                                                   .either_sign = true,
                                                   .spare_rows = 1};
// `dot_i16`, unless the engine's relaxed product of bytes turns out never to
// saturate, as on VNNI and SDOT. That then takes two steps at once.
inline constexpr ProductInstruction kRelaxedPairs = {.name = "relaxed_pairs",
                                                     .left = DType::kI16,
                                                     .right = DType::kI16,
                                                     .depth = 2,
                                                     .cycles = 1.1,
                                                     .holds_bytes = true};
// SMMLA, of Arm's i8mm
inline constexpr ProductInstruction kMatrixI8 = {.name = "matrix_i8",
                                                 .left = DType::kI8,
                                                 .right = DType::kI8,
                                                 .depth = 8,
                                                 .rows = 2,
                                                 .spare_rows = 2};

inline constexpr std::array kProductInstructions = {
    &kMultiplyAdd, &kPairedThirds, &kPairedQuarters, &kDotI16, &kWidenI16,
    &kDotU8I8,     &kDotI8U8,      &kPairsI8U4,      &kDotI8,  &kDotU8I7,
    &kRelaxedDot,  &kRelaxedPairs, &kMatrixI8};

// Null if there is none of that name.
constexpr const ProductInstruction* FindInstruction(std::string_view name) {
  for (const ProductInstruction* instruction : kProductInstructions) {
    if (instruction->name == name) return instruction;
  }
  return nullptr;
}

}  // namespace kiln

#endif  // KILN_COMPILER_TARGET_INSTRUCTIONS_H_
