// Files, options, diagnostics, and the shapes that import leaves. The values
// that operators give are tested in tests/graphs and tests/conformance.

#include "compiler/importer/importer.h"

#include <stdlib.h>

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "compiler/graph/text.h"
#include "compiler/graph/traversal.h"
#include "compiler/importer/operator_docs.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;
using std::string_literals::operator""s;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

std::string Read(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator(file), {}};
}

std::string Text(std::string_view graph) {
  return absl::StrCat(R"(<ir_version: 10, opset_import: ["": 17, "my": 1]> g )",
                      graph);
}

// A textproto model that returns its initializer "w".
std::string Returning(std::string_view initializer) {
  return absl::StrCat("ir_version: 10 opset_import { version: 17 } graph { ",
                      initializer, " output { name: 'w' } }");
}

std::string External(std::string_view location, int64_t offset, int64_t size) {
  return Returning(absl::StrCat(
      "initializer { name: 'w' data_type: 2 dims: ", size,
      " data_location: EXTERNAL external_data { key: 'location' value: '",
      location, "' } external_data { key: 'offset' value: '", offset, "' } }"));
}

class ImporterTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "importerXXXXXX";
    folder_ = mkdtemp(pattern.data());
  }
  void TearDown() override { fs::remove_all(folder_); }

  std::string Write(const fs::path& name, std::string_view contents) const {
    fs::create_directories((folder_ / name).parent_path());
    std::ofstream(folder_ / name, std::ios::binary) << contents;
    return folder_ / name;
  }

  Graph Import(std::string_view contents) const {
    absl::StatusOr<Graph> graph =
        ImportModel(Write("m.onnx", contents), options_);
    EXPECT_EQ(graph.status(), absl::OkStatus());
    if (graph.ok()) EXPECT_EQ(Verify(*graph), absl::OkStatus());
    return graph.value_or(Graph{.body = {.results = {Value(DType::kU8, {})}}});
  }

  // Without the folder.
  std::string ErrorAt(const std::string& path) const {
    return absl::StrReplaceAll(ImportModel(path, options_).status().message(),
                               {{(folder_ / "").string(), ""}});
  }
  std::string Error(std::string_view contents) const {
    return ErrorAt(Write("m.onnx", contents));
  }

  // The first result's type, provided that no size is left to the run.
  std::string ResultType(std::string_view graph) const {
    const Graph imported = Import(Text(graph));
    for (const Node& node : imported.body.nodes) {
      EXPECT_THAT(node.defines, ElementsAre()) << Print(imported);
    }
    return imported.body.results[0].TypeString();
  }

  std::vector<int64_t> Elements(std::string_view contents) const {
    const Value result = Import(contents).body.results[0];
    std::vector<int64_t> elements;
    for (int64_t k = 0; result.constant() && k < result.constant()->size();
         ++k) {
      elements.push_back(result.constant()->Get(k).ToInt());
    }
    return elements;
  }

  fs::path folder_;
  ImportOptions options_;
};

TEST(OperatorDocsTest, AreCurrent) {
  EXPECT_EQ(Read("docs/operators.md"), OperatorDocs())
      << "the file's first comment says how to generate it";
}

