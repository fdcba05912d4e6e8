"""Links bundles for Windows and macOS with lld, and compiles their headers as MSVC would."""

import os
import subprocess
import unittest
from pathlib import Path

from tests.cli.workspace import Workspace

MODEL_COMPILER = Path(os.environ["MODEL_COMPILER"]).absolute()
DIGITS = Path("examples/digits/model.onnx").absolute()
PROGRAM = Path("tests/cross/desktop.c").absolute()
CLANG = ("clang", "--no-default-config")
# clang-cl takes GNU's extensions, which MSVC does not.
AS_MSVC = ("-W4", "-WX", "-Wpedantic", "-Wgnu", "-U__clang__", "-D__attribute__=@", "-D__asm__=@")


class DesktopTest(Workspace):
    def execute(self, *command):
        result = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, check=False
        )
        self.assertEqual((result.returncode, result.stdout + result.stderr), (0, ""))

    def bundles(self, triple):
        target = f"--target={triple}"
        self.succeeds("compile", DIGITS, "-o", ".", "--name=digits", "--static-library", target)
        glow = ("-emit-bundle=.", "-network-name=memory", "-main-entry-name=step")
        self.execute(MODEL_COMPILER, f"-model={DIGITS}", "-onnx-define-symbol=N,1", *glow, target)
        return ["libdigits.a", "memory.o"]

    def test_windows(self):
        for architecture in ("x86_64", "aarch64"):
            triple = f"{architecture}-pc-windows-msvc"
            objects = self.bundles(triple)
            for language in ("-TC", "-TP"):
                flags = (f"--target={triple}", "-clang:-ffreestanding", "-GS-", "-Zl", "-I.")
                compiler = (*CLANG, "--driver-mode=cl", *AS_MSVC, *flags, language)
                self.execute(*compiler, "-c", "-Fodesktop.obj", "--", PROGRAM)
                link = (
                    "-WX",
                    "-wholearchive",
                    "-nodefaultlib",
                    "-entry:start",
                    "-subsystem:console",
                    "-out:app.exe",
                )
                self.execute("ld.lld", "-flavor", "link", *link, "desktop.obj", *objects)

    def test_macos(self):
        for architecture in ("x86_64", "arm64"):
            triple = f"{architecture}-apple-macos11"
            objects = self.bundles(triple)
            flags = ("-Wall", "-Wextra", "-Werror", "-ffreestanding", "-fno-stack-protector", "-I.")
            self.execute(*CLANG, f"--target={triple}", "-nostdlibinc", *flags, "-c", PROGRAM)
            platform = ("-arch", architecture, "-platform_version", "macos", "11", "11")
            link = ("-fatal_warnings", "-all_load", "-e", "_start", "-o", "app")
            self.execute("ld.lld", "-flavor", "darwin", *platform, *link, "desktop.o", *objects)


if __name__ == "__main__":
    unittest.main()
