#ifndef KILN_COMPILER_KERNELS_GUARD_H_
#define KILN_COMPILER_KERNELS_GUARD_H_

// A fast method mixes the inputs of several outputs, and takes them apart again
// by subtracting. So an output gets rounding errors from a huge neighbour, is
// NaN beside an infinite one, and is not exactly 0 where it should be.

#include <vector>

#include "compiler/kernels/emitter.h"

namespace kiln::kernels {

// The sums as the model wrote them. Expressions are lowered.
struct DirectSums {
  Dim which;    // counts the outputs that are made together
  Expr exists;  // false for one past the edge
  Expr term;
  Index taps;
  // An f32. It is larger for an output whose rounding the method magnifies
  // more.
  Expr least_share;
};

// Of the mean size of what is made together. An output below it is not trusted.
inline constexpr double kLeastShare = 0.125;

// The first and last of a tile's four outputs get twice the others' error.
Expr Magnification(Dim position);

// Takes vectors of outputs that a fast method made together, and `witnesses`,
// other values on the way that show how large its inputs were. Stores
// `epilogue` of each at `place`, both over `direct.which`. If one is not finite
// or is far smaller than the rest, all are first summed directly.
void StoreGuarded(Emitter& e, absl::Span<const Reg> outputs,
                  absl::Span<const Reg> witnesses, const DirectSums& direct,
                  const Expr& epilogue, const Expr& place);

// Tells whether a few inputs dwarf all the others. The outputs cannot show that
// if all of them take in those few, and yet one whose weights for them are
// small is then swamped. A NaN in the transformed input sets the guard off.
class Outliers {
 public:
  Outliers(loops::LoopBuilder& b, int lanes);

  void Add(absl::Span<const Reg> inputs);  // of those lanes, or fewer
  // The same for the pixels of a window, with channels in the lanes. One pixel
  // that dwarfs the rest then counts too, in however many channels.
  void AddWindow(absl::Span<const Reg> pixels);
  Reg Found();
  // Of all the inputs' magnitudes, and of their squares.
  Reg Size();
  Reg Squares();

 private:
  void AddTo(loops::Variable sum, Reg part);

  loops::LoopBuilder& b_;
  loops::Variable sizes_;
  loops::Variable squares_;
  loops::Variable peaks_;  // of the largest magnitude in each window
  bool has_windows_ = false;
};

}  // namespace kiln::kernels

#endif  // KILN_COMPILER_KERNELS_GUARD_H_
