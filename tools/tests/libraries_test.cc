#include <cstddef>
#include <cstdlib>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "lld/Common/Driver.h"
#include "llvm/Support/raw_ostream.h"
#include "onnx/checker.h"

LLD_HAS_DRIVER(elf)

extern "C" const char kiln_embedded_greeting[];
extern "C" const size_t kiln_embedded_greeting_size;

namespace {

TEST(Toolchain, EmbedsAGeneratedFile) {
  const std::string_view text(kiln_embedded_greeting,
                              kiln_embedded_greeting_size);
  EXPECT_EQ(absl::StrCat(text, "!"), "hello!");
  EXPECT_STREQ(kiln_embedded_greeting, "hello");
}

TEST(Toolchain, CatchesOnnxExceptions) {
  EXPECT_THROW(onnx::checker::check_model(onnx::ModelProto()),
               onnx::checker::ValidationError);
}

TEST(Toolchain, RunsTheLinkerInProcess) {
  std::string output;
  llvm::raw_string_ostream stream(output);
  lld::lldMain({"ld.lld", "--version"}, stream, stream,
               {{lld::Gnu, &lld::elf::link}});
  EXPECT_THAT(output, testing::HasSubstr("LLD 21."));
}

TEST(Toolchain, PutsThePinnedNodeOnThePath) {
  EXPECT_EQ(std::system("command -v node | grep -q kiln_sdk && node -v"), 0);
}

}  // namespace