TEST_F(ImporterTest, NamesWhatAFileIsInstead) {
  EXPECT_THAT(ErrorAt(folder_ / "no.onnx"),
              StartsWith("no.onnx: no such file"));
  EXPECT_THAT(ErrorAt(folder_), HasSubstr("a folder"));
  const std::pair<std::string, std::string> files[] = {
      {"", "empty"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {"\n<!DOCTYPE html><script>a => b</script>", "HTML"},
      {"\x1f\x8b\x08\0"s, "gzip"},
      {"PK\x03\x04 model/data.pkl", "PyTorch"},
      {"PK\x03\x04 model.onnx", "zip"},
      {"\x10\0\0\0\0\0\0\0{\"w\":{}}"s, "safetensors"},
      {"\x1c\0\0\0TFL3"s, "TFLite"},
      {"\x14\0\0\0ORTM"s, ".ort"},
      {"Entry not found", "not an ONNX model"},
      {"\xff\xd8\xff\xe0\0\x10JFIF"s, "not an ONNX model"},
      {"ir_version: 8 graph { nod {} }", "invalid textproto: line 1"},
      {Text("(float x) => (float y) { y = }"), "invalid ONNX text"},
      {Text("() => (" + std::string(100'000, '(')), "limit"}};
  for (const auto& [contents, expected] : files) {
    EXPECT_THAT(Error(contents),
                AllOf(StartsWith("m.onnx: "), HasSubstr(expected)));
  }
}

TEST_F(ImporterTest, TellsATruncatedFileAtAnyLength) {
  const std::string whole =
      Read("tests/cases/field/duplicate_outputs/model.onnx");
  ASSERT_GT(whole.size(), 50U);
  for (size_t size = 1; size < whole.size(); ++size) {
    EXPECT_THAT(Error(whole.substr(0, size)), HasSubstr("truncated")) << size;
  }
}

TEST_F(ImporterTest, ReadsTextWithAByteOrderMarkAndCrlf) {
  EXPECT_THAT(
      Elements("\xef\xbb\xbf" + Text("() => (w)\r\n<int8[1] w = {-3}> {}\r\n")),
      ElementsAre(-3));
  EXPECT_THAT(
      Elements(
          "\xef\xbb\xbf" +
          Returning("initializer {\r\nname: 'w' data_type: 7 int64_data: 5 }")),
      ElementsAre(5));
}

TEST_F(ImporterTest, ChecksTensors) {
  const auto error = [&](std::string_view fields) {
    return Error(
        Returning(absl::StrCat("initializer { name: 'w' ", fields, " }")));
  };
  EXPECT_EQ(
      error("data_type: 1 dims: 2 raw_data: 'abcd'"),
      "m.onnx: initializer \"w\": it holds 4 bytes, but its shape needs 8");
  EXPECT_THAT(error("data_type: 1 dims: 1000000000000"), HasSubstr("holds 0"));
  EXPECT_THAT(error("data_type: 1 dims: -2"), HasSubstr("negative"));
  EXPECT_THAT(error("data_type: 1 dims: [4294967296, 4294967296]"),
              HasSubstr("past the limit"));
  EXPECT_THAT(error("data_type: 14"), HasSubstr("complex"));
}

TEST_F(ImporterTest, ReadsSparseInitializers) {
  const auto sparse = [](std::string_view indices) {
    return Returning(absl::StrCat(
        "sparse_initializer { dims: [2, 2] values { name: 'w' data_type: 6 "
        "dims: 2 int32_data: [7, 8] } indices { data_type: 7 ",
        indices, " } }"));
  };
  EXPECT_THAT(Elements(sparse("dims: 2 int64_data: [1, 2]")),
              ElementsAre(0, 7, 8, 0));
  EXPECT_THAT(Elements(sparse("dims: [2, 2] int64_data: [0, 0, 1, 1]")),
              ElementsAre(7, 0, 0, 8));
  EXPECT_THAT(Error(sparse("dims: 2 int64_data: [1, 4]")),
              HasSubstr("out of range"));
}

TEST_F(ImporterTest, LeavesNarrowWeightsPacked) {
  const Graph graph = Import(Returning(absl::StrCat(
      "node { op_type: 'Cast' input: 'q' output: 'w' attribute { name: 'to' i: "
      "1 } } "
      "initializer { name: 'q' data_type: 22 dims: 10000 raw_data: '",
      std::string(4999, 'a'), "b", "' }")));
  ASSERT_FALSE(graph.body.nodes.empty());
  EXPECT_EQ(Inputs(graph.body.nodes[0]).at(0).TypeString(), "u8[5000]");
}

TEST_F(ImporterTest, MapsExternalDataPastFourGigabytes) {
  constexpr int64_t kOffset = (int64_t{1} << 32) + 3;
  constexpr int64_t kSize = 100'000;
  std::ofstream(folder_ / "w.bin").seekp(kOffset) << std::string(kSize, 7);
  EXPECT_EQ(Elements(External("w.bin", kOffset, kSize)),
            std::vector<int64_t>(kSize, 7));
  EXPECT_THAT(Error(External("w.bin", kOffset + 1, kSize)),
              HasSubstr("too short"));
}

TEST_F(ImporterTest, KeepsExternalDataInsideTheFolder) {
  const std::string other = Write("other.bin", "ab");
  const auto error = [&](std::string_view location) {
    return ErrorAt(Write("model/m.onnx", External(location, 0, 2)));
  };
  EXPECT_THAT(error("w.bin"),
              HasSubstr("cannot find its external data, \"model/w.bin\""));
  EXPECT_THAT(error("../other.bin"), HasSubstr("outside"));
  EXPECT_THAT(error(other), HasSubstr("outside"));
  fs::create_symlink(other, folder_ / "model/link.bin");
  EXPECT_THAT(error("link.bin"), HasSubstr("outside"));
}

TEST_F(ImporterTest, FollowsTheLinksOfAHubCache) {
  fs::create_directories(folder_ / "snapshot");
  fs::create_symlink(Write("blobs/1", External("w.bin", 0, 2)),
                     folder_ / "snapshot/m.onnx");
  fs::create_symlink(Write("blobs/2", "ab"), folder_ / "snapshot/w.bin");
  EXPECT_EQ(ErrorAt(folder_ / "snapshot/m.onnx"), "");
}

TEST_F(ImporterTest, NamesTheNodeAndItsInitializers) {
  EXPECT_EQ(Error(Text("(float[2,3] x) => (y) <float[4] bias = {1,2,3,4}> "
                       "{ [add_3] y = Add(x, bias) }")),
            "m.onnx: node \"add_3\" (Add, opset 17): cannot broadcast f32[2,3] "
            "with f32[4]\n  note: f32[4] is \"bias\", an initializer");
}

TEST_F(ImporterTest, DiagnosesMalformedGraphs) {
  constexpr std::string_view kFunction =
      R"(y = my.F(x) } <domain: "my", opset_import: ["": 17, "my": 1]> F (a) => (b) {)";
  const std::pair<std::string, std::string> bodies[] = {
      {"y = Neg(z) z = Neg(y)", "cycle"},
      {"value = Neg(x) y = Neg(valeu)",
       "\"valeu\" is not defined anywhere\n  note: did you mean \"value\"?"},
      {"z = Neg(x)", "the output \"y\" is not defined"},
      {"y = Neg(x) y = Abs(x)", "defined twice"},
      {"y = Neg(x, x)", "it has 2 inputs, and must have 1"},
      {"y = Gather(x, x)", "input indices cannot be f32[2]"},
      {"n = Size(x) y = Add(x, n)", "same element type"},
      {"y = Flatten<axis=1.0>(x)", "must be INT, not FLOAT"},
      {"y = Flatten<axes=1>(x)", "did you mean \"axis\"?"},
      {"y = Concat(x, x)", "needs the attribute \"axis\""},
      {"y = Concat<axis=3>(x, x)",
       "axis 3 is out of range for rank 1\n  note: it reads \"x\" f32[2]"},
      {"s = SequenceConstruct(x) y = Neg(s)", "takes tensors"},
      {"a = my.B(x) b = my.B(a) y = Frob(b)",
       "unsupported operators: Frob, my.B"},
      {absl::StrCat(kFunction, "b = my.F(a)"), "recursive"},
      {absl::StrCat(kFunction, "b = Transpose<perm=[1]>(a)"),
       "\n  note: inside the node that makes \"y\""}};
  for (const auto& [body, expected] : bodies) {
    EXPECT_THAT(Error(Text("(float[2] x) => (y) {" + body + "}")),
                HasSubstr(expected));
  }
}

TEST_F(ImporterTest, RefusesFunctionsThatInlinePastTheLimit) {
  std::string text = Text("(float x) => (y) { y = my.F0(x) }");
  for (int k = 0; k < 40; ++k) {
    const std::string callee = k == 39 ? "Neg" : absl::StrCat("my.F", k + 1);
    absl::StrAppend(&text,
                    R"(<domain: "my", opset_import: ["": 17, "my": 1]> F)", k,
                    " (a) => (c) { b = ", callee, "(a) c = ", callee, "(b) }");
  }
  EXPECT_THAT(Error(text), HasSubstr("limit of 2000000 nodes"));
}

TEST_F(ImporterTest, ShapeArithmeticLeavesSimpleDimensions) {
  const auto type = [&](std::string_view nodes) {
    return ResultType(absl::StrCat(
        "(float[B,S,8] x) => (y) <int64[1] zero = {0}, int64[1] one = {1}, "
        "int64[1] any = {-1}, int64[1] end = {9223372036854775807}, "
        "int64[4] heads = {0,0,-1,2}, int64[2] rows = {-1,8}, int64 z = {0}, "
        "int64 u = {1}, float[1,3,1] table = {1,2,3}> { shape = Shape(x) "
        "b = Shape<end=1>(x) s = Slice(shape, one, any) n = Squeeze(s) ",
        nodes, "}"));
  };
  EXPECT_EQ(type("y = Reshape(x, heads)"), "f32[B,S,4,2]");
  EXPECT_EQ(type("f = Reshape(x, rows) t = Concat<axis=0>(b, s, any) y = "
                 "Reshape(f, t)"),
            "f32[B,S,8]");
  EXPECT_EQ(type("t = Concat<axis=0>(s, any) y = Reshape(x, t)"), "f32[S,8*B]");
  EXPECT_EQ(type("y = Slice(x, zero, end, one)"), "f32[B,S,8]");
  EXPECT_EQ(type("last = Slice(x, any, end, one) y = Div(x, last)"),
            "f32[B,S,8]");
  EXPECT_EQ(type("y = Range(z, n, u)"), "i64[S]");
  EXPECT_EQ(type("p = Cast<to=1>(z) q = Cast<to=1>(n) r = Cast<to=1>(u) y = "
                 "Range(p, q, r)"),
            "f32[S]");
  EXPECT_EQ(
      type("t = Cast<to=6>(shape) w = Cast<to=7>(t) y = ConstantOfShape(w)"),
      "f32[B,S,8]");
  EXPECT_EQ(type("t = Concat<axis=0>(b, any, s) e = Equal(t, any) w = Where(e, "
                 "one, t) y = Expand(table, w)"),
            "f32[B,3,S]");
  EXPECT_EQ(type("p = Slice(table, zero, s, one) y = Add(x, p)"), "f32[B,S,8]");
  EXPECT_EQ(type("c = Less(b, zero) y = If(c) <then_branch = t () => (r) { r = "
                 "Size(x) }, "
                 "else_branch = e () => (r) { r = Neg(x) }>"),
            "f32[B,S,8]");
}

TEST_F(ImporterTest, ACausalMaskSlicedFromATableLeavesSimpleDimensions) {
  const Graph graph =
      Import(Text("(float[S] x, float[P] past, float[9,9] table) => (y) "
                  "<int64[1] zero = {0}, "
                  "int64[1] one = {1}> { all = Concat<axis=0>(past, x) column "
                  "= Unsqueeze(x, one) "
                  "scores = Mul(column, all) p = Shape(past) k = Shape(all) "
                  "rows = Slice(table, p, k, zero) mask = Slice(rows, zero, k, "
                  "one) y = Add(scores, mask) }"));
  ASSERT_EQ(graph.symbols.size(), 2U);
  const Dim s = graph.symbols[0];
  EXPECT_THAT(graph.body.results[0].shape(),
              ElementsAre(s, s + graph.symbols[1]));
}

TEST_F(ImporterTest, OptionsFixAndBoundSymbols) {
  constexpr std::string_view kGraph =
      "(float[batch,?] x, float[batch] z) => (float[7] y) { y = Neg(x) }";
  EXPECT_EQ(ResultType(kGraph), "f32[batch,x_dim1]");
  options_.symbols = {{"batch", {2, 2}}, {"x_dim1", {1, 9}}};
  EXPECT_EQ(ResultType(kGraph), "f32[2,x_dim1]");
  EXPECT_EQ(Import(Text(kGraph)).symbols.at(0).upper(), 9);
  options_ = {.input_shapes = {{"z", {5}}}};
  EXPECT_EQ(ResultType(kGraph), "f32[5,x_dim1]");
  options_ = {.symbols = {{"bacth", {1, 1}}}};
  EXPECT_THAT(Error(Text(kGraph)), HasSubstr("did you mean \"batch\"?"));
}

TEST_F(ImporterTest, ExamplesGiveMissingRanks) {
  constexpr std::string_view kNeg = "(float[] x) => (y) { y = Neg(x) }";
  EXPECT_THAT(Error(Text(kNeg)), HasSubstr("--shape x="));
  options_.example_shape = [](int, const Port&) {
    return std::vector<int64_t>{2};
  };
  EXPECT_EQ(ResultType(kNeg), "f32[x_dim0]");
  EXPECT_EQ(Import(Text("(int64[] s) => (y) { y = ConstantOfShape(s) }"))
                .body.results[0]
                .rank(),
            2);
}

TEST_F(ImporterTest, CutsTheGraph) {
  const std::string text = Text(
      "(float[N,2] x, float z) => (y) <float[3] odd> { t = Transpose(x) "
      "sum = Add(t, z) odd = my.Odd(sum) y = Neg(odd) }");
  options_ = {.inputs = {"t"}, .outputs = {"sum"}};
  const Graph middle = Import(text);
  ASSERT_EQ(middle.inputs.size(), 2U);
  EXPECT_EQ(middle.inputs[1].name, "t");
  EXPECT_EQ(middle.body.results[0].TypeString(), "f32[2,N]");
  options_ = {.inputs = {"odd"}};
  EXPECT_EQ(Import(text).body.results[0].TypeString(), "f32[3]");
  options_ = {.outputs = {"summ"}};
  EXPECT_THAT(Error(text), HasSubstr("did you mean \"sum\"?"));
}

TEST_F(ImporterTest, CallsUserOperators) {
  options_.user_operators = {{"my.Top", "top"}};
  const Graph graph =
      Import(Text("(float[N,9] x) => (int32[N,3] y) { y = my.Top<k=3>(x) }"));
  ASSERT_EQ(graph.body.nodes.size(), 1U);
  const auto* call = graph.body.nodes[0].As<RuntimeCall>();
  ASSERT_NE(call, nullptr);
  EXPECT_EQ(call->function, "top");
  EXPECT_EQ(graph.body.results[0].TypeString(), "i32[N,3]");
}

TEST_F(ImporterTest, InspectsWhatItCannotImport) {
  const absl::StatusOr<ModelFacts> facts =
      InspectModel(Write("m.onnx", Text("(float[N] x) => (y) <float16[3] w = "
                                        "{0,0,0}> { y = my.Odd(x, w) }")));
  ASSERT_EQ(facts.status(), absl::OkStatus());
  EXPECT_THAT(facts->unsupported_operators, ElementsAre("my.Odd"));
  EXPECT_THAT(facts->symbols, ElementsAre("N"));
  EXPECT_EQ(facts->weight_bytes, 6);
}

}  // namespace
}  // namespace kiln
