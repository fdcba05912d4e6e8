#ifndef KILN_COMPILER_KERNELS_KERNEL_H_
#define KILN_COMPILER_KERNELS_KERNEL_H_

#include <vector>

#include "compiler/analysis/inlays.h"
#include "compiler/graph/graph.h"
#include "compiler/loops/ir.h"
#include "compiler/target/target.h"

namespace kiln {

// The code for one node:
//   void kernel(const void* context, index begin, index end, void* scratch)
// does tasks [begin, end) of `tasks`. Any split of that range, on any threads,
// gives the same result. The context is an array of 8-byte slots: an i64 for
// each of `dims`, then a pointer to each of `buffers`.
struct Kernel {
  loops::Function function;  // named for what it does; not unique
  std::vector<Dim> dims;
  std::vector<Value> buffers;  // the node's output among them
  Dim tasks;
  Dim scratch_bytes;  // for each thread, aligned to 64 bytes
  Dim operations;     // arithmetic; a multiply-add counts 2
};

// For a Map, Reduce, Concat, Scatter, PrefixScan or Tiled node. The kernel must
// not be called when the output is empty. A Scatter's kernel only applies the
// updates: its output must hold the base already. A Concat's leaves out the
// parts that are `inlays`.
Kernel GenerateKernel(const Node& node, const Target& target,
                      const Inlays& inlays = {});

}  // namespace kiln

#endif  // KILN_COMPILER_KERNELS_KERNEL_H_
