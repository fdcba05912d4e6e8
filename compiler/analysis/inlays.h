#ifndef KILN_COMPILER_ANALYSIS_INLAYS_H_
#define KILN_COMPILER_ANALYSIS_INLAYS_H_

// A part of a concatenation along an inner axis, such as an image's channels,
// needs no copy if it is written where it belongs: with gaps for the others.

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "compiler/graph/graph.h"

namespace kiln {

// The value has the strides of one whose `axis` has this `extent`.
struct Inlay {
  int axis;
  int64_t extent;
};

using Inlays = absl::flat_hash_map<Value, Inlay>;

// Whether each input is one run of the output's bytes, and so has no gaps.
bool IsContiguous(const Concat& concat, const Value& output);

// Each is an input of just one Concat, inside whose output it can lie.
Inlays FindInlays(const Region& body);

// The shape whose strides a value has.
Shape StoredShape(const Value& value, const Inlays& inlays);

}  // namespace kiln

#endif  // KILN_COMPILER_ANALYSIS_INLAYS_H_
