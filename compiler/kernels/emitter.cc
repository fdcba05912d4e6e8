#include "compiler/kernels/emitter.h"

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "compiler/analysis/access.h"
#include "compiler/math/expand.h"
#include "compiler/support/check.h"

namespace kiln::kernels {

using loops::Type;
using loops::Variable;

Expr Shift(const Expr& expr, Dim axis, int64_t steps) {
  return ReplaceAxis(expr, axis, axis + steps);
}

Emitter Emitter::With(Dim axis, Reg value, int lanes) const {
  Emitter inner = *this;
  if (!IsAxis(axis)) return inner;
  inner.bindings_.push_back({Position(axis), value});
  if (lanes > 1) {
    inner.vector_axis_ = axis;
    inner.lanes_ = lanes;
  }
  return inner;
}

Emitter Emitter::Masked(Reg count) const {
  Emitter inner = *this;
  inner.count_ = count;
  return inner;
}

Emitter Emitter::WithFlat(absl::Span<const Dim> axes, Reg offset) const {
  Emitter inner = *this;
  loops::LoopBuilder& b = builder();
  std::vector<Reg> point(axes.size());
  for (size_t k = axes.size(); k-- > 1;) {
    const Reg extent = inner.Index(Extent(axes[k]));
    const Reg quotient = b.DivPositive(offset, extent);
    point[k] = b.Sub(offset, b.Mul(quotient, extent));
    offset = quotient;
  }
  if (!axes.empty()) point[0] = offset;
  for (size_t k = 0; k < axes.size(); ++k) {
    if (IsAxis(axes[k])) {
      inner.bindings_.push_back({Position(axes[k]), point[k]});
    }
  }
  return inner;
}

Emitter Emitter::Scalarized() const {
  Emitter scalar = *this;
  scalar.lanes_ = 1;
  scalar.vector_axis_ = 0;
  absl::erase_if(scalar.values_,
                 [](const auto& entry) { return entry.second.type.lanes > 1; });
  return scalar;
}

Reg Emitter::Emit(const Expr& expr) {
  if (auto found = values_.find(expr); found != values_.end()) {
    return found->second;
  }
  const Reg value = EmitNew(expr);
  values_[expr] = value;
  return value;
}

std::vector<Reg> Emitter::EmitTogether(absl::Span<const Expr> exprs) {
  std::vector<std::vector<Expr>> steps(exprs.size());
  bool guarded = false;
  for (size_t i = 0; i < exprs.size(); ++i) {
    Visit(exprs[i], [&](const Expr& e) {
      guarded |= e.op() == Op::kGuard;
      if (IsFloat(e.dtype()) && e.has_loads()) steps[i].push_back(e);
    });
  }
  for (size_t k = 0; !guarded && k < steps[0].size(); ++k) {
    for (const std::vector<Expr>& own : steps) {
      if (k < own.size()) Emit(own[k]);
    }
  }
  std::vector<Reg> results;
  for (const Expr& expr : exprs) results.push_back(Emit(expr));
  return results;
}

Reg Emitter::EmitNew(const Expr& expr) {
  loops::LoopBuilder& b = builder();
  const DType storage = StorageType(expr.dtype());
  if (const std::optional<Dim> dim = expr.AsDim()) {
    return EmitDim(*dim, DType::kI64, IsVector(*dim));
  }
  if (const std::optional<Scalar> constant = expr.AsConstant()) {
    return b.Constant({storage, constant->bits});
  }
  switch (expr.op()) {
    case Op::kAccumulator:
      KILN_BUG("an accumulator outside an epilogue");
    case Op::kLoad:
      return EmitLoad(expr);
    case Op::kGuard:
      return EmitGuard(expr);
    case Op::kBitcast: {
      const Reg x = Emit(expr.operand(0));
      return x.type.element == storage ? x
                                       : b.Bitcast({storage, x.type.lanes}, x);
    }
    case Op::kCast: {
      const Expr& operand = expr.operand(0);
      if (const std::optional<Dim> dim = operand.AsDim()) {
        const bool vector = IsVector(*dim);
        return b.Cast(storage,
                      EmitDim(*dim, NarrowestType({*dim}, vector), vector));
      }
      Reg x = Emit(operand);
      if (operand.dtype() == DType::kF16) {
        x = b.Bitcast({DType::kF16, x.type.lanes}, x);
      }
      if (expr.dtype() != DType::kF16) return b.Cast(storage, x);
      return b.Bitcast({storage, x.type.lanes}, b.Cast(DType::kF16, x));
    }
    default:
      break;
  }
  if (IsComparison(expr.op())) return EmitComparison(expr);
  std::vector<Reg> operands;
  for (const Expr& operand : expr.operands()) operands.push_back(Emit(operand));
  return b.Apply(expr.op(), operands);
}

Reg Emitter::EmitComparison(const Expr& comparison) {
  const std::optional<Dim> left = comparison.operand(0).AsDim();
  const std::optional<Dim> right = comparison.operand(1).AsDim();
  Reg a;
  Reg b;
  if (left && right) {
    const DType type =
        NarrowestType({*left, *right}, IsVector(*left) || IsVector(*right));
    a = EmitDim(*left, type, IsVector(*left));
    b = EmitDim(*right, type, IsVector(*right));
  } else {
    a = Emit(comparison.operand(0));
    b = Emit(comparison.operand(1));
  }
  return builder().Apply(comparison.op(), {a, b});
}

Reg Emitter::EmitLoad(const Expr& load) {
  const std::optional<Dim> stride = Stride(load, vector_axis_);
  if (stride != Dim(0) && stride != Dim(1)) {
    return LookedUpByte(load) ? EmitLookup(load) : EmitLaneByLane(load);
  }
  const Type type{StorageType(load.dtype()), stride == Dim(0) ? 1 : lanes_};
  return count_ && type.lanes > 1
             ? builder().LoadPartial(type, Address(load), count_)
             : builder().Load(type, Address(load));
}

Reg Emitter::EmitLookup(const Expr& load) {
  loops::LoopBuilder& b = builder();
  const Expr byte = LookedUpByte(load);
  if (LooksUpWholeVectors(target(), load) && lanes_ >= 16 &&
      frame_->Source(load).size().lower() >= 256) {
    return b.Bitcast({load.dtype(), lanes_},
                     b.LookUp(frame_->Base(load), EmitLanes(byte)));
  }
  // A byte that is cut from a word need never be packed.
  const bool is_cut =
      byte.op() == Op::kCast && byte.operand(0).dtype() == DType::kU32;
  const Expr word = is_cut ? byte.operand(0) & 0xff : Cast(DType::kU32, byte);
  const Reg offsets = EmitLanes(word * ByteSize(load.dtype()));
  Reg vector;
  for (int lane = 0; lane < lanes_; ++lane) {
    const Reg offset = b.Cast(b.index_type().element, b.Extract(offsets, lane));
    const Reg element = b.Load({StorageType(load.dtype())},
                               b.Offset(frame_->Base(load), offset));
    vector =
        lane == 0 ? b.Splat(element, lanes_) : b.Insert(vector, lane, element);
  }
  return vector;
}

Reg Emitter::EmitLaneByLane(const Expr& expr) {
  loops::LoopBuilder& b = builder();
  Emitter scalar = Scalarized();
  Reg vector = b.Splat(scalar.Emit(expr), lanes_);
  for (int lane = 1; lane < lanes_; ++lane) {
    vector =
        b.Insert(vector, lane, scalar.Emit(Shift(expr, vector_axis_, lane)));
  }
  return vector;
}

Reg Emitter::EmitGuard(const Expr& guard) {
  loops::LoopBuilder& b = builder();
  const Reg condition = Emit(guard.operand(0));
  const int lanes = Uses(guard, vector_axis_) ? lanes_ : 1;
  const Variable result =
      b.NewVariable(b.Int({StorageType(guard.dtype()), lanes}, 0));
  const auto side = [&](int operand) {
    return [&, operand] {
      Emitter inner = *this;
      b.Set(result, b.Splat(inner.Emit(guard.operand(operand)), lanes));
    };
  };
  if (condition.type.lanes == 1) {
    b.If(condition, side(1), side(2));
    return b.Get(result);
  }
  // Lanes disagree only at an edge, so a short, slow loop serves there.
  const auto mixed = [&] {
    const int bytes = ByteSize(guard.dtype());
    const Reg buffer = b.Stack(int64_t{lanes} * bytes, bytes);
    const Dim lane = frame_->NewAxis(lanes);
    const Expr element = ReplaceAxis(guard, vector_axis_, vector_axis_ + lane);
    b.For(b.Index(0), b.Index(lanes), 1, [&](Reg i) {
      const Reg value = Scalarized().With(lane, i).Emit(element);
      b.Store(b.Offset(buffer, b.Mul(i, b.Index(bytes))), value);
    });
    b.Set(result, b.Load({StorageType(guard.dtype()), lanes}, buffer));
  };
  b.If(b.ReduceLanes(Combiner::kMin, condition), side(1),
       [&] { b.If(b.ReduceLanes(Combiner::kMax, condition), mixed, side(2)); });
  return b.Get(result);
}

Reg Emitter::ByteOffset(const Expr& load, Dim fixed) {
  loops::LoopBuilder& b = builder();
  const int bytes = ByteSize(load.dtype());
  const Reg offset = Index(fixed * bytes);
  if (IsZero(DataOffset(load))) return offset;
  const Reg data = b.Cast(b.index_type().element, Emit(DataOffset(load)));
  return b.Add(b.Mul(data, b.Index(bytes)), offset);
}

void Emitter::DefineAddress(const Expr& load, Reg pointer) {
  const Dim fixed = FixedOffset(load);
  addresses_[{load.source(), fixed - fixed.offset()}] = pointer;
}

Reg Emitter::Address(const Expr& load) {
  loops::LoopBuilder& b = builder();
  const Dim fixed = FixedOffset(load);
  const Dim varying = fixed - fixed.offset();
  if (const auto found = addresses_.find(std::pair(load.source(), varying));
      found != addresses_.end() && fixed.offset() >= 0 &&
      IsZero(DataOffset(load))) {
    return b.Offset(found->second, fixed.offset() * ByteSize(load.dtype()));
  }
  // Neighbouring accesses then share one address and differ by an immediate.
  if (fixed.offset() > 0 && varying.lower() >= 0) {
    return b.Offset(b.Offset(frame_->Base(load), ByteOffset(load, varying)),
                    fixed.offset() * ByteSize(load.dtype()));
  }
  return b.Offset(frame_->Base(load), ByteOffset(load, fixed));
}

Reg Emitter::SpeculativeAddress(const Expr& load) {
  return builder().WrappingOffset(frame_->Base(load),
                                  ByteOffset(load, FixedOffset(load)));
}

void Emitter::Store(const Expr& destination, Reg value) {
  loops::LoopBuilder& b = builder();
  value = b.Splat(value, lanes_);
  if (count_) {
    b.StorePartial(Address(destination), value, count_);
    return;
  }
  if (lanes_ == 1 || Stride(destination, vector_axis_) == Dim(1)) {
    b.Store(Address(destination), value);
    return;
  }
  Emitter scalar = Scalarized();
  for (int lane = 0; lane < lanes_; ++lane) {
    b.Store(scalar.Address(Shift(destination, vector_axis_, lane)),
            b.Extract(value, lane));
  }
}

void Emitter::Hoist(const Expr& expr) {
  absl::flat_hash_set<Expr> unbound;
  Visit(expr, [&](const Expr& e) {
    const std::optional<Dim> dim = e.AsDim();
    bool waits = dim ? Depth(*dim) > static_cast<int>(bindings_.size())
                     : e.op() == Op::kAccumulator;
    for (const Expr& operand : e.operands()) waits |= unbound.contains(operand);
    if (waits) unbound.insert(e);
  });
  absl::flat_hash_set<Expr> seen;
  std::vector<Expr> pending = {expr};
  while (!pending.empty()) {
    const Expr e = pending.back();
    pending.pop_back();
    if (!e.has_loads() || !seen.insert(e).second) continue;
    if (!unbound.contains(e)) {
      Emit(e);
    } else if (e.op() == Op::kGuard) {
      pending.push_back(e.operand(0));
    } else {
      pending.insert(pending.end(), e.operands().begin(), e.operands().end());
    }
  }
}

}  // namespace kiln::kernels
