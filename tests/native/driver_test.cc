// Compiled graphs, called through the C API in this process.

#include <algorithm>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/builder/builder.h"
#include "compiler/codegen/codegen.h"
#include "compiler/graph/text.h"
#include "compiler/interpreter/interpreter.h"
#include "compiler/pipeline/compile.h"
#include "compiler/runner/compare.h"
#include "compiler/runner/executor.h"
#include "compiler/target/resolve.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "runtime/call.h"
#include "tests/native/random_program.h"

namespace kiln {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Ints = std::vector<int32_t>;
using enum DType;

CompileOptions Unoptimized() {
  CompileOptions options;
  for (const auto name : PassNames())
    options.passes.disabled.emplace_back(name);
  return options;
}

// A bundle whose tensors are all i32, and one run's arguments.
class Model {
 public:
  explicit Model(const Graph& graph, const CompileOptions& compile = {})
      : bundle(Compile(graph, ResolveTarget({}).value(), compile).value()),
        code_(LoadedObject::Load(bundle.variants[0].object).value()) {
    bundle.weights.Stream([&](std::string_view piece) { weights_ += piece; });
    EXPECT_EQ(Call<int>(kInitSuffix, model_, weights_.data(), weights_.size()),
              KILN_OK);
    options.error = &error;
    options.allocator_user = this;
    options.allocate = [](void* user, size_t size) -> void* {
      Model& self = *static_cast<Model*>(user);
      if (self.allocations++ >= self.failing_from) return nullptr;
      ++self.live_blocks;
      return std::memset(std::malloc(size), 0xAB, size);
    };
    options.release = [](void* user, void* memory) {
      --static_cast<Model*>(user)->live_blocks;
      std::free(memory);
    };
  }

  // An output that is paired with an input shares its buffer.
  kiln_status Run(std::vector<int64_t> dims, std::vector<Ints> inputs) {
    const Abi& abi = bundle.abi;
    allocations = 0;
    std::vector<int64_t> in = dims;
    in.resize(abi.inputs_bytes / 8);
    std::vector<int64_t> out(abi.outputs_bytes / 8);
    const auto pointer = [](std::vector<int64_t>& fields,
                            const AbiTensor& tensor) -> int32_t*& {
      return reinterpret_cast<int32_t*&>(fields[tensor.pointer_offset / 8]);
    };
    const auto size = [&](const AbiTensor& tensor) {
      int64_t count = 1;
      for (size_t axis = 0; axis < tensor.type.shape.size(); ++axis) {
        count *= out[(tensor.shape_offset / 8) + axis];
      }
      return static_cast<size_t>(count);
    };
    std::vector<Ints> buffers(abi.output_tensors.size());
    const bool valid =
        Call<int>(kOutputShapesSuffix, in.data(), out.data()) == KILN_OK;
    for (size_t i = 0; valid && i < buffers.size(); ++i) {
      const AbiTensor& tensor = abi.output_tensors[i];
      if (tensor.allocated_by_run) continue;
      Ints& buffer =
          tensor.state_input ? inputs[*tensor.state_input] : buffers[i];
      buffer.resize(std::max(buffer.size(), size(tensor)), -1);
      pointer(out, tensor) = buffer.data();
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      pointer(in, abi.input_tensors[i]) = inputs[i].data();
    }
    const auto bytes = Call<size_t>(kWorkspaceSizeSuffix, in.data());
    EXPECT_EQ(bytes > 0, valid);
    const std::string fence(64, 'x');
    std::string workspace = std::string(bytes + 1, '\xAB') + fence;
    const auto status = Call<int>(kRunSuffix, model_, in.data(), out.data(),
                                  &workspace[1], &options);
    EXPECT_TRUE(workspace.ends_with(fence));
    outputs.clear();
    for (const AbiTensor& tensor : abi.output_tensors) {
      if (status != KILN_OK) break;
      outputs.emplace_back(pointer(out, tensor),
                           pointer(out, tensor) + size(tensor));
    }
    Call<void>(kReleaseOutputsSuffix, out.data());
    EXPECT_EQ(live_blocks, 0);
    return status;
  }

  const Bundle bundle;
  kiln_options options = {.size = sizeof options};
  kiln_error error = {};
  std::vector<Ints> outputs;
  int allocations = 0;
  int failing_from = INT_MAX;
  int live_blocks = 0;

 private:
  template <typename Result, typename... Arguments>
  Result Call(std::string_view suffix, Arguments... arguments) {
    return reinterpret_cast<Result (*)(Arguments...)>(
        code_->Find(absl::StrCat(bundle.abi.name, suffix)))(arguments...);
  }

