// The files that go with a model: tensors, calibration data and its lists,
// profiles, tuning files and tolerances.

#include <cmath>
#include <filesystem>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "compiler/cli/tuning_file.h"
#include "compiler/glow/profile_file.h"
#include "compiler/glow/profiler.h"
#include "compiler/quantize/ranges.h"
#include "compiler/quantize/samples.h"
#include "compiler/runner/data_set.h"
#include "compiler/runner/npy.h"
#include "compiler/support/check.h"
#include "tests/fuzz/harness.h"

namespace kiln::fuzz {
namespace {

namespace fs = std::filesystem;
using Format = quantize::TensorFile::Format;
using enum DType;
using enum Port::Kind;

void ReadTensors(const fs::path& file) {
  const Dim n = Dim::InputSymbol("N");
  const Dim m = Dim::InputSymbol("M");
  const auto read = [&](Format format, const Port& port) {
    const Signature signature = {.symbols = {n, m}, .inputs = {port}};
    Accepted(quantize::ReadSample({{file, format}}, signature).status());
  };
  for (const DType type : {kF32, kI8, kString}) {
    for (const Format format :
         {Format::kTyped, Format::kBytes, Format::kText}) {
      read(format, {"x", kTensor, false, {{"", type, {n, 2}}}});
    }
  }
  const PortTensor present = {"present", kBool, {}};
  const PortTensor data = {"data", kF32, {n}};
  const PortTensor shapes = {"shapes", kI64, {m, 3}};
  const PortTensor keys = {"keys", kI64, {n}};
  for (const Port& port : std::vector<Port>{
           {"x", kTensor, true, {present, data}},
           {"x", kSequence, false, {data, shapes}},
           {"x", kSequence, true, {present, data, shapes}},
           {"x", kMap, false, {keys, {"values", kF32, {n}}}},
           {"x", kSequenceOfMaps, false, {keys, {"values", kF32, {m, n}}}}}) {
    read(Format::kTyped, port);
  }
}

void ReadProfile(const fs::path& file) {
  const auto profile = glow::ReadProfile(file);
  if (!Accepted(profile.status())) return;
  for (const auto& [name, distribution] : profile->profile) {
    using enum quantize::Method;
    for (const auto method : {kMinMax, kHistogram, kKl}) {
      const auto [scale, zero, channel_scales] =
          quantize::ChooseEncoding(distribution, method);
      KILN_CHECK(scale > 0 && std::isfinite(scale));
      KILN_CHECK(zero >= 0 && zero <= quantize::kHighestByte);
    }
  }
}

}  // namespace

void TestOneInput(std::string_view input) {
  Accepted(ParseNpy(input).status());
  const fs::path file = SaveAs("data.json", input);
  ReadTensors(file);
  ReadProfile(file);
  Accepted(ReadTuning(file).status());
  if (const auto tolerance = CaseTolerance(file.parent_path());
      Accepted(tolerance.status())) {
    KILN_CHECK(tolerance->relative >= 0 && tolerance->absolute >= 0);
  }
  // A list must not name files outside the folder.
  if (absl::StrContains(input, '/')) return;
  Accepted(
      glow::PathsOf({.is_list = true, .path = file, .base = file.parent_path()})
          .status());
}

}  // namespace kiln::fuzz
