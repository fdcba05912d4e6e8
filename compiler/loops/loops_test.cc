#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/loops/builder.h"
#include "compiler/loops/text.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace kiln::loops {
namespace {

using testing::HasSubstr;

// Has every opcode.
Function Sample(std::string name, int64_t step) {
  LoopBuilder b(std::move(name), Function::Role::kKernel, 8);
  const Reg data = b.AddParameter(Type::Pointer());
  const Reg count = b.AddParameter(b.index_type());
  const Type vector = {DType::kF32, 4};
  const Variable sum =
      b.NewVariable(b.Constant(Scalar::FromDouble(DType::kF32, -1.5), 4));
  b.For(b.Index(0), count, step, [&](Reg i) {
    b.Prefetch(b.WrappingOffset(data, i));
    const Reg x =
        b.LoadPartial(vector, b.Offset(data, i), b.DivPositive(count, i));
    b.Set(sum, b.Add(b.Shuffle(x, b.Get(sum), {0, 5, 2, 7}), b.Extract(x, 1)));
  });
  const Reg stack = b.Stack(64, 16);
  b.While([&] { return b.Load({DType::kBool}, data); },
          [&] {
            const Reg pairs = b.Iota({DType::kI16, 8});
            b.StorePartial(stack,
                           b.Dot(b.Cast(DType::kI32, b.Get(sum)), pairs, pairs),
                           count);
            b.Copy(data, stack, count);
          });
  const Reg total = b.ReduceLanes(Combiner::kMax, b.Get(sum));
  b.If(
      b.Less(count, b.Index(3)),
      [&] { b.Return(b.Call("other", {data}, total.type)); },
      [&] { b.CallIndirect(b.AddressOf("other"), {data}); });
  b.Store(data, b.Insert(b.Get(sum), 3, total));
  b.Return(total);
  return b.Finish();
}

TEST(LoopsTest, TextRoundTrips) {
  const Module module = {
      .functions = {Sample("odd \"name\"; {\n\\", 4)},
      .data = {
          {"table", std::string("\0\n\"\\ 678", 8), 8, true, {{0, "other"}}}}};
  ASSERT_EQ(Verify(module), absl::OkStatus());
  const absl::StatusOr<Module> parsed = ParseModule(Print(module));
  ASSERT_EQ(parsed.status(), absl::OkStatus());
  EXPECT_EQ(Verify(*parsed), absl::OkStatus());
  EXPECT_EQ(Print(*parsed), Print(module));
  EXPECT_EQ(parsed->functions[0].name, module.functions[0].name);
  EXPECT_EQ(parsed->data[0].bytes, module.data[0].bytes);
}

TEST(LoopsTest, StructuralKeyIgnoresOnlyTheName) {
  EXPECT_EQ(StructuralKey(Sample("a", 4)), StructuralKey(Sample("b", 4)));
  EXPECT_NE(StructuralKey(Sample("a", 4)), StructuralKey(Sample("a", 8)));
}

TEST(LoopsTest, FoldsIntegers) {
  LoopBuilder b("f", Function::Role::kDriver, 4);
  const Reg x = b.AddParameter(b.index_type());
  EXPECT_EQ(b.Add(b.Index(0), b.Mul(x, b.Index(1))).id, x.id);
  EXPECT_EQ(b.KnownInt(b.Add(b.Index(0x7fffffff), b.Index(1))), -0x80000000LL);
  EXPECT_EQ(
      b.KnownInt(b.Less(b.Int({DType::kU64}, -1), b.Int({DType::kU64}, 1))), 0);
  EXPECT_EQ(b.KnownInt(b.Cast(DType::kI8, b.Index(200))), -56);
  b.If(b.Less(b.Index(1), b.Index(2)), [&] { b.Return(x); });
  b.Return(b.Index(0));
  EXPECT_THAT(Print(b.Finish()), testing::EndsWith("return %0\n}\n"));
}

std::string Problem(std::string_view body) {
  const absl::StatusOr<Module> module = ParseModule(
      absl::StrCat("kernel @\"f\" %0:i32 %1:bool {\n", body, "\n}\n"));
  return std::string(
      (module.ok() ? Verify(*module) : module.status()).message());
}

TEST(LoopsTest, ReportsWhatIsWrong) {
  EXPECT_EQ(Problem("%2:i32 = add %0 %0"), "");
  EXPECT_THAT(Problem("%2:i32 = plus %0 %0"),
              HasSubstr("line 2: expected an operation"));
  EXPECT_THAT(Problem("%2:i33 = add %0 %0"), HasSubstr("expected a type"));
  EXPECT_THAT(Problem("if %1 {"), HasSubstr("expected"));
  EXPECT_THAT(Problem("%2:i32 = add %0 %1"), HasSubstr("ill-formed"));
  EXPECT_THAT(Problem("%2:f16 = cast %0"), HasSubstr("ill-formed"));
  EXPECT_THAT(Problem("call @\"f\" %0"), HasSubstr("ill-formed"));
  EXPECT_THAT(Problem("%0:i32 = const 1"), HasSubstr("defined twice"));
  EXPECT_THAT(Problem("%2:i32 = get %0"), HasSubstr("not a visible variable"));
  EXPECT_THAT(Problem("if %1 {\n%2:i32 = const 1\n} {\n%3:i32 = neg %2\n}"),
              HasSubstr("%2 is not a visible value"));
  EXPECT_THAT(Problem("return\nreturn"), HasSubstr("not the last"));
}

TEST(LoopsTest, RefusesWhatIsTooLarge) {
  EXPECT_THAT(Problem("%200000000:i32 = const 1"), HasSubstr("%number"));
  EXPECT_THAT(Problem("%2:f64x999999999 = bitcast %0"), HasSubstr("a type"));
  std::string nest;
  for (int i = 0; i < 100'000; ++i) nest += "if %1 {\n";
  EXPECT_THAT(Problem(nest), HasSubstr("fewer nested blocks"));
  EXPECT_THAT(
      Verify(*ParseModule(R"(data @"d" align 4 "" 9223372036854775807 @"d")"))
          .message(),
      HasSubstr("relocation"));
}

}  // namespace
}  // namespace kiln::loops
