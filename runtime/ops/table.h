// The functions behind RuntimeCall nodes. A bundle links those that it calls;
// the compiler's interpreter finds them by name.
#ifndef KILN_RUNTIME_OPS_TABLE_H_
#define KILN_RUNTIME_OPS_TABLE_H_

#include "runtime/kiln.h"

#ifdef __cplusplus
extern "C" {
#endif

// Stable, ascending order of each row.
//   inputs    keys u64[rows, n]
//   outputs   order i64[rows, n], scratch i64[n]
//   integers  rows, n
int kiln_rt_argsort(const kiln_call* call);

// Points at each of the NUL-terminated strings in a constant.
//   inputs    text u8[...]
//   outputs   string[count]
//   integers  count
int kiln_rt_strings(const kiln_call* call);

typedef int (*kiln_rt_function)(const kiln_call* call);

// The function kiln_rt_NAME, or null.
kiln_rt_function kiln_find_runtime_function(const char* name);

#ifdef __cplusplus
}
#endif

#endif  // KILN_RUNTIME_OPS_TABLE_H_
