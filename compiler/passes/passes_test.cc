// Runs the cases of testdata/PASS.txt. Each has a line that says what it shows,
// one that says what to run, a graph, and what that becomes. The interpreter
// must give the same results before and after. To write the outcomes anew:
//
//   tools/bazel run //compiler/passes:passes_test

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "compiler/analysis/schedules.h"
#include "compiler/graph/text.h"
#include "compiler/interpreter/interpreter.h"
#include "compiler/passes/pipeline.h"
#include "compiler/target/target.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace kiln {
namespace {

using ::testing::HasSubstr;

constexpr std::string_view kBecomes = "\nbecomes\n";

std::vector<Tensor> Results(const Graph& graph) {
  constexpr int64_t kEverySymbol = 5;
  std::mt19937 random(1);
  std::vector<Tensor> arguments;
  for (const Value& argument : graph.body.arguments) {
    std::vector<int64_t> shape;
    for (Dim dim : argument.shape()) {
      shape.push_back(dim.AsConstant().value_or(kEverySymbol));
    }
    Tensor& tensor = arguments.emplace_back(argument.dtype(), shape);
    for (int64_t i = 0; i < tensor.size(); ++i) {
      const auto draw = static_cast<int64_t>(random() % 7);
      tensor.Set(i, Scalar::FromInt(tensor.dtype(), draw - 3));
    }
  }
  const std::vector<int64_t> symbols(graph.symbols.size(), kEverySymbol);
  return Interpret(graph, symbols, arguments).value().results;
}

void ExpectClose(const Tensor& actual, const Tensor& expected, double share) {
  ASSERT_EQ(actual.shape(), expected.shape());
  double largest = 0;
  double error = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    const double want = expected.Get(i).ToDouble();
    largest = std::max(largest, std::abs(want));
    error += std::abs(actual.Get(i).ToDouble() - want);
  }
  EXPECT_LE(error, share * largest * static_cast<double>(expected.size()));
}

Target Named(const std::string& name) {
  const Target avx2 = {.vector_bytes = 32,
                       .has_fma = true,
                       .has_f16_conversion = true,
                       .has_prefetch = true,
                       .instructions = {&kDotI16, &kDotU8I7},
                       .tile_rows = 6,
                       .tile_vectors = 2};
  Target zen3 = avx2;
  zen3.instructions.push_back(&kPairedQuarters);
  zen3.has_byte_lookup = true;
  Target wide = avx2;
  wide.vector_bytes = 64;
  Target narrow_units = wide;
  narrow_units.unit_bytes = 32;
  return std::map<std::string, Target>{
      {"avx2", avx2},
      {"zen3", zen3},
      {"wide", wide},
      {"narrow_units", narrow_units},
      {"i8mm",
       {.vector_bytes = 16,
        .vector_registers = 32,
        .instructions = {&kWidenI16, &kDotI8, &kMatrixI8},
        .tile_rows = 6,
        .tile_vectors = 4}},
      {"cortex_m4", {.microcontroller = true, .instructions = {&kDotI16}}},
  }
      .at(name);
}

void RunOnly(const std::vector<std::string>& passes, Graph& graph,
             const Target& target, PassOptions options) {
  std::vector<std::string_view> names = PassNames();
  names.push_back(kLastPass);
  for (const std::string_view name : names) {
    if (std::ranges::count(passes, name) == 0)
      options.disabled.emplace_back(name);
  }
  EXPECT_EQ(Optimize(graph, target, options), absl::OkStatus());
}

