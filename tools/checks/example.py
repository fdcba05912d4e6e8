"""Builds and runs examples/bazel outside the checkout, with Kiln from a git URL."""

import re
import shutil
import subprocess
from pathlib import Path

from tools.checks.checkout import Bazel, bazel_in, copy_sources, expect, own_server
from tools.linters.workspace import ROOT, installed

ANSWER = "0 1 1 0"
# What finds its files by path when Kiln is built, and so must be tried in another workspace.
GENERATED = {"runtime:bitcode": "runtime/bitcode.a", "web:loader_script": "web/loader.js"}


def create_repository(folder: Path) -> None:
    copy_sources(folder)
    git = ["git", "-c", "user.name=Kiln", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for command in ("init --quiet --initial-branch=main", "add .", "commit --quiet --message=Kiln"):
        subprocess.run([*git, *command.split()], cwd=folder, check=True)
    (folder / "bazel-bin").symlink_to(ROOT / "bazel-bin")


def check_use(bazel: Bazel, workspace: Path, options: list[str]) -> None:
    printed = bazel("run", *options, "//:table")
    expect(printed.strip() == ANSWER, f"the C++ program prints {ANSWER}", printed)

    bazel("build", *options, "//:site")
    shown = bazel_in(ROOT)("run", "//tools/tests:page_text", workspace / "bazel-bin")
    expect(shown.strip() == ANSWER, f"the page shows {ANSWER} in Firefox", shown)

    report = bazel("test", *options, "--test_output=all", "//:parity_test")
    expect(report.count("1 passed, 0 failed") == 3, "kiln_test passes on each output", report)
    shutil.copy(*(workspace / f"test_data_set_0/{kind}_0.pb" for kind in ("input", "output")))
    try:
        report = bazel("test", *options, "--test_output=all", "//:parity_test")
    except subprocess.CalledProcessError as error:
        report = error.output
    failed = "FAILED in" in report and report.count("0 passed, 1 failed") == 3
    expect(failed, "kiln_test fails on each output if the data set is wrong", report)

    bazel("build", *options, "--platforms=//:cortex_m4", "//:parity")
    readelf, library = installed("sdk") / "bin/llvm-readelf", "bazel-bin/parity/libparity.a"
    tags = subprocess.check_output([readelf, "--arch-specific", workspace / library], text=True)
    expect("ARM v7E-M" in tags and "AAPCS VFP" in tags, "the library follows --platforms", tags)


def compilations(bazel: Bazel, target: str, *flags: str) -> set[str]:
    """The keys of the actions that compile one of Kiln's sources for `target`."""
    actions = bazel("aquery", *flags, rf'outputs(".*/kiln_main\.(pic\.)?o", deps({target}))')
    return set(re.findall(r"ActionKey: (\w+)", actions))


def check_source_build(bazel: Bazel, workspace: Path) -> None:
    """All that can be known of the build from source without compiling the compiler."""
    other = compilations(bazel, "//:parity", "--platforms=//:cortex_m4", "-c", "dbg", "--copt=-O0")
    usual = compilations(bazel, "//:all")
    once = len(usual) == 1 and usual == other
    expect(once, "Kiln would be compiled once, whatever the flags and platform", (usual, other))

    bazel("build", "@kiln//compiler/support", *(f"@kiln//{target}" for target in GENERATED))
    for path in GENERATED.values():
        theirs, ours = workspace / "bazel-bin/external/kiln" / path, ROOT / "bazel-bin" / path
        expect(theirs.read_bytes() == ours.read_bytes(), f"{path} is the same as in Kiln's build")


def check(scratch: Path, from_source: bool) -> None:
    bazel_in(ROOT)("build", "//:release", *(f"//{target}" for target in GENERATED))
    repository, workspace = scratch / "kiln", scratch / "example"
    create_repository(repository)
    shutil.copytree(repository / "examples/bazel", workspace)
    declarations = workspace / "WORKSPACE"
    declarations.write_text(declarations.read_text().replace("/path/to/kiln", str(repository)))
    with own_server(workspace) as bazel:
        check_source_build(bazel, workspace)
        check_use(bazel, workspace, [] if from_source else ["--config=prebuilt"])
