"""The release's CMake package, from projects that use it."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from release.unpacked import unpack

SCRATCH = Path(os.environ["TEST_TMPDIR"])
PREFIX = SCRATCH / "link to kiln"
PREFIX.symlink_to(unpack(SCRATCH))

MODEL = """<ir_version: 8, opset_import: ["": 17]>
    g (float[2] x) => (float[2] y) <float[2] w = {%d, 1}> { y = Mul(x, w) }"""
PROGRAM = """
#include <stdio.h>
#include <stdlib.h>
#include "scale.h"
int main(int argc, char** argv) {
  scale_model model;
#ifdef SEPARATE
  static uint64_t weights[512];
  size_t size = fread(weights, 1, sizeof weights, fopen(argv[1], "rb"));
  if (scale_init(&model, weights, size)) return 1;
#else
  if (scale_init(&model, scale_weights, sizeof scale_weights)) return 1;
#endif
  float x[2] = {7, 7}, y[2];
  scale_inputs inputs = {.x = x};
  scale_outputs outputs = {.y = y};
  void* workspace = malloc(scale_workspace_size(&inputs.dims));
  if (scale_run(&model, &inputs, &outputs, workspace, NULL)) return 1;
  printf("%g", y[0]);
}
"""
SCALE = "kiln_add_model(scale MODEL scale.onnxtxt %s)\n"
APP = "add_executable(app app.c)\ntarget_link_libraries(app PRIVATE scale)\n"


def cross(triple, flags=""):
    """What a toolchain file would set. Nothing is linked, so CMake need not try the compiler."""
    return [
        "-DCMAKE_SYSTEM_NAME=Generic",
        f"-DCMAKE_C_COMPILER={shutil.which('clang')}",
        f"-DCMAKE_C_COMPILER_TARGET={triple}",
        "-DCMAKE_C_COMPILER_FORCED=ON",
        f"-DCMAKE_C_FLAGS={flags}",
    ]


class CMakeTest(unittest.TestCase):
    def configure(self, text, *options):
        self.source = Path(tempfile.mkdtemp(prefix="my project ", dir=SCRATCH))
        self.binary = self.source / "build"
        (self.source / "scale.onnxtxt").write_text(MODEL % 2)
        (self.source / "app.c").write_text(PROGRAM)
        (self.source / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.19)\nproject(app C)\n"
            f"find_package(Kiln 0.1 REQUIRED)\n{text}"
        )
        defaults = [
            f"-DCMAKE_PREFIX_PATH={PREFIX}",
            f"-DCMAKE_C_COMPILER={shutil.which('gcc')}",
            f"-DCMAKE_MAKE_PROGRAM={shutil.which('make')}",
        ]
        return self.cmake("-S", self.source, "-B", self.binary, *defaults, *options)

    def cmake(self, *arguments):
        result = subprocess.run(["cmake", *arguments], capture_output=True, text=True)
        if result.returncode != 0:
            raise RuntimeError(" ".join((result.stdout + result.stderr).split()))
        return result.stdout

    def build(self):
        return self.cmake("--build", self.binary, "--verbose")

    def app(self, *arguments):
        return subprocess.check_output([self.binary / "app", *arguments], text=True)

    def attributes(self):
        file = self.binary / "scale.kiln/scale.o"
        return subprocess.check_output(["llvm-readelf", "-h", "-A", file], text=True)

    def disassembly(self):
        command = ["llvm-objdump", "-d", "--mcpu=cortex-m4", self.binary / "scale.kiln/scale.o"]
        return subprocess.check_output(command, text=True)

    def test_builds_and_follows_the_model_and_the_release(self):
        self.configure(SCALE % "" + APP)
        self.assertIn("--cpu=x86-64,x86-64-v3,x86-64-v4", self.build())
        self.assertEqual(self.app(), "14")
        self.assertNotIn("Compiling model", self.build())
        (self.source / "scale.onnxtxt").write_text(MODEL % 3)
        self.build()
        self.assertEqual(self.app(), "21")

        digest = PREFIX / "lib/cmake/Kiln/digest"
        digest.write_text("as if another release had been unpacked here")
        os.utime(digest, (0, 0))
        self.assertIn("Compiling model", self.build())

    def test_separate_weights_and_the_web(self):
        text = SCALE % "SEPARATE_WEIGHTS OPTIONS --thread-pool" + APP
        text += "kiln_add_model(web MODEL scale.onnxtxt NAME scale TARGET wasm)"
        self.configure(text, "-DCMAKE_C_FLAGS=-DSEPARATE -march=x86-64-v2")
        self.assertIn("--cpu=x86-64-v2", self.build())
        self.assertEqual(self.app(self.binary / "scale.kiln/scale.weights.bin"), "14")
        self.assertTrue(list(self.binary.glob("web.kiln/scale*.wasm")))

    def test_follows_a_cross_compiler(self):
        self.configure(SCALE % "", *cross("aarch64-linux-gnu"))
        self.build()
        self.assertIn("AArch64", self.attributes())

    def test_follows_a_microcontrollers_flags(self):
        self.configure(SCALE % "", *cross("arm-none-eabi", "-mcpu=cortex-m4 -mfloat-abi=hard"))
        self.build()
        self.assertRegex(self.attributes(), r"(?s)cortex-m4.*AAPCS VFP")
        self.assertIn("vmul.f32", self.disassembly())
        self.configure(SCALE % "", *cross("arm-none-eabi", "-mcpu=cortex-m4"))
        self.build()
        self.assertNotRegex(self.disassembly(), r"\tv(mul|ldr|mov)")

    def test_explicit_target(self):
        self.configure(SCALE % "TARGET riscv64-linux-gnu", *cross("aarch64-linux-gnu"))
        self.build()
        self.assertIn("RISC-V", self.attributes())

    def test_refuses_to_guess(self):
        for arguments, options, message in [
            ("", cross("arm-none-eabi"), "does not say which core"),
            ("", cross("riscv32-none-elf", "-march=rv32e"), "give CPU.* for -march=rv32e"),
            ("CPU native", cross("x86_64-linux-gnu"), "this is a cross build"),
            ("OPTIONS --target=native", cross("x86_64-linux-gnu"), "cannot have --target"),
            ("CUP znver3", cross("x86_64-linux-gnu"), "unknown arguments: CUP"),
        ]:
            with self.subTest(message), self.assertRaisesRegex(RuntimeError, message):
                self.configure(SCALE % arguments, *options)


if __name__ == "__main__":
    unittest.main()
