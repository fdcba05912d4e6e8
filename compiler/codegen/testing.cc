#include "compiler/codegen/testing.h"

#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/codegen/codegen.h"
#include "compiler/support/check.h"
#include "compiler/target/resolve.h"
#include "compiler/wasm/wasm.h"

namespace kiln::codegen {
namespace {

using loops::LoopBuilder;
using loops::Reg;

template <typename T>
T Unwrap(absl::StatusOr<T> result) {
  if (!result.ok()) KILN_BUG(result.status().message());
  return *std::move(result);
}

constexpr char kRunInNode[] = R"(
  const fs = require("node:fs");
  const [, code, file] = process.argv;
  const { memory, run } = new WebAssembly.Instance(new WebAssembly.Module(fs.readFileSync(code))).exports;
  const data = fs.readFileSync(file);
  const address = memory.grow(1 + (data.length >> 16)) << 16;
  const view = new Uint8Array(memory.buffer, address, data.length);
  view.set(data);
  run(address);
  fs.writeFileSync(file, view);
)";

void Run(const Target& target, const loops::Module& module, std::string& data) {
  if (target.family != Target::Family::kWasm) {
    const std::string object = Unwrap(GenerateCode(module, target)).object;
    const auto loaded = Unwrap(LoadedObject::Load(object));
    reinterpret_cast<void (*)(void*)>(loaded->Find("run"))(data.data());
    return;
  }
  const std::string path = std::filesystem::temp_directory_path() /
                           absl::StrCat("kiln_map_", getpid());
  std::ofstream(path + ".wasm") << Unwrap(
      wasm::Link(Unwrap(wasm::Generate(module, target)), {.exports = {"run"}}));
  std::ofstream(path) << data;
  KILN_CHECK(std::system(absl::StrCat("node -e '", kRunInNode, "' '", path,
                                      ".wasm' '", path, "'")
                             .c_str()) == 0);
  std::ifstream(path).read(data.data(), std::ssize(data));
  std::filesystem::remove(path);
  std::filesystem::remove(path + ".wasm");
}

}  // namespace

Target TestTarget(std::string name, std::string cpu, std::string features) {
  return Unwrap(ResolveTarget({.target = std::move(name),
                               .cpu = std::move(cpu),
                               .features = {std::move(features)}}));
}

std::vector<Target> RunnableTargets() {
  return {TestTarget("native"), TestTarget("x86_64"), TestTarget("wasm"),
          WithRelaxedSimd(TestTarget("wasm"))};
}

Map BuildMap(std::string name, const Target& target, std::vector<DType> inputs,
             int lanes, ElementWise body) {
  LoopBuilder b(std::move(name), loops::Function::Role::kKernel,
                target.pointer_bytes);
  const Reg data = b.AddParameter(loops::Type::Pointer());
  const Reg count = b.AddParameter(b.index_type());
  DType output = DType::kBool;
  b.For(b.Index(0), count, lanes, [&](Reg i) {
    const auto address = [&](size_t array, DType type) {
      return b.Offset(
          data, b.Add(b.Mul(count, b.Index(8 * static_cast<int64_t>(array))),
                      b.Mul(i, b.Index(ByteSize(type)))));
    };
    std::vector<Reg> operands;
    for (const DType type : inputs) {
      operands.push_back(b.LoadPartial(
          {type, lanes}, address(operands.size(), type), b.Sub(count, i)));
    }
    const Reg result = body(b, operands);
    output = result.type.element;
    b.StorePartial(address(inputs.size(), output), result, b.Sub(count, i));
  });
  Map map = {b.Finish(), std::move(inputs), output};
  map.function.exported = true;
  return map;
}

std::vector<Column> RunMaps(const Target& target,
                            absl::Span<const MapCall> calls) {
  constexpr char kUntouched = 0x5a;
  LoopBuilder b("run", loops::Function::Role::kDriver, target.pointer_bytes);
  const Reg base = b.AddParameter(loops::Type::Pointer());
  loops::Module module;
  std::string data;
  std::vector<size_t> results;
  for (const auto& [map, inputs] : calls) {
    const size_t count = inputs[0].size();
    b.Call(map.function.name, {b.Offset(base, std::ssize(data)),
                               b.Index(static_cast<int64_t>(count))});
    module.functions.push_back(map.function);
    for (size_t k = 0; k < inputs.size(); ++k) {
      const size_t size = ByteSize(map.inputs[k]);
      for (const uint64_t& bits : inputs[k])
        data.append(reinterpret_cast<const char*>(&bits), size);
      data.append((8 - size) * count, kUntouched);
    }
    results.push_back(data.size());
    data.append(8 * (count + 1), kUntouched);
  }
  module.functions.push_back(b.Finish());
  module.functions.back().exported = true;
  Run(target, module, data);

  std::vector<Column> outputs;
  for (size_t i = 0; i < calls.size(); ++i) {
    const size_t size = ByteSize(calls[i].map.output);
    const char* next = &data[results[i]];
    for (uint64_t& bits : outputs.emplace_back(calls[i].inputs[0].size())) {
      std::memcpy(&bits, std::exchange(next, next + size), size);
    }
    KILN_CHECK(*next == kUntouched);
  }
  return outputs;
}

}  // namespace kiln::codegen
