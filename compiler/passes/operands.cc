#include "compiler/passes/operands.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <vector>

#include "compiler/analysis/access.h"
#include "compiler/passes/rewriting.h"

namespace kiln::passes {
namespace {

Index UsedAxes(const Expr& expr, Index axes) {
  std::erase_if(axes, [&](Dim axis) { return !Uses(expr, axis); });
  return axes;
}

Index Joined(Index first, const Index& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// The one load that moves, if the rest of the expression is the same
// everywhere.
Expr MainLoad(const Expr& expr) {
  Expr main;
  for (const Expr& load : Loads(expr)) {
    if (!load.has_axes()) continue;
    if (main || !IsView(load)) return {};
    main = load;
  }
  if (!main) return {};
  const Expr stand_in = Value(main.dtype(), {})();
  return Replace(expr, main, stand_in).has_axes() ? Expr() : main;
}

// Whether `condition` asks nothing but that the load is in range.
bool OnlyGuardsRange(const Expr& condition, const Expr& load) {
  Expr in_range = Expr::Bool(true);
  for (int k = 0; k < load.source().rank(); ++k) {
    in_range = in_range & InRange(load.operand(k), load.source().dim(k));
  }
  const std::vector<Expr> implied = Conjuncts(in_range);
  return std::ranges::all_of(Conjuncts(condition), [&](const Expr& part) {
    return std::ranges::count(implied, part) > 0;
  });
}

struct Interval {
  Dim low;
  Dim high;
};

// The values that an index takes, if it is linear with constant steps.
std::optional<Interval> Reach(Dim index, const Index& axes) {
  const Dim start =
      ReplaceAxes(index, axes, Index(axes.size(), 0)).AsDim().value_or(0);
  Interval reach{start, start};
  for (Dim axis : axes) {
    const std::optional<Dim> step = AxisStride(index, Position(axis));
    if (!step || !step->is_constant()) return std::nullopt;
    Dim& end = step->constant() < 0 ? reach.low : reach.high;
    end = end + *step * (Extent(axis) - 1);
  }
  return reach;
}

// Computes the operand, a function of the load `main`, once for each element of
// that load's source, inside a border wide enough to need no guard.
Expr WithBorder(const Node& node, const LeftOperand& left, const Expr& main,
                const Index& axes, std::vector<Node>& before) {
  const Value& source = main.source();
  Index index = LoadIndex(main).value_or(Index());
  Shape shape;
  Index origin;
  for (int k = 0; k < source.rank(); ++k) {
    const std::optional<Interval> reach = Reach(index[k], axes);
    if (!reach) return {};
    shape.push_back(IsAxis(index[k]) ? Extent(index[k])
                                     : Max(reach->high - reach->low + 1, 0));
    origin.push_back(reach->low);
    index[k] = index[k] - reach->low;
  }
  Index from = Axes(shape);
  Expr inside = Expr::Bool(true);
  for (int k = 0; k < source.rank(); ++k) {
    from[k] = from[k] + origin[k];
    inside = inside & InRange(from[k], source.dim(k));
  }
  return AppendMap(before, node, shape,
                   Guard(inside, Replace(left.element, main, source(from)),
                         left.fill))(index);
}

// The run-time symbol by which fixed weights take one of several matrices, as a
// loop over experts does. They are then all packed ahead of time.
std::optional<Dim> MatrixChoice(const Expr& right, const Constness& constness) {
  const std::vector<Expr> loads = Loads(right);
  const auto folds_packed = [&](const Expr& load) {
    return IsAlwaysInRange(load) &&
           (constness.Folds(load.source()) || Info(load.dtype()).bits == 4);
  };
  if (!constness.IsFixed(right) || !std::ranges::all_of(loads, folds_packed)) {
    return std::nullopt;
  }
  for (const Expr& load : loads) {
    if (load.operands().empty()) continue;
    const Dim first = load.operand(0).AsDim().value_or(0);
    const DimAtom* atom = first.AsAtom();
    if (atom != nullptr && atom->kind == DimAtom::Kind::kRuntimeSymbol &&
        first.lower() == 0 && load.source().dim(0) == first.upper() + 1) {
      return first;
    }
  }
  return std::nullopt;
}

// Panels of one load or of a whole operand, indexed as the product does.
class Packer {
 public:
  Packer(const Node& node, const ProductForm& form, int width, int group,
         std::optional<Dim> choice, std::vector<Node>& before)
      : node_(node),
        form_(form),
        width_(width),
        choice_(choice),
        before_(before) {
    const int free = node.output().rank() +
                     static_cast<int>(node.As<Reduce>()->extents.size());
    panel_ = Dim::Axis(free, CeilDiv(Extent(form.column), width));
    lane_ = Dim::Axis(free + 1, width);
    word_ = free + 2;
    if (choice) matrix_ = Dim::Axis(free + 3, choice->upper() + 1);
    depth_ = form.depth;
    if (group > 1) {
      group_ = {depth_.back()};
      depth_.pop_back();
    }
  }

  Expr Pack(const Expr& expr) const {
    const Index axes = PanelAxes(expr, UsedAxes(expr, depth_));
    return Tabulate(before_, node_, InPanels(expr), axes)(ProductIndex(axes));
  }

  Expr PackNibbles(const Expr& load) const {
    const Index depth = UsedAxes(load, depth_);
    if (depth.empty() || depth.back() != depth_.back() ||
        Extent(depth.back()).lower() < kNibblesPerWord) {
      return Pack(Widen(load));
    }
    return PackWords(load, DType::kI32) - NibbleBias(load.dtype());
  }

  // Returns the level plus its bias.
  Expr PackWords(const Expr& load, DType type) const {
    const int count = 2 * ByteSize(type);
    Index depth = UsedAxes(load, depth_);
    const Dim step = depth.back();
    const Dim word = Dim::Axis(word_, CeilDiv(Extent(step), count));
    depth.back() = word;
    Expr bits = Expr::Int(type, 0);
    for (int k = 0; k < count; ++k) {
      const Expr element =
          ReplaceAxis(load, step, Min(word * count + k, Extent(step) - 1));
      bits = bits |
             (Cast(type, Cast(DType::kI32, element) + NibbleBias(load.dtype()))
              << 4 * k);
    }
    const Index axes = PanelAxes(load, depth);
    Index index = ProductIndex(axes);
    if (IsAxis(word)) std::ranges::replace(index, word, FloorDiv(step, count));
    return NibbleAt(Tabulate(before_, node_, InPanels(bits), axes)(index),
                    step);
  }

 private:
  Index PanelAxes(const Expr& expr, const Index& depth) const {
    Index axes = Joined(UsedAxes(expr, form_.batch), {panel_});
    if (choice_) axes.insert(axes.begin(), matrix_);
    return Joined(Joined(Joined(axes, depth), {lane_}), group_);
  }

  Expr InPanels(const Expr& expr) const {
    const Dim column = panel_ * width_ + lane_;
    const Expr all = Substitute(expr, [&](Dim leaf) {
      return leaf == choice_ ? std::optional(matrix_) : std::nullopt;
    });
    return Guard(Lt(column, Extent(form_.column)),
                 ReplaceAxis(all, form_.column, column),
                 Expr::Int(expr.dtype(), 0));
  }

  Index ProductIndex(Index axes) const {
    for (Dim& axis : axes) {
      if (!IsAxis(axis)) continue;
      if (choice_ && axis == matrix_) axis = *choice_;
      if (axis == panel_) axis = FloorDiv(form_.column, width_);
      if (axis == lane_) axis = Mod(form_.column, width_);
    }
    return axes;
  }

  const Node& node_;
  const ProductForm& form_;
  int width_;
  std::optional<Dim> choice_;
  std::vector<Node>& before_;
  Dim matrix_;
  Dim panel_;
  Dim lane_;
  int word_;
  Index depth_;
  Index group_;
};

// Whether the operand is weights that are stored narrower than `type`.
bool DecodesWeights(const Expr& right, DType type, const Constness& constness) {
  const std::vector<Expr> loads = Loads(right);
  return constness.IsFixed(right) &&
         std::ranges::all_of(loads, IsAlwaysInRange) &&
         std::ranges::any_of(loads, [&](const Expr& load) {
           return ByteSize(load.dtype()) < ByteSize(type);
         });
}

}  // namespace

std::string_view WhyNotPacked(const Node& node, const ProductForm& form,
                              const Constness& constness) {
  const DType type = form.right.dtype();
  if (type != DType::kF32 && type != DType::kF64 && type != DType::kI32) {
    return "only f32, f64 and i32 have a kernel for products";
  }
  if (form.rows.empty() && !constness.IsFixed(form.right)) {
    return "its right operand changes with each run, and one row would not pay "
           "for packing it";
  }
  return node.output().size() * Product(Extents(form.depth)) == Dim(0)
             ? "it is empty"
             : "";
}

Expr DenseLeft(const Node& node, const ProductForm& form,
               std::vector<Node>& before) {
  const Padded padded = SplitPadding(form.left);
  const Expr& load = padded.inside;
  const Dim channel = form.depth.back();
  const Index outer = Joined(form.batch, form.rows);
  if (IsView(load) && load.operands().back() == Expr(channel) &&
      load.source().dim(-1) == Extent(channel) &&
      LoadStride(load, channel) == Dim(1)) {
    if (!padded.condition) return load;
    if (OnlyGuardsRange(padded.condition, load)) {
      return WithBorder(node, {padded.condition, load, Like(load, 0)}, load,
                        Joined(outer, form.depth), before);
    }
  }
  if (form.depth.size() > 1) return {};
  const Index used = Joined(UsedAxes(form.left, outer), form.depth);
  return Tabulate(before, node, form.left, used)(used);
}

void PadRows(Node& node, std::vector<Node>& before) {
  Reduce* reduce = node.As<Reduce>();
  const Index outputs =
      node.outputs.empty() ? Index() : ProperAxes(Axes(node.output().shape()));
  if (reduce == nullptr || outputs.empty() || !AsConstants(reduce->extents))
    return;
  const Expr guard =
      reduce->body.op() == Op::kMul ? reduce->body.operand(0) : reduce->body;
  if (guard.op() != Op::kGuard || !guard.operand(2).AsConstant()) return;
  const Expr& load = guard.operand(1);
  if (!Uses(guard.operand(0), outputs.back()) || !IsView(load) ||
      LoadStride(load, outputs.back()) != Dim(1) ||
      !OnlyGuardsRange(guard.operand(0), load)) {
    return;
  }
  const Index axes =
      Joined(outputs, ProperAxes(Axes(reduce->extents, node.output().rank())));
  std::vector<Node> border;
  const Expr padded = WithBorder(
      node, {guard.operand(0), load, guard.operand(2)}, load, axes, border);
  // Far-flung taps would make it mostly padding.
  constexpr int64_t kWidestBorder = 64;
  for (int k = 0; padded && k < load.source().rank(); ++k) {
    if ((padded.source().dim(k) - load.source().dim(k)).upper() > kWidestBorder)
      return;
  }
  if (!padded) return;
  before.push_back(std::move(border.back()));
  reduce->body = Replace(reduce->body, guard, padded);
}

Expr PrepareLeft(const Node& node, const ProductForm& form,
                 const LeftOperand& left, int group,
                 std::vector<Node>& before) {
  // Below this, testing each tap costs more than copying the input once.
  constexpr int kShortestGuardedRun = 16;
  const Expr& element = left.element;
  const auto padded = [&](const Expr& e) {
    return left.inside ? Guard(left.inside, e, left.fill) : e;
  };
  const Index axes = Joined(Joined(form.batch, form.rows), form.depth);
  const Index run(
      form.depth.end() -
          std::min<std::ptrdiff_t>(group > 1 ? 2 : 1, std::ssize(form.depth)),
      form.depth.end());
  const auto is_streamable = [&](const Expr& load) {
    return load && IsView(load) && LoadStride(load, run[0]).has_value() &&
           (group == 1 || LoadStride(load, run.back()) == Dim(1));
  };
  const Expr main = MainLoad(element);
  if (is_streamable(main)) {
    const bool guard_is_cheap =
        !left.inside || (IsZero(left.fill) && !UsesAny(left.inside, run) &&
                         LoadStride(main, run.back()) == Dim(1) &&
                         Product(Extents(run)).lower() >= kShortestGuardedRun);
    if (guard_is_cheap) {
      Expr load = main;
      if (element != main) {
        const Value& source = main.source();
        const Value converted =
            AppendMap(before, node, source.shape(),
                      Replace(element, main, source(Axes(source.shape()))));
        load = Load(converted, main.operands());
      }
      return padded(load);
    }
    if (OnlyGuardsRange(left.inside, main)) {
      if (Expr load = WithBorder(node, left, main, axes, before)) return load;
    }
  }
  const Index used =
      Joined(UsedAxes(form.left, Joined(form.batch, form.rows)), form.depth);
  return Tabulate(before, node, padded(element), used)(used);
}

Expr PackRight(const Node& node, const ProductForm& form, DType type, int width,
               int group, const Constness& constness,
               std::vector<Node>& before) {
  if (DecodesWeights(form.right, type, constness))
    return PackLoads(node, form, width, group, constness, before);
  return Packer(node, form, width, group, MatrixChoice(form.right, constness),
                before)
      .Pack(Cast(type, form.right));
}

Expr PackLoads(const Node& node, const ProductForm& form, int width, int group,
               const Constness& constness, std::vector<Node>& before) {
  Expr right = form.right;
  for (const Expr& load : Loads(form.right)) {
    if (!Uses(load, form.column)) continue;
    // A scale is applied to a sum, and so is not repeated for a group.
    const Packer packer(node, form, width, IsFloat(load.dtype()) ? 1 : group,
                        MatrixChoice(form.right, constness), before);
    if (Info(load.dtype()).bits > 4 || !IsInteger(load.dtype())) {
      right = Replace(right, load, packer.Pack(load));
      continue;
    }
    const Expr wide = packer.PackNibbles(load);
    right = Rewrite(right, [&](const Expr& e) {
      const bool widens = e.op() == Op::kCast && e.operand(0) == load;
      return widens ? Cast(e.dtype(), wide) : e;
    });
    right = Replace(right, load, Cast(load.dtype(), wide));
  }
  return right;
}

Expr PackNibblePairs(const Node& node, const ProductForm& form,
                     const Expr& levels, int width, int group,
                     const Constness& constness, std::vector<Node>& before) {
  return Packer(node, form, width, group, MatrixChoice(form.right, constness),
                before)
      .PackWords(levels, DType::kU8);
}

bool IsCentred(const OffsetByte& byte) {
  return byte.zero ==
         Like(byte.zero, byte.level.dtype() == DType::kU8 ? 128 : 0);
}

bool HasPlainZero(const OffsetByte& byte) {
  const DType type = byte.level.dtype();
  if (const std::optional<Scalar> zero = byte.zero.AsConstant()) {
    return Scalar::FromInt(type, zero->ToInt()).ToInt() == zero->ToInt();
  }
  return !byte.zero.has_axes() && byte.zero.operand(0).dtype() == type;
}

void SubtractColumnSums(Node& node, const ProductForm& form, const Expr& zero,
                        std::vector<Node>& before) {
  Index kept = form.batch;
  kept.push_back(form.column);
  const Shape shape = Extents(kept);
  Index from = kept;
  from.insert(from.end(), form.depth.begin(), form.depth.end());
  const Expr sum = Expr::Accumulator(DType::kI32);
  const bool is_known = zero.AsConstant().has_value();
  before.push_back(
      {.primitive =
           Reduce{.extents = Extents(form.depth),
                  .body = ReplaceAxes(form.right, from, Axes(Extents(from))),
                  .epilogue = is_known ? sum * zero : sum},
       .outputs = {Value(DType::kI32, shape)},
       .origin = node.origin});
  Expr& epilogue = node.As<Reduce>()->epilogue;
  const Expr sums = before.back().output()(kept);
  if (!IsZero(zero))
    epilogue = Replace(epilogue, sum, sum - (is_known ? sums : zero * sums));
}

}  // namespace kiln::passes
