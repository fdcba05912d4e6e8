// Looks a vector of bytes up in a table of 256, by shuffling its rows of 16.

#include <cstddef>
#include <vector>

#include "compiler/codegen/arithmetic.h"
#include "compiler/support/check.h"
#include "compiler/target/resolve.h"
#include "llvm/IR/IntrinsicsAArch64.h"
#include "llvm/IR/IntrinsicsX86.h"

namespace kiln::codegen {
namespace {

namespace intrinsic = llvm::Intrinsic;
using llvm::Value;

constexpr int kRow = 16;

Value* LoadRow(llvm::IRBuilder<>& b, Value* table, int row) {
  return b.CreateAlignedLoad(
      llvm::FixedVectorType::get(b.getInt8Ty(), kRow),
      b.CreateConstInBoundsGEP1_32(b.getInt8Ty(), table, row * kRow),
      llvm::Align(1));
}

}  // namespace

Value* Arithmetic::LookUp(Value* table, Value* indices) {
  const int lanes = LanesOf(indices);
  KILN_CHECK(target_.has_byte_lookup && lanes % kRow == 0);
  const bool x86 = target_.family == Target::Family::kX86;
  int part = x86 && lanes % 32 == 0 ? 32 : kRow;
  if (lanes % 64 == 0 && HasFeature(target_, "avx512bw")) part = 64;
  return InParts(lanes / part, {indices}, [&](Values p) {
    return x86 ? LookUpOnX86(table, p[0]) : LookUpOnArm(table, p[0]);
  });
}

// A shuffle goes by an index's low four bits, and gives 0 if its highest is
// set. The three between choose among the results.
Value* Arithmetic::LookUpOnX86(Value* table, Value* indices) {
  const int lanes = LanesOf(indices);
  llvm::Type* type = indices->getType();
  const intrinsic::ID id = lanes == 64   ? intrinsic::x86_avx512_pshuf_b_512
                           : lanes == 32 ? intrinsic::x86_avx2_pshuf_b
                                         : intrinsic::x86_ssse3_pshuf_b_128;
  std::vector<int> repeated(lanes);
  for (int lane = 0; lane < lanes; ++lane) repeated[lane] = lane % kRow;
  const auto pick = [&](int row, Value* by) {
    return b_.CreateIntrinsic(
        type, id,
        {b_.CreateShuffleVector(LoadRow(b_, table, row), repeated), by});
  };
  Value* flipped = b_.CreateXor(indices, 0x80);
  std::vector<Value*> found;
  for (int row = 0; row < kRow / 2; ++row) {
    found.push_back(
        b_.CreateOr(pick(row, indices), pick(row + kRow / 2, flipped)));
  }
  for (int bit = 4; found.size() > 1; ++bit) {
    Value* is_set = b_.CreateIsNeg(b_.CreateShl(indices, 7 - bit));
    for (size_t k = 0; k < found.size() / 2; ++k)
      found[k] = b_.CreateSelect(is_set, found[2 * k + 1], found[2 * k]);
    found.resize(found.size() / 2);
  }
  return found[0];
}

// Each instruction takes four rows, and leaves alone a lane that is past them.
Value* Arithmetic::LookUpOnArm(Value* table, Value* indices) {
  llvm::Type* type = indices->getType();
  Value* result = llvm::Constant::getNullValue(type);
  for (int row = 0; row < kRow; row += 4) {
    std::vector<Value*> operands = {result};
    for (int k = 0; k < 4; ++k) operands.push_back(LoadRow(b_, table, row + k));
    operands.push_back(
        b_.CreateSub(indices, llvm::ConstantInt::get(type, row * kRow)));
    result = b_.CreateIntrinsic(type, intrinsic::aarch64_neon_tbx4, operands);
  }
  return result;
}

}  // namespace kiln::codegen
