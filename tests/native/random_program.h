#ifndef KILN_TESTS_NATIVE_RANDOM_PROGRAM_H_
#define KILN_TESTS_NATIVE_RANDOM_PROGRAM_H_

#include <cstdint>
#include <vector>

#include "compiler/graph/graph.h"

namespace kiln {

// A graph whose ports are named in0, in1... and out0, out1...
Graph GraphOf(std::vector<Dim> symbols, Region body);

// A tangle of all that the planner treats specially: aliases, overwriting,
// concatenation, sizes from data, branches and loops. It has one symbol, N, and
// takes i32[N], i32[N] and i32[4]. Its outputs are i32 of rank 1, and the first
// three have sizes that do not depend on data.
Graph RandomProgram(uint32_t seed);

}  // namespace kiln

#endif  // KILN_TESTS_NATIVE_RANDOM_PROGRAM_H_
