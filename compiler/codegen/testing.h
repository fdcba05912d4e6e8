#ifndef KILN_COMPILER_CODEGEN_TESTING_H_
#define KILN_COMPILER_CODEGEN_TESTING_H_

// Compiles and runs element-wise functions, for tests.

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "compiler/loops/builder.h"
#include "compiler/target/target.h"

namespace kiln::codegen {

Target TestTarget(std::string name, std::string cpu = "",
                  std::string features = "");

// This machine, x86-64's baseline, and both forms of WebAssembly.
std::vector<Target> RunnableTargets();

using ElementWise = absl::FunctionRef<loops::Reg(loops::LoopBuilder&,
                                                 absl::Span<const loops::Reg>)>;

struct Map {
  loops::Function function;
  std::vector<DType> inputs;
  DType output;
};

// void name(void* data, index count) applies `body` to arrays of `count`
// elements, `lanes` at a time. The arrays start 8 * count bytes apart, and the
// result's follows them.
Map BuildMap(std::string name, const Target& target, std::vector<DType> inputs,
             int lanes, ElementWise body);

using Column = std::vector<uint64_t>;  // elements, as in Scalar::bits

struct MapCall {
  Map map;
  std::vector<Column> inputs;
};

// Runs the calls as one module, in this process or in Node.
std::vector<Column> RunMaps(const Target& target,
                            absl::Span<const MapCall> calls);

}  // namespace kiln::codegen

#endif  // KILN_COMPILER_CODEGEN_TESTING_H_
