#ifndef KILN_COMPILER_DRIVER_KERNEL_CACHE_H_
#define KILN_COMPILER_DRIVER_KERNEL_CACHE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/analysis/inlays.h"
#include "compiler/driver/program.h"
#include "compiler/graph/graph.h"
#include "compiler/kernels/kernel.h"
#include "compiler/plan/weights.h"

namespace kiln {

// Adds each distinct kernel to a program once. Nodes that differ only in the
// values they read are generated once too, from stand-ins for those values.
class KernelCache {
 public:
  struct Use {
    std::string symbol;
    Kernel kernel;  // of whose function only the name is left
  };

  KernelCache(Program& program, Weights& weights)
      : program_(program), weights_(weights) {}

  Use For(const Node& node, const Inlays& inlays);
  int64_t size() const { return static_cast<int64_t>(symbols_.size()); }

 private:
  struct Entry {
    Use use;
    std::vector<Value> stand_ins;  // for the inputs, and then the output
  };

  Use Generate(const Node& node, const Inlays& inlays);

  Program& program_;
  Weights& weights_;
  absl::flat_hash_map<std::string, Entry> entries_;        // by the node's text
  absl::flat_hash_map<std::string, std::string> symbols_;  // by structure
};

}  // namespace kiln

#endif  // KILN_COMPILER_DRIVER_KERNEL_CACHE_H_
