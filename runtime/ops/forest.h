// Decision trees, in a form that is walked without branches.
#ifndef KILN_RUNTIME_OPS_FOREST_H_
#define KILN_RUNTIME_OPS_FOREST_H_

#include <stdint.h>

// A walk goes on to node `next` if the feature's key, less `low`, wraps to at
// most `span`, and else to the node after that. A leaf has the largest span and
// is its own `next`; the halves of its `low` are its first vote and their
// count.
typedef struct kiln_tree_node {
  uint64_t low;
  uint64_t span;
  uint32_t feature;
  uint32_t next;
} kiln_tree_node;

typedef struct kiln_tree {
  uint32_t root;
  uint32_t depth;
} kiln_tree;

enum { KILN_VOTES_SUM, KILN_VOTES_MIN, KILN_VOTES_MAX };

#endif  // KILN_RUNTIME_OPS_FOREST_H_
