#include "runtime/ops/forest.h"

#include "runtime/call.h"
#include "runtime/ops/table.h"

// Several walks go on at once, to hide the latency of their loads. A block of
// rows goes through one tree after another, so that both stay in cache.
enum { kWalks = 8, kStepsPerCheck = 4, kBlockRows = 32 * kWalks };

typedef struct {
  const kiln_tree_node* nodes;
  const kiln_tree* trees;
  const uint32_t* targets;
  const double* weights;
  size_t tree_count;
  size_t features;
  size_t width;
  int combination;
} forest;

// Walk k reads the row at keys + k * stride.
__attribute__((always_inline)) static inline void walk(
    const kiln_tree_node* nodes, const kiln_tree_node** at, uint32_t depth,
    const uint64_t* keys, size_t stride) {
  for (uint32_t step = 1; step <= depth; ++step) {
    const uint64_t* row = keys;
#pragma clang loop unroll(full)
    for (int k = 0; k < kWalks; ++k, row += stride) {
      const kiln_tree_node* node = at[k];
      at[k] =
          nodes + (node->next + (row[node->feature] - node->low > node->span));
    }
    if (step % kStepsPerCheck == 0 && step < depth) {
      uint64_t spans = UINT64_MAX;
#pragma clang loop unroll(full)
      for (int k = 0; k < kWalks; ++k) spans &= at[k]->span;
      if (spans == UINT64_MAX) return;
    }
  }
}

static inline void vote(const forest* f, const kiln_tree_node* leaf,
                        double* scores) {
  const size_t first = (uint32_t)leaf->low;
  const size_t count = (size_t)(leaf->low >> 32);
  if (__builtin_expect(count == 1 && f->combination == KILN_VOTES_SUM, 1)) {
    scores[f->targets[first]] += f->weights[first];
    return;
  }
  for (size_t k = first; k < first + count; ++k) {
    double* score = &scores[f->targets[k]];
    const double weight = f->weights[k];
    if (f->combination == KILN_VOTES_SUM) {
      *score += weight;
    } else if (f->combination == KILN_VOTES_MIN ? !(*score <= weight)
                                                : !(*score >= weight)) {
      *score = weight;
    }
  }
}

// `rows` is a multiple of kWalks.
static void score_block(const forest* f, const uint64_t* keys, size_t rows,
                        double* scores) {
  for (size_t t = 0; t < f->tree_count; ++t) {
    const kiln_tree tree = f->trees[t];
    for (size_t row = 0; row < rows; row += kWalks) {
      const kiln_tree_node* at[kWalks];
#pragma clang loop unroll(full)
      for (int k = 0; k < kWalks; ++k) at[k] = f->nodes + tree.root;
      walk(f->nodes, at, tree.depth, keys + row * f->features, f->features);
#pragma clang loop unroll(full)
      for (size_t k = 0; k < kWalks; ++k) {
        vote(f, at[k], scores + (row + k) * f->width);
      }
    }
  }
}

static void score_row(const forest* f, const uint64_t* keys, double* scores) {
  for (size_t t = 0; t < f->tree_count; t += kWalks) {
    const size_t left = f->tree_count - t;
    const kiln_tree_node* at[kWalks];
    uint32_t depth = 0;
#pragma clang loop unroll(full)
    for (size_t k = 0; k < kWalks; ++k) {
      const kiln_tree tree = f->trees[k < left ? t + k : t];
      at[k] = f->nodes + tree.root;
      if (tree.depth > depth) depth = tree.depth;
    }
    walk(f->nodes, at, depth, keys, 0);
#pragma clang loop unroll(full)
    for (size_t k = 0; k < kWalks; ++k) {
      if (k < left) vote(f, at[k], scores);
    }
  }
}

int kiln_rt_walk_forest(const kiln_call* call) {
  const uint64_t* keys = kiln_call_input(call, 0);
  double* scores = kiln_call_output(call, 0);
  const size_t rows = (size_t)kiln_call_integer(call, 0);
  const forest f = {
      kiln_call_input(call, 1),           kiln_call_input(call, 2),
      kiln_call_input(call, 3),           kiln_call_input(call, 4),
      (size_t)kiln_call_integer(call, 1), (size_t)kiln_call_integer(call, 2),
      (size_t)kiln_call_integer(call, 3), (int)kiln_call_integer(call, 4)};
  const double nothing =
      f.combination == KILN_VOTES_SUM ? 0 : __builtin_nan("");
  for (size_t k = 0; k < rows * f.width; ++k) scores[k] = nothing;
  size_t row = 0;
  while (rows - row >= kWalks) {
    const size_t whole = (rows - row) / kWalks * kWalks;
    const size_t block = whole < kBlockRows ? whole : kBlockRows;
    score_block(&f, keys + row * f.features, block, scores + row * f.width);
    row += block;
  }
  for (; row < rows; ++row) {
    score_row(&f, keys + row * f.features, scores + row * f.width);
  }
  return 0;
}
