// Stands in for libFuzzer in builds without it: runs each file once.

#include <cstdio>
#include <fstream>
#include <iterator>
#include <string>

#include "compiler/support/check.h"
#include "tests/fuzz/harness.h"

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    std::fprintf(stderr, "Running: %s\n", argv[i]);
    std::ifstream file(argv[i], std::ios::binary);
    KILN_CHECK(file.is_open());
    kiln::fuzz::TestOneInput(std::string(std::istreambuf_iterator(file), {}));
  }
}
