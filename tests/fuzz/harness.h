#ifndef KILN_TESTS_FUZZ_HARNESS_H_
#define KILN_TESTS_FUZZ_HARNESS_H_

#include <filesystem>
#include <string_view>

#include "absl/status/status.h"

namespace kiln::fuzz {

// Each fuzzer defines this. It gives the input to each of its parsers.
void TestOneInput(std::string_view input);

// Writes a file in a temporary folder that holds nothing but such files.
std::filesystem::path SaveAs(std::string_view name, std::string_view contents);

// A refusal must say why, and must not blame Kiln.
bool Accepted(const absl::Status& status);

}  // namespace kiln::fuzz

#endif  // KILN_TESTS_FUZZ_HARNESS_H_
