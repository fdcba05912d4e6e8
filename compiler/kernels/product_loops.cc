#include "compiler/kernels/product_loops.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/analysis/access.h"
#include "compiler/kernels/nest.h"
#include "compiler/support/check.h"

namespace kiln::kernels {

ProductLoops::ProductLoops(Frame& frame, const Node& node,
                           const ProductForm& form, const Expr& destination)
    : type(node.As<Reduce>()->body.dtype()),
      width(node.As<Reduce>()->tile),
      lanes(std::min(width, frame.target().Lanes(ByteSize(type)))),
      vectors(width / lanes),
      row_count(Product(Extents(form.rows))),
      columns(Extent(form.column)),
      batch(form.batch),
      panel(frame.NewAxis(CeilDiv(columns, width))),
      column(frame.NewAxis(width)),
      right_axis(column) {
  const auto lower = [&](const Expr& expr) {
    return frame.Lower(ReplaceAxis(expr, form.column, panel * width + column));
  };
  epilogue = lower(node.As<Reduce>()->epilogue);
  place = lower(destination);
  output_rows = SimplifyAxes(frame, form.rows, {&epilogue, &place});

  const Padded padded = SplitPadding(form.left);
  left = frame.Lower(padded.inside.op() == Op::kCast ? padded.inside.operand(0)
                                                     : padded.inside);
  KILN_CHECK(left.op() == Op::kLoad);
  inside = padded.condition ? padded.condition : Expr::Bool(true);
  right = lower(form.right);

  std::vector<Dim> depth = form.depth;
  if (left.dtype() != type) {
    // The last depth axis goes into the lanes of a dot product instruction.
    const Dim within = depth.back();
    depth.pop_back();
    group = static_cast<int>(Extent(within).constant());
    // Where the target has only pairs, the pass makes quads of no other
    // weights.
    small_weights = group == 4 &&
                    frame.target().integer_dot == Target::IntegerDot::kI16Pairs;
    right_axis = frame.NewAxis(width * group);
    left = ReplaceAxis(left, within, 0);
    right = Cast(
        IntegerType(Info(type).bits / group, true),
        ReplaceAxes(right, {column, within},
                    {FloorDiv(right_axis, group), Mod(right_axis, group)}));
  }
  int most_rows = TileRows(frame.target(), vectors);
  // Two steps make a dot product of bytes, and engines would spill a sum for
  // the constant that the second takes.
  if (small_weights && frame.target().family == Target::Family::kWasm) {
    most_rows = std::max(most_rows - 1, 2);
  }
  tile_rows = static_cast<int>(std::min<int64_t>(most_rows, row_count.upper()));
  input_rows = SimplifyAxes(frame, form.rows, {&left, &inside});

  // Unrolling resolves shared words; splitting would leave a short loop.
  shares_words = !depth.empty() &&
                 std::ranges::any_of(Loads(right), [&](const Expr& load) {
                   return !Stride(load, depth.back());
                 });
  taps = shares_words ? depth
                      : SimplifyAxes(frame, depth, {&left, &inside, &right});
  if (!taps.empty()) {
    run = taps.back();
    taps.pop_back();
  }
  const std::optional<Dim> stride = Stride(left, run);
  KILN_CHECK(stride.has_value() && !Uses(inside, run));
  left_step = stride.value_or(0) * ByteSize(left.dtype());
}

Expr ProductLoops::InVector(const Expr& expr, int vector) const {
  return ReplaceAxes(expr, {right_axis, panel},
                     {right_axis + vector % vectors * lanes * group,
                      panel + panels_apart * (vector / vectors)});
}

TileRow::TileRow(const Emitter& e, const std::vector<Dim>& axes, Reg first,
                 int offset)
    : emitter_(e.WithFlat(
          axes, axes.size() == 1
                    ? first
                    : e.builder().Add(first, e.builder().Index(offset)))) {
  // Along one axis, rows differ by constants that fold into addresses.
  if (axes.size() == 1) {
    axis_ = axes[0];
    offset_ = offset;
  }
}

}  // namespace kiln::kernels
