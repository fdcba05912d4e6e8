#include "compiler/kernels/frame.h"

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/analysis/access.h"
#include "compiler/analysis/product.h"
#include "compiler/math/expand.h"
#include "compiler/support/check.h"

namespace kiln::kernels {

Value Frame::Flat(const Value& value) {
  static const Dim kUnbounded = Dim::RuntimeSymbol("flat");
  auto [entry, added] = flat_.try_emplace(value);
  if (added) {
    entry->second = Value(value.dtype(), {kUnbounded, kUnbounded});
    original_[entry->second] = value;
  }
  return entry->second;
}

Expr Frame::Lower(const Expr& expr) {
  return Rewrite(ExpandMath(expr, target_), [&](const Expr& e) {
    if (e.op() != Op::kLoad) return e;
    const Value& source = e.source();
    const auto inlay = inlays_.find(source);
    Expr data = Dim(0);
    Dim fixed = 0;
    Dim stride = 1;
    for (int k = source.rank() - 1; k >= 0; --k) {
      if (const std::optional<Dim> index = e.operand(k).AsDim()) {
        fixed = fixed + *index * stride;
      } else {
        data = data + e.operand(k) * Expr(stride);
      }
      const bool has_gaps = inlay != inlays_.end() && inlay->second.axis == k;
      stride = stride * (has_gaps ? inlay->second.extent : source.dim(k));
    }
    return Load(Flat(source), std::vector<Expr>{data, fixed});
  });
}

Dim Frame::NewAxis(Dim extent) { return Dim::Axis(next_position_++, extent); }

void Frame::Bind(const Value& value, loops::Reg address) {
  addresses_[value] = address;
}

void Frame::Bind(Dim symbol, loops::Reg value) { symbols_[symbol] = value; }

void Frame::SetFallbacks(std::function<loops::Reg(const Value&)> address,
                         std::function<loops::Reg(Dim)> symbol) {
  address_fallback_ = std::move(address);
  symbol_fallback_ = std::move(symbol);
}

loops::Reg Frame::Address(const Value& value) const {
  if (auto found = addresses_.find(value); found != addresses_.end()) {
    return found->second;
  }
  KILN_CHECK(address_fallback_ != nullptr);
  return address_fallback_(value);
}

loops::Reg Frame::Base(const Expr& lowered_load) const {
  return Address(original_.at(lowered_load.source()));
}

loops::Reg Frame::Symbol(Dim symbol) const {
  if (auto found = symbols_.find(symbol); found != symbols_.end()) {
    return found->second;
  }
  if (!symbol_fallback_) KILN_BUG(absl::StrCat("unbound symbol ", symbol));
  return symbol_fallback_(symbol);
}

Dim Frame::ReserveScratch(Dim bytes) {
  const Dim offset = scratch_bytes_;
  scratch_bytes_ = offset + CeilDiv(bytes, kCacheLine) * kCacheLine;
  return offset;
}

const Expr& DataOffset(const Expr& lowered_load) {
  return lowered_load.operand(0);
}

Dim FixedOffset(const Expr& lowered_load) {
  const std::optional<Dim> offset = lowered_load.operand(1).AsDim();
  KILN_CHECK(offset.has_value());
  return offset.value_or(0);
}

std::optional<Dim> Stride(const Expr& lowered_load, Dim axis) {
  if (!IsAxis(axis)) return Dim(0);
  if (Uses(DataOffset(lowered_load), axis)) return std::nullopt;
  return AxisStride(FixedOffset(lowered_load), Position(axis));
}

}  // namespace kiln::kernels
