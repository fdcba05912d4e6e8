#ifndef KILN_COMPILER_GRAPH_HASH_H_
#define KILN_COMPILER_GRAPH_HASH_H_

#include <cstddef>
#include <cstdint>

namespace kiln {

// Unlike absl::Hash, it gives the same result in every process.
inline size_t MixHash(uint64_t state, uint64_t value) {
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  uint64_t mixed = ((state * kOdd) ^ value) + kOdd;
  mixed = (mixed ^ (mixed >> 32)) * kOdd;
  return mixed ^ (mixed >> 29);
}

}  // namespace kiln

#endif  // KILN_COMPILER_GRAPH_HASH_H_
