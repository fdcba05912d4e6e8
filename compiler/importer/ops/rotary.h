#ifndef KILN_COMPILER_IMPORTER_OPS_ROTARY_H_
#define KILN_COMPILER_IMPORTER_OPS_ROTARY_H_

#include "compiler/importer/op_context.h"
#include "compiler/support/status.h"

namespace kiln::importer {

// The angles of a rotary embedding, both shaped [batch, sequence, pairs].
struct Angles {
  Value cosines;
  Value sines;
};

// Takes each token's row from tables shaped [position, pairs]. `tokens` is
// [batch, sequence].
absl::StatusOr<Angles> LookUpAngles(OpContext& op, const Angles& tables,
                                    const Shape& tokens,
                                    GraphBuilder::IndexFn position);

// Rotates the first `pairs` pairs in each row of `x`, which is shaped [batch,
// head, sequence, width].
absl::StatusOr<Value> Rotate(OpContext& op, const Value& x,
                             const Angles& angles, Dim pairs, bool interleaved);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_OPS_ROTARY_H_
