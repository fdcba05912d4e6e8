#include "compiler/kernels/engine_bytes.h"

#include <cstdint>
#include <vector>

namespace kiln::kernels {
namespace {

using loops::Reg;

// The sum of four equal products.
Reg Try(loops::LoopBuilder& b, DType type, int left, int right) {
  return b.Extract(
      b.Dot(b.Int({DType::kI32, 4}, 0), b.Int({type, 16}, left),
            b.Int({DType::kI8, 16}, right), loops::DotKind::kSmall),
      0);
}

}  // namespace

Reg SmallDotIsUnsigned(loops::LoopBuilder& b) {
  return b.Less(b.Int({DType::kI32}, 0), Try(b, DType::kU8, 128, 1));
}

Reg DotIsExact(loops::LoopBuilder& b, bool is_signed) {
  const int largest = is_signed ? INT8_MIN : UINT8_MAX;
  return b.Apply(Op::kEq,
                 {Try(b, DType::kI8, static_cast<int8_t>(largest), INT8_MIN),
                  b.Int({DType::kI32}, int64_t{4} * largest * INT8_MIN)});
}

Reg LoadQuad(loops::LoopBuilder& b, Reg address, int lanes) {
  const Reg bytes =
      b.Bitcast({DType::kI8, 4 * lanes},
                b.Splat(b.Load({DType::kI64}, address), lanes / 2));
  std::vector<int64_t> picks(bytes.type.lanes);
  for (int lane = 0; lane < bytes.type.lanes; ++lane) {
    picks[lane] = int64_t{2} * (lane % 4);
  }
  return b.Shuffle(bytes, bytes, picks);
}

std::vector<Reg> JoinPairs(loops::LoopBuilder& b, Reg first, Reg second,
                           int lanes) {
  const int columns = first.type.lanes / 2;
  first = b.Bitcast({DType::kI16, columns}, first);
  second = b.Bitcast(first.type, second);
  std::vector<Reg> quads;
  for (int start = 0; start < columns; start += lanes) {
    std::vector<int64_t> picks;
    for (int column = start; column < start + lanes; ++column) {
      picks.insert(picks.end(), {column, columns + column});
    }
    quads.push_back(
        b.Bitcast({DType::kI8, 4 * lanes}, b.Shuffle(first, second, picks)));
  }
  return quads;
}

}  // namespace kiln::kernels
