#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "compiler/importer/operator_docs.h"

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: write_operator_docs FILE\n";
    return 2;
  }
  const char* folder = std::getenv("BUILD_WORKING_DIRECTORY");
  std::ofstream file(std::filesystem::path(folder != nullptr ? folder : ".") /
                     argv[1]);
  if (file << kiln::OperatorDocs() << std::flush) return 0;
  std::cerr << "error: cannot write " << argv[1] << "\n";
  return 1;
}
