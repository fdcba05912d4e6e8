#include "compiler/cli/process.h"
#include "compiler/glow/flags.h"
#include "compiler/glow/tool.h"

int main(int argc, char** argv) {
  kiln::SetUpProcess();
  return kiln::Report(kiln::glow::RunTool(kiln::glow::Tool::kCompiler,
                                          {argv + 1, argv + argc}));
}