  std::unique_ptr<LoadedObject> code_;
  std::string weights_;
  uint64_t model_[kModelBytes / 8] = {};
};

struct Example {
  std::vector<Tensor> tensors;
  std::vector<Ints> ints;
};

Ints ToInts(const Tensor& tensor) {
  Ints values;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    values.push_back(static_cast<int32_t>(tensor.Get(i).ToInt()));
  }
  return values;
}

Example ExampleFor(int64_t n) {
  Example example;
  uint32_t state = n;
  for (const int64_t size : {n, n, int64_t{4}}) {
    std::vector<int64_t> values(size);
    for (int64_t& value : values) value = (state = (state * 69069) + 1) >> 20;
    example.tensors.push_back(Tensor::FromInts(kI32, {size}, values));
    example.ints.push_back(ToInts(example.tensors.back()));
  }
  return example;
}

class RandomProgramTest : public ::testing::TestWithParam<int> {};

TEST_P(RandomProgramTest, MatchesTheInterpreterAndNeverLeaks) {
  const int seed = GetParam();
  const Graph graph = RandomProgram(seed);
  SCOPED_TRACE(Print(graph));
  CompileOptions options = seed % 3 == 0 ? CompileOptions() : Unoptimized();
  for (int i = 0; seed % 2 == 0 && i < 3; ++i) {
    options.state.push_back({absl::StrCat("in", i), absl::StrCat("out", i)});
  }
  Model model(graph, options);
  for (const int64_t n : {0, 1, 2, 3, 37}) {
    const Example example = ExampleFor(n);
    const Interpretation reference =
        Interpret(graph, {n}, example.tensors).value();
    std::vector<Ints> expected;
    for (const Tensor& result : reference.results)
      expected.push_back(ToInts(result));
    model.failing_from = INT_MAX;
    ASSERT_EQ(model.Run({n}, example.ints), KILN_OK) << model.error.message;
    ASSERT_EQ(model.outputs, expected) << "N = " << n;
    for (int i = model.allocations - 1; i >= 0; --i) {
      model.failing_from = i;
      ASSERT_EQ(model.Run({n}, example.ints), KILN_OUT_OF_MEMORY);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomProgramTest, ::testing::Range(0, 60));

TEST(RandomProgramOnWasm, MatchesTheInterpreter) {
  const Target target = ResolveTarget({.target = "wasm"}).value();
  CompileOptions options = Unoptimized();
  options.relaxed_simd = false;
  for (int seed = 0; seed < 8; ++seed) {
    const Graph graph = RandomProgram(seed);
    const Bundle bundle = Compile(graph, target, options).value();
    const Example example = ExampleFor(5);
    const auto outputs =
        LoadWasm(bundle, {})
            .value()
            ->Run({{5}, GroupByPort(graph.inputs, example.tensors)});
    ASSERT_TRUE(outputs.ok()) << outputs.status();
    const Interpretation expected =
        Interpret(graph, {5}, example.tensors).value();
    for (size_t i = 0; i < expected.results.size(); ++i) {
      EXPECT_EQ(Difference((*outputs)[i][0], expected.results[i], {}),
                std::nullopt)
          << "seed " << seed << ", output " << i;
    }
  }
}

void NameNodes(GraphBuilder& b, const std::string& name) {
  b.set_origin(std::make_shared<Origin>(Origin{name, "Op", 17}));
}

TEST(Driver, RefusesBadSizesBeforeRunning) {
  const Dim n = Dim::InputSymbol("N");
  const Dim m = Dim::InputSymbol("M", 1, 9);
  const Value x(kI32, {1});
  GraphBuilder b;
  NameNodes(b, "even");
  ASSERT_TRUE(b.Require(Eq(Mod(n, 2), Dim(0)), "N must be even").ok());
  NameNodes(b, "cube");
  const Value cube = b.Fill({n, n, n}, x(Dim(0)));
  NameNodes(b, "shrink");
  const Value shrunk = b.Fill({m - 3}, x(Dim(0)));
  Model model(GraphOf({n, m}, b.Finish({x}, {cube, shrunk})));
  EXPECT_EQ(model.Run({2, 4}, {{5}}), KILN_OK);
  EXPECT_THAT(model.outputs, ElementsAre(Ints(8, 5), Ints{5}));

  const auto refuses = [&](int64_t first, int64_t second, kiln_status status,
                           const char* text) {
    EXPECT_EQ(model.Run({first, second}, {{5}}), status) << text;
    EXPECT_EQ(model.error.status, status);
    EXPECT_THAT(model.error.message, HasSubstr(text));
  };
  refuses(-2, 4, KILN_INVALID_SIZE, "\"N\" must be at least 0");
  refuses(2, 10, KILN_INVALID_SIZE, "\"M\" must be from 1 to 9");
  refuses(3, 4, KILN_INVALID_INPUT, "\"even\" (Op, opset 17): N must be even");
  refuses(2, 2, KILN_INVALID_SIZE, "\"shrink\"");
  refuses(1 << 19, 4, KILN_INVALID_SIZE, "\"cube\"");
  refuses(int64_t{1} << 32, 4, KILN_INVALID_SIZE, "\"cube\"");  // wraps to 0
}

TEST(Driver, TakesOptionsOfTheReleasedSize) {
  // Fields may only be appended.
  constexpr size_t kReleasedSize = 120;
  static_assert(offsetof(kiln_options, seed) + 8 == kReleasedSize);
  const Value x(kI32, {1});
  Model model(GraphOf({}, GraphBuilder().Finish({x}, {x})));
  model.options.size = kReleasedSize;
  EXPECT_EQ(model.Run({}, {{5}}), KILN_OK);
  model.options.size = kReleasedSize - 8;
  EXPECT_EQ(model.Run({}, {{5}}), KILN_INVALID_ARGUMENT);
}

TEST(Driver, ChecksSizesOnlyInTheBranchThatRuns) {
  const Dim n = Dim::InputSymbol("N");
  const Value x(kI32, {1});
  GraphBuilder b;
  NameNodes(b, "inner");
  const auto sum_of_shorter = [&] {
    const Value part = b.Fill({n - 5}, x(Dim(0)));
    return std::vector{
        b.Reduce(kI32, {1}, part.shape(), Combiner::kSum,
                 [&](const Index&, const Index& r) { return part(r); })};
  };
  const auto results =
      b.If(Gt(x(Dim(0)), 0), sum_of_shorter, [&] { return std::vector{x}; });
  Model model(GraphOf({n}, b.Finish({x}, results.value())), Unoptimized());
  EXPECT_EQ(model.Run({2}, {{-1}}), KILN_OK);
  EXPECT_EQ(model.Run({2}, {{1}}), KILN_INVALID_SIZE);
  EXPECT_THAT(model.error.message, HasSubstr("\"inner\""));
  EXPECT_EQ(model.Run({8}, {{2}}), KILN_OK);
  EXPECT_THAT(model.outputs, ElementsAre(Ints{6}));
}

TEST(Driver, RefusesAModelTooLargeForItsAddressSpace) {
  const Value x(kI32, {1});
  GraphBuilder b;
  const Value huge = b.Fill({1 << 15, 1 << 15}, x(Dim(0)));
  const auto bundle = Compile(GraphOf({}, b.Finish({x}, {huge})),
                              ResolveTarget({.target = "wasm"}).value(), {});
  EXPECT_THAT(bundle.status().message(), HasSubstr("i32[32768,32768]"));
}

TEST(Driver, ALoopStopsCallingTheAllocator) {
  const Dim n = Dim::InputSymbol("N");
  const Value x(kI32, {2});
  GraphBuilder b;
  const auto body = [&](Dim, const std::vector<Value>& carried) {
    const Dim size = b.ToDim(Cast(DType::kI64, x(Dim(0)) & 7), 0, 7);
    return std::vector{b.Concat({carried[0], b.Fill({size}, x(Dim(1)))}, 0)};
  };
  const auto results = b.While(n, false, {x}, body);
  Model model(GraphOf({n}, b.Finish({x}, results.value())));
  ASSERT_EQ(model.Run({10000}, {{3, 3}}), KILN_OK);
  EXPECT_THAT(model.outputs, ElementsAre(Ints(30002, 3)));
  EXPECT_LT(model.allocations, 40);
}

// With `branches`, a negative token starts the cache afresh.
void ExpectCacheGrowsInPlace(bool branches) {
  const Dim length = Dim::InputSymbol("P");
  const Value past(kI32, {2, length});
  const Value token(kI32, {2, 1});
  GraphBuilder b;
  const auto attend = [&](const Value& cache) {
    return std::vector{
        cache, b.Reduce(kI32, {2}, {cache.dim(1)}, Combiner::kSum,
                        [&](const Index& i, const Index& r) {
                          return cache(i[0], r[0]) * Cast(kI32, r[0] + 1);
                        })};
  };
  const auto append = [&] { return attend(b.Concat({past, token}, 1)); };
  const auto results = branches ? b.If(
                                       Lt(token(Dim(0), Dim(0)), 0),
                                       [&] { return attend(token); }, append)
                                      .value()
                                : append();
  Model model(GraphOf({length}, b.Finish({past, token}, results)),
              {.state = {{"in0", "out0", /*is_cache=*/true}}});
  EXPECT_EQ(model.bundle.statistics.activation_bytes, 0);
  EXPECT_FALSE(model.bundle.abi.uses_heap);
  ASSERT_EQ(model.Run({2}, {{1, 10, 2, 20}, {3, 30}}), KILN_OK);
  EXPECT_THAT(model.outputs,
              ElementsAre(Ints{1, 10, 2, 20, 3, 30}, Ints{14, 140}));
  ASSERT_EQ(model.Run({0}, {{}, {-3, 30}}), KILN_OK);
  EXPECT_THAT(model.outputs, ElementsAre(Ints{-3, 30}, Ints{-3, 30}));
  EXPECT_EQ(model.Run({1}, {{1, 10}, {-3, 30}}),
            branches ? KILN_INVALID_INPUT : KILN_OK);
}

TEST(Driver, ACacheGrowsInPlace) { ExpectCacheGrowsInPlace(false); }

TEST(Driver, ACacheBehindABranchGrowsInPlace) { ExpectCacheGrowsInPlace(true); }

TEST(Driver, CallsTheCallersOperators) {
  const Value x(kI32, {2});
  GraphBuilder b;
  NameNodes(b, "mine");
  const auto y = b.Call("scale", {x}, {2, -3}, {Value(kI32, {2})},
                        RuntimeCall::Kind::kUser);
  Model model(GraphOf({}, b.Finish({x}, y)));
  EXPECT_EQ(model.Run({}, {{1, 2}}), KILN_OPERATOR_FAILED);
  EXPECT_THAT(model.error.message, HasSubstr("\"scale\" was not supplied"));

  int result = 0;
  const auto scale = [](void* user, const kiln_call* call) {
    const auto* in = static_cast<const int32_t*>(kiln_call_input(call, 0));
    auto* out = static_cast<int32_t*>(kiln_call_output(call, 0));
    for (int64_t i = 0; i < kiln_call_integer(call, 0); ++i) {
      out[i] = in[i] * static_cast<int32_t>(kiln_call_integer(call, 1));
    }
    return *static_cast<int*>(user);
  };
  const kiln_operator operators[] = {{"scal"}, {"scale", scale, &result}};
  model.options.operators = operators;
  model.options.operator_count = 2;
  EXPECT_EQ(model.Run({}, {{1, 2}}), KILN_OK);
  EXPECT_THAT(model.outputs, ElementsAre(Ints{-3, -6}));
  result = 1;
  EXPECT_EQ(model.Run({}, {{1, 2}}), KILN_OPERATOR_FAILED);
  EXPECT_THAT(model.error.message, HasSubstr("\"mine\""));
}

TEST(Driver, PassesTheSeed) {
  GraphBuilder b;
  const Value y = b.Fill({1}, Cast(kI32, b.Seed()));
  Model model(GraphOf({}, b.Finish({}, {y})));
  const auto with_seed = [&](uint64_t seed) {
    model.options.seed = seed;
    EXPECT_EQ(model.Run({}, {}), KILN_OK);
    return model.outputs;
  };
  EXPECT_EQ(with_seed(1), with_seed(1));
  EXPECT_NE(with_seed(1), with_seed(2));
}

TEST(Driver, SharesKernelsAndCallsHooksAroundEach) {
  constexpr int kLayers = 300;  // more than one function of the driver holds
  const Value x(kI32, {8});
  GraphBuilder b;
  Value y = x;
  for (int i = 0; i < kLayers; ++i) {
    NameNodes(b, absl::StrCat("layer", i));
    y = b.Map(kI32, {8}, [&](const Index& j) { return y(7 - j[0]) + 1; });
  }
  CompileOptions options = Unoptimized();
  options.instrument = true;
  Model model(GraphOf({}, b.Finish({x}, {y})), options);
  EXPECT_EQ(model.bundle.statistics.distinct_kernels, 1);
  ASSERT_EQ(model.bundle.abi.sites.size(), kLayers);
  EXPECT_EQ(model.bundle.abi.sites[7].origins.at(0).name, "layer7");

  size_t events = 0;
  model.options.kernel_user = &events;
  model.options.before_kernel = [](void* user, size_t site) {
    EXPECT_EQ((*static_cast<size_t*>(user))++, 2 * site);
  };
  model.options.after_kernel = [](void* user, size_t site, double) {
    EXPECT_EQ((*static_cast<size_t*>(user))++, (2 * site) + 1);
  };
  ASSERT_EQ(model.Run({}, {Ints(8, 0)}), KILN_OK);
  EXPECT_THAT(model.outputs, ElementsAre(Ints(8, kLayers)));
  EXPECT_EQ(events, 2 * kLayers);
}

}  // namespace
}  // namespace kiln
