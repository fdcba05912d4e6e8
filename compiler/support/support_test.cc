#include <cmath>
#include <csignal>
#include <cstdio>
#include <string>
#include <vector>

#include "compiler/support/interrupts.h"
#include "compiler/support/json.h"
#include "compiler/support/suggest.h"
#include "gtest/gtest.h"

namespace kiln {
namespace {

TEST(Json, TextCannotLeaveItsString) {
  EXPECT_EQ(JsonString("a\"\\\n</script>*/"),
            R"("a\"\\\u000a\u003c/script>*\u002f")");
  EXPECT_EQ(JsonString("\u2028\U0001f525"), R"("\u2028\ud83d\udd25")");
  EXPECT_EQ(JsonString("\xff\xc3\"\xe2"), R"("\ufffd\ufffd\"\ufffd")");
}

TEST(Json, Nests) {
  const std::vector<double> numbers = {1.5, NAN};
  EXPECT_EQ(JsonObject({{"a", JsonArray(numbers, JsonNumber)}, {"b", "{}"}}),
            R"({"a":[1.5,null],"b":{}})");
}

void Interrupt() {
  const DeferredInterrupts outer;
  {
    const DeferredInterrupts inner;
    std::raise(SIGTERM);
  }
  if (DeferredInterrupts::Pending()) std::fputs("cleaned up", stderr);
}

TEST(DeferredInterruptsDeathTest, TakeEffectAfterTheOutermostScope) {
  EXPECT_EXIT(Interrupt(), testing::KilledBySignal(SIGTERM), "cleaned up");
}

TEST(DidYouMean, SuggestsOnlyWhatIsClose) {
  const std::vector<std::string> names = {"input_ids", "attention_mask", "N"};
  const auto note = [](const std::string& name) {
    return "\n  note: did you mean \"" + name + "\"?";
  };
  EXPECT_EQ(DidYouMean("inptu_id", names), note("input_ids"));
  EXPECT_EQ(DidYouMean("attention", names), note("attention_mask"));
  EXPECT_EQ(DidYouMean("n", names), note("N"));
  EXPECT_EQ(DidYouMean("pixels", names), "");
}

}  // namespace
}  // namespace kiln
