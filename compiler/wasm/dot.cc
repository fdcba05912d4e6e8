// The lowering of WebAssembly's rows of target/instructions.h.

#include "compiler/support/check.h"
#include "compiler/wasm/vectors.h"

namespace kiln::wasm {

using loops::DotKind;

Value Vectors::Dot(DotKind kind, const Value& sum, const Value& a,
                   const Value& b) {
  KILN_CHECK(kind != DotKind::kMatrix);
  KILN_CHECK(a.width == 1 ||
             (a.element == DType::kI16 && a.element == b.element));
  Value result =
      sum.lanes == 1 ? lanes_.Splat(sum.element, sum.parts[0], 2) : sum;
  for (size_t k = 0; k < result.parts.size(); ++k) {
    result.parts[k] = DotPart(kind, a.element, b.element,
                              {result.parts[k], a.parts[k], b.parts[k]});
  }
  return lanes_.Slice(result, 0, sum.lanes);
}

Node* Vectors::DotPart(DotKind kind, DType a_type, DType b_type, Parts x) {
  const auto add_pairs = [&](Node* sum, Node* a, Node* b) {
    return ApplyInteger(Op::kAdd, DType::kI32,
                        {sum, lanes_.Part(kDotPairs, {a, b})});
  };
  if (a_type == DType::kI16) return add_pairs(x[0], x[1], x[2]);
  if (relaxed_ && kind == DotKind::kShort) {
    return ApplyInteger(Op::kAdd, DType::kI16,
                        {x[0], lanes_.Part(kRelaxedDotI8, {x[1], x[2]})});
  }
  if (relaxed_ && kind == DotKind::kSmall && b_type == DType::kI8) {
    if (a_type == DType::kI8) {
      return lanes_.Part(kRelaxedDotI8Add, {x[2], x[1], x[0]});
    }
    // On x86, V8 would make the ones anew for each of the above.
    return add_pairs(x[0], lanes_.Repeat(1, 2),
                     lanes_.Part(kRelaxedDotI8, {x[2], x[1]}));
  }

  // The even or the odd bytes, as i16.
  const auto half = [&](DType type, Node* bytes, bool odd) {
    if (!odd && type == DType::kU8) {
      return lanes_.Part(kVectorAnd, {bytes, lanes_.Repeat(0xff, 2)});
    }
    Node* eight = lanes_.Repeat(8, 2);
    if (!odd) bytes = Shift(Op::kShl, DType::kI16, bytes, eight);
    return Shift(Op::kShr, type == DType::kI8 ? DType::kI16 : DType::kU16,
                 bytes, eight);
  };
  Node* sum = x[0];
  for (const bool odd : {false, true}) {
    if (kind == DotKind::kShort) {
      Node* products = ApplyInteger(
          Op::kMul, DType::kI16,
          {half(DType::kI8, x[1], odd), half(DType::kU8, x[2], odd)});
      sum = ApplyInteger(Op::kAdd, DType::kI16, {sum, products});
    } else {
      sum = add_pairs(sum, half(a_type, x[1], odd), half(b_type, x[2], odd));
    }
  }
  return sum;
}

}  // namespace kiln::wasm
