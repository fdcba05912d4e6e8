#include "compiler/codegen/codegen.h"

#include <cstdint>
#include <cstdlib>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/codegen/testing.h"
#include "compiler/graph/lanes.h"
#include "compiler/loops/text.h"
#include "compiler/target/resolve.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

extern "C" const char kiln_embedded_runtime_bitcode[];

namespace kiln::codegen {
namespace {

using loops::LoopBuilder;
using loops::Reg;
using loops::Type;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using Regs = absl::Span<const Reg>;
using Role = loops::Function::Role;

// A product's inner loop and a clamp, and then the target's integer dot.
loops::Module TypicalKernel(const Target& target) {
  LoopBuilder b("kernel", Role::kKernel, target.pointer_bytes);
  const Reg left = b.AddParameter(Type::Pointer());
  const Reg right = b.AddParameter(Type::Pointer());
  const Reg count = b.AddParameter(b.index_type());
  const int lanes = target.Lanes(4);
  const Type vector = {DType::kF32, lanes};
  const loops::Variable sum = b.NewVariable(b.Int(vector, 0));
  b.For(b.Index(0), count, 256, [&](Reg k) {
    const Reg a = b.Load({DType::kF32}, b.Offset(b.Offset(left, k), 44));
    b.Set(sum, b.Apply(Op::kMulAdd,
                       {a, b.Load(vector, b.Offset(b.Offset(right, k), 192)),
                        b.Get(sum)}));
  });
  b.StorePartial(left,
                 b.Min(b.Max(b.Get(sum), b.Int(vector, 0)), b.Int(vector, 6)),
                 count);

  const bool pairs = target.Has(kDotI16) && !target.Has(kDotU8I8);
  const Type second =
      pairs ? Type{DType::kI16, 2 * lanes} : Type{DType::kI8, 4 * lanes};
  const Type first =
      target.Has(kDotU8I8) ? Type{DType::kU8, 4 * lanes} : second;
  b.Store(right, b.Dot(b.Load({DType::kI32, lanes}, right), b.Load(first, left),
                       b.Load(second, b.Offset(left, 64))));
  loops::Module module = {.functions = {b.Finish()}};
  module.functions[0].exported = true;
  return module;
}

void ExpectInstructions(const Target& target,
                        const std::vector<std::string>& patterns) {
  const absl::StatusOr<ObjectCode> code =
      GenerateCode(TypicalKernel(target), target, {.want_assembly = true});
  ASSERT_TRUE(code.ok()) << code.status();
  for (const std::string& pattern : patterns)
    EXPECT_THAT(code->assembly, ContainsRegex(pattern)) << target.cpu;
}

TEST(CodegenTest, EmitsTheIntendedInstructions) {
  ExpectInstructions(TestTarget("x86_64", "cascadelake"),
                     {"vfmadd[^\n]*zmm", "vmaxps[^\n]*zmm", "vminps",
                      "vpdpbusd[^\n]*zmm", "vmovups[^\n]*%k"});
  ExpectInstructions(TestTarget("x86_64", "haswell"),
                     {"vbroadcastss\t44", "vfmadd[^\n]*192[^\n]*ymm", "vmaxps",
                      "vminps", "vmaskmovps", "vpmaddwd"});
  ExpectInstructions(TestTarget("x86_64", "alderlake"), {"vpdpbusd[^\n]*ymm"});
  ExpectInstructions(TestTarget("x86_64"),
                     {"mulps", "maxps", "minps", "pmaddwd"});
  ExpectInstructions(TestTarget("aarch64", "cortex-a76"),
                     {"fmla\tv", "fmax\tv", "sdot"});
  ExpectInstructions(TestTarget("armv7-linux-gnueabihf", "cortex-a7"),
                     {"\\.f32\tq"});
  ExpectInstructions(TestTarget("arm", "cortex-m4"),
                     {"vmul.f32\ts|vfma.f32\ts", "smlad"});
  ExpectInstructions(TestTarget("arm", "cortex-m55"),
                     {"vfma.f32\tq", "vstrwt"});
  ExpectInstructions(TestTarget("riscv64"), {"fmadd.s"});
  ExpectInstructions(TestTarget("wasm32-emscripten"),
                     {"v128.load32_splat\t44", "v128.load\t192", "f32x4.mul",
                      "f32x4.pmax", "f32x4.pmin", "i32x4.dot_i16x8_s"});
  ExpectInstructions(WithRelaxedSimd(TestTarget("wasm32-emscripten")),
                     {"f32x4.relaxed_madd"});
}

// From the index of the runtime's archive: a big-endian count, that many
// offsets, and the names.
std::set<std::string> RuntimeSymbols() {
  const char* next = kiln_embedded_runtime_bitcode + 68;
  size_t count = 0;
  for (int i = 0; i < 4; ++i)
    count = (count << 8) | static_cast<uint8_t>(*next++);
  std::set<std::string> names;
  for (next += 4 * count; count > 0; --count)
    next += names.emplace(next).first->size() + 1;
  return names;
}

// The whole runtime, and all that LLVM would like to leave to a library.
loops::Module DemandingModule(const Target& target) {
  LoopBuilder b("demanding", Role::kKernel, target.pointer_bytes);
  const Reg data = b.AddParameter(Type::Pointer());
  const Reg count = b.AddParameter(b.index_type());
  int64_t offset = 0;
  const auto next = [&] { return b.Offset(data, offset += 128); };
  for (const int lanes : {1, target.Lanes(4)}) {
    for (const DType type : {DType::kF32, DType::kF64, DType::kI64}) {
      const auto load = [&] { return b.Load({type, lanes}, next()); };
      for (const Op op : {Op::kSqrt, Op::kFloor, Op::kCeil, Op::kRound,
                          Op::kDiv, Op::kRem, Op::kMin, Op::kMulAdd}) {
        if (IsDefinedOn(op, type))
          b.Store(next(),
                  b.Apply(op, Regs({load(), load(), load()}).first(Arity(op))));
      }
      for (const DType to :
           {DType::kF32, DType::kF64, DType::kU64, DType::kI32})
        b.Store(next(), b.Cast(to, load()));
    }
    if (target.has_f16_conversion) {
      b.Store(next(), b.Cast(DType::kF64,
                             b.Cast(DType::kF32,
                                    b.Load({DType::kF16, lanes}, next()))));
      b.Store(next(), b.Cast(DType::kF16,
                             b.Cast(DType::kF32,
                                    b.Load({DType::kF64, lanes}, next()))));
    }
  }
  for (const std::string& symbol : RuntimeSymbols()) {
    const bool x86_only = symbol == "kiln_cpuid" || symbol == "kiln_xgetbv";
    const bool needs_pthreads = symbol.starts_with("kiln_thread_pool");
    // LLVM asks for the first kind itself, where it needs them. The second is
    // only for emulators.
    const bool helper =
        symbol.starts_with("__") || symbol.starts_with("kiln_harness");
    if (!needs_pthreads && !helper &&
        (!x86_only || target.family == Target::Family::kX86)) {
      b.Store(next(), b.AddressOf(symbol));
    }
  }
  const Reg stack = b.Stack(100000, 64);
  b.Call("memset", {stack, b.Int({DType::kI32}, 1), count});
  b.Copy(data, stack, count);
  loops::Module module = {.functions = {b.Finish()}};
  module.functions[0].exported = true;
  return module;
}

// malloc and free come with the runtime's default allocator.
TEST(CodegenTest, ObjectsAreFreestanding) {
  for (const Target& target : {
           TestTarget("x86_64"),
           TestTarget("x86_64", "znver4"),
           TestTarget("x86_64-pc-windows-msvc"),
           TestTarget("aarch64-pc-windows-msvc"),
           TestTarget("arm64-apple-macos"),
           TestTarget("aarch64"),
           TestTarget("riscv64"),
           TestTarget("i386"),
           TestTarget("riscv32"),
           TestTarget("armv7-linux-gnueabihf"),
           TestTarget("arm", "cortex-m0"),
           TestTarget("arm", "cortex-m4"),
           TestTarget("thumbv8.1m.main-none-eabihf", "cortex-m55"),
       }) {
    const absl::StatusOr<ObjectCode> code =
        GenerateCode(DemandingModule(target), target);
    ASSERT_TRUE(code.ok()) << code.status();
    EXPECT_THAT(
        *UndefinedSymbols(code->object),
        testing::AllOf(
            testing::Contains(HasSubstr("memcpy")),
            testing::Each(testing::MatchesRegex("memcpy|memset|malloc|free"))))
        << target.triple << " " << target.cpu;
  }
  const Target wasm = TestTarget("wasm32-emscripten");
  EXPECT_THAT(
      *UndefinedSymbols(GenerateCode(DemandingModule(wasm), wasm)->object),
      testing::ElementsAre("free", "malloc"));
}

constexpr std::string_view kLinkedModule = R"(
data @"numbers" align 4 "\007\000\000\000"
export data @"table" align 8 "................" 0 @"numbers" 8 @"root"
baseline @"root" %0:f64 -> f64 {
  %1:f64 = call @"kiln_sqrt_f64" %0
  %2:f64 = floor %1
  return %2
}
export driver @"allocate" %0:i64 -> ptr {
  %1:ptr = call @"malloc" %0
  return %1
}
)";

TEST(CodegenTest, LoadsAnObjectIntoThisProcess) {
  const absl::StatusOr<ObjectCode> code =
      GenerateCode(*loops::ParseModule(kLinkedModule), TestTarget("native"),
                   {.runtime_exports = {"kiln_remainder_f32"}});
  ASSERT_TRUE(code.ok()) << code.status();
  EXPECT_THAT(*UndefinedSymbols(code->object), testing::ElementsAre("malloc"));
  const auto loaded = *LoadedObject::Load(code->object);
  struct Table {
    const int* numbers;
    double (*root)(double);
  };
  const auto* table = static_cast<const Table*>(loaded->Find("table"));
  EXPECT_EQ(*table->numbers, 7);
  EXPECT_EQ(table->root(50), 7);
  EXPECT_EQ(reinterpret_cast<float (*)(float, float)>(
                loaded->Find("kiln_remainder_f32"))(7, 4),
            3);
  void* memory =
      reinterpret_cast<void* (*)(int64_t)>(loaded->Find("allocate"))(8);
  EXPECT_NE(memory, nullptr);
  std::free(memory);
  EXPECT_EQ(loaded->Find("kiln_sqrt_f64"), nullptr);
  EXPECT_EQ(loaded->Find("root"), nullptr);
}

TEST(CodegenTest, BaselineCodeNeedsNoExtensions) {
  const absl::StatusOr<ObjectCode> code =
      GenerateCode(*loops::ParseModule(kLinkedModule),
                   TestTarget("x86_64", "znver4"), {.want_assembly = true});
  EXPECT_THAT(code->assembly, HasSubstr("kiln_sqrt_f64:"));
  EXPECT_THAT(code->assembly,
              Not(ContainsRegex("\t(v[a-z]+|roundsd|shlxq|shrxq|bzhiq)\t")));
}

TEST(CodegenTest, WritesLibraries) {
  const Target target = TestTarget("aarch64");
  const std::string object =
      GenerateCode(*loops::ParseModule(kLinkedModule), target)->object;
  const absl::StatusOr<std::string> shared =
      LinkSharedLibrary({{"model.o", object}}, "libmodel.so", target);
  ASSERT_TRUE(shared.ok()) << shared.status();
  EXPECT_THAT(*UndefinedSymbols(*shared), testing::ElementsAre("malloc"));
  EXPECT_EQ(*LinkSharedLibrary({{"model.o", object}}, "libmodel.so", target),
            *shared);
  EXPECT_THAT(*WriteStaticLibrary({{"model.o", object}}),
              testing::AllOf(testing::StartsWith("!<arch>\n/"),
                             HasSubstr("model.o/"), HasSubstr(object)));
  EXPECT_FALSE(LoadedObject::Load(object).ok());
}

TEST(CodegenTest, RefusesToCallTheRuntimeWrongly) {
  const auto module = loops::ParseModule(
      "export driver @\"f\" %0:i64 {\n call @\"kiln_sqrt_f32\" %0\n}\n");
  EXPECT_THAT(GenerateCode(*module, TestTarget("native")).status().message(),
              HasSubstr("wrong signature"));
}

}  // namespace
}  // namespace kiln::codegen
