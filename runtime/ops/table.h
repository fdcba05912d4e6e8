// The functions behind RuntimeCall nodes. A bundle links those that it calls;
// the compiler's interpreter finds them by name.
#ifndef KILN_RUNTIME_OPS_TABLE_H_
#define KILN_RUNTIME_OPS_TABLE_H_

#include "runtime/kiln.h"

#ifdef __cplusplus
extern "C" {
#endif

// Points at each of the NUL-terminated strings in a constant.
//   inputs    text u8[...]
//   outputs   string[count]
//   integers  count
int kiln_rt_strings(const kiln_call* call);

// The positions of each row's k least keys, in a stable order.
//   inputs    keys i32 or i64[rows, n]
//   outputs   positions i64[rows, k], scratch i64[4 * k, 2]
//   integers  rows, n, k, the size of a key
int kiln_rt_least_keys(const kiln_call* call);

// Groups equal rows, in ascending order or in that of their first appearance.
//   inputs    i64 or string[n, width]
//   outputs   the number of groups i64[1]; each i64[n]: a group's first row, a
//             row's group, a group's size; scratch i64[2 * n]
//   integers  n, width, whether they are strings, whether to sort
int kiln_rt_unique(const kiln_call* call);

// Greedy non-maximum suppression, by ascending key. INT32_MAX leaves a box out.
// A row is one class of one image.
//   inputs    which rows i64[rows], keys i32[images, classes, n], low and high
//             corners f32[images, n, 2, 2], overlap threshold f32
//   outputs   how many boxes each keeps and then which, i64[rows, limit + 1];
//             scratch i64[2 * n, 2]
//   integers  rows, n, classes, limit
int kiln_rt_suppress_boxes(const kiln_call* call);

// Joins those rows into one list.
//   inputs    i64[images * classes, limit + 1]
//   outputs   count i64[1],
//             image, class and box i64[images * classes * limit, 3]
//   integers  images, classes, limit
int kiln_rt_list_boxes(const kiln_call* call);

//   inputs    f64[count, n, n]
//   outputs   f64[count], scratch f64[n, n]
//   integers  count, n
int kiln_rt_determinant(const kiln_call* call);

// A singular matrix gives infinities or NaN.
//   inputs    f64[count, n, n]
//   outputs   f64[count, n, n], scratch f64[n, 2 * n]
//   integers  count, n
int kiln_rt_invert(const kiln_call* call);

// The MurmurHash3 of each element's bytes.
//   inputs    numbers or string[count]
//   outputs   u32[count]
//   integers  count, the size of a number or 0 for strings, the seed
int kiln_rt_murmur_hash(const kiln_call* call);

// What transforms of a positive length n need. m is kiln_fft_inner_length(n).
//   outputs   plan f64[m == n ? n : 2 * m + n, 2], scratch f64[m, 2]
//   integers  n
int kiln_rt_fft_plan(const kiln_call* call);

// The first half of the (2 * n)-th roots of unity.
//   outputs   f64[n, 2]
//   integers  n
int kiln_rt_fft_roots(const kiln_call* call);

// The forward transform of each row. Given roots, a row is 2 * n real numbers.
//   inputs    f64[rows, n, 2], plan, optional roots
//   outputs   f64[rows, n or with roots n + 1, 2], scratch f64[2 * m, 2]
//   integers  rows, n
int kiln_rt_fft(const kiln_call* call);

// The place of each element among keys, or -1. Keys are sorted by their slot of
// hash.h, and then by their text.
//   inputs    string[count], the keys' starts i64[n], their text u8[...], each
//             slot's first key i64[slots + 1]
//   outputs   i64[count]
//   integers  count, slots
int kiln_rt_find_strings(const kiln_call* call);

// Between string[count] and i64, u64 or f64[count]. Parsing has a second
// output, a bool: whether every string is a number that fits.
//   integers  count, one of these
enum {
  KILN_NUMBER_SIGNED,
  KILN_NUMBER_UNSIGNED,
  KILN_NUMBER_FLOAT,  // an f64 that is cast from, or will be cast to, f32 or
                      // less
  KILN_NUMBER_DOUBLE,
};
int kiln_rt_parse_numbers(const kiln_call* call);
int kiln_rt_format_numbers(const kiln_call* call);

//   inputs    string[count], string[count]
//   outputs   bool or string[count]
//   integers  count
int kiln_rt_equal_strings(const kiln_call* call);
int kiln_rt_join_strings(const kiln_call* call);

// Splits at a delimiter, or at runs of white space if it is empty.
//   inputs    string[count], delimiter u8[...]
//   outputs   i64[count], or string[count, width] padded with empty ones
//   integers  count, the most splits or -1, and to split, the largest count
int kiln_rt_count_pieces(const kiln_call* call);
int kiln_rt_split_strings(const kiln_call* call);

// Replaces code points, each by one that is at most twice as long in UTF-8.
//   inputs    string[count], sorted changes i32[n, 2]
//   outputs   string[count]
//   integers  count, n
int kiln_rt_change_case(const kiln_call* call);

// Whether an automaton (automaton.h) accepts each string.
//   inputs    string[count], states i32[n, 3], ranges i32[..., 2]
//   outputs   bool[count], scratch i32[4, n]
//   integers  count, n
int kiln_rt_match_strings(const kiln_call* call);

// The leftmost longest matches in each string, or what lies between them.
//   inputs    as above
//   outputs   i64[count], or all the tokens in a list; scratch i32[4, n]
//   integers  count, n, a token's fewest code points, whether matches separate
int kiln_rt_count_tokens(const kiln_call* call);
int kiln_rt_tokenize(const kiln_call* call);

// Combines the votes of the leaves that each row reaches (forest.h). The least
// or largest of no votes is NaN.
//   inputs    keys i64[rows, features], nodes, trees, and the votes' targets
//             u32[...] and weights f64[...]
//   outputs   f64[rows, targets]
//   integers  rows, trees, features, targets, KILN_VOTES_*
int kiln_rt_walk_forest(const kiln_call* call);

// The classes' probabilities, from that of i beating j for each pair i < j.
//   inputs    f64[rows, n * (n - 1) / 2]
//   outputs   f64[rows, n], scratch f64[n + 1, n]
//   integers  rows, n
int kiln_rt_couple_pairs(const kiln_call* call);

typedef int (*kiln_rt_function)(const kiln_call* call);

// The function kiln_rt_NAME, or null.
kiln_rt_function kiln_find_runtime_function(const char* name);

#ifdef __cplusplus
}
#endif

#endif  // KILN_RUNTIME_OPS_TABLE_H_