// `command` is "run PASS... [after PASS...] [on TARGET] [at half]".
std::string Outcome(std::string_view command, std::string_view text) {
  std::map<std::string, std::vector<std::string>> clauses = {{"on", {"avx2"}}};
  std::vector<std::string>* clause = nullptr;
  for (const std::string_view word : absl::StrSplit(command, ' ')) {
    if (word == "run" || word == "after" || word == "on" || word == "at") {
      clause = &clauses[std::string(word)];
    } else {
      clause->emplace_back(word);
    }
  }
  const Target target = Named(clauses["on"].back());
  const bool half = clauses.contains("at");
  const PassOptions options{
      .precision = half ? Precision::kHalf : Precision::kFull, .verify = true};
  absl::StatusOr<Graph> graph = ParseGraph(text);
  if (!graph.ok()) return absl::StrCat(graph.status().message(), "\n");
  const std::vector<Tensor> expected = Results(*graph);
  RunOnly(clauses["after"], *graph, target, options);
  const std::string before = Print(*graph);
  RunOnly(clauses["run"], *graph, target, options);
  const std::vector<Tensor> actual = Results(*graph);
  for (size_t k = 0; k < expected.size(); ++k) {
    ExpectClose(actual[k], expected[k], half ? 0x1p-11 : 1e-5);
  }
  const std::string after = Print(*graph);
  EXPECT_EQ(Print(ParseGraph(after).value()), after);
  return after == before ? "itself\n" : after;
}

class PassTest : public ::testing::TestWithParam<std::string_view> {};

TEST_P(PassTest, GivesTheGraphsThatItsFileShows) {
  const char* workspace = std::getenv("BUILD_WORKSPACE_DIRECTORY");
  const std::filesystem::path file =
      std::filesystem::path(workspace != nullptr ? workspace : ".") /
      absl::StrCat("compiler/passes/testdata/", GetParam(), ".txt");
  std::stringstream contents;
  contents << std::ifstream(file).rdbuf();
  std::string rewritten;
  int changes = 0;
  const std::string cases = contents.str();
  for (const std::string_view text :
       absl::StrSplit(cases, "## ", absl::SkipEmpty())) {
    const std::vector<std::string_view> sides = absl::StrSplit(text, kBecomes);
    const std::vector<std::string_view> parts =
        absl::StrSplit(sides[0], absl::MaxSplits('\n', 2));
    SCOPED_TRACE(parts[0]);
    const std::string outcome = Outcome(parts[1], parts[2]);
    changes += outcome.starts_with("graph") ? 1 : 0;
    EXPECT_TRUE(outcome.starts_with("graph") || outcome == "itself\n")
        << outcome;
    if (workspace == nullptr) {
      EXPECT_EQ(
          outcome,
          absl::StrCat(absl::StripTrailingAsciiWhitespace(sides.at(1)), "\n"));
    }
    absl::StrAppend(&rewritten, rewritten.empty() ? "" : "\n", "## ", sides[0],
                    kBecomes, outcome);
  }
  EXPECT_GT(changes, 0);
  if (workspace != nullptr) std::ofstream(file) << rewritten;
}

INSTANTIATE_TEST_SUITE_P(Passes, PassTest, ::testing::ValuesIn(PassNames()));
INSTANTIATE_TEST_SUITE_P(Last, PassTest, ::testing::Values(kLastPass));

TEST(Schedules, MustFitTheirNodesAndTheTarget) {
  const auto fault = [](std::string_view schedule) {
    const Graph graph =
        ParseGraph(absl::StrCat(R"(graph() (%x: f32[4,8], %w: f32[8,16]) {
      %y: f32[4,16] = reduce sum [8] %x[i0,i2] * %w[i2,i1] schedule )",
                                schedule, " return %y }"))
            .value();
    return std::string(VerifySchedules(graph.body, Named("avx2")).message());
  };
  EXPECT_EQ(fault("product(instruction fma, rows 4, columns 16)"), "");
  EXPECT_THAT(fault("product(instruction matrix_i8, columns 16)"),
              HasSubstr("no instruction"));
  EXPECT_THAT(fault("product(instruction dot_i16, columns 16)"),
              HasSubstr("operands"));
  EXPECT_THAT(fault("product(instruction fma, columns 12)"),
              HasSubstr("whole vectors"));
  EXPECT_THAT(fault("product(instruction fma, format nibbles, columns 16)"),
              HasSubstr("format"));
  EXPECT_THAT(fault("product(instruction fma, rows 4, columns 16, block 6)"),
              HasSubstr("whole tiles"));
  EXPECT_THAT(fault("columns(rows 0)"), HasSubstr("too small"));
  EXPECT_THAT(fault("byte_product()"), HasSubstr("bytes"));
  EXPECT_THAT(fault("winograd_output(rows 4)"), HasSubstr("transform"));
}

}  // namespace

}  // namespace kiln
