"""The BUILD file of an unpacked kiln.tar.gz."""

load("@kiln//compiler/rules:compiler.bzl", "kiln_compiler")

kiln_compiler(
    name = "compiler",
    binary = "bin/kiln",
    data = glob([
        "bin/**",
        "lib/**",
    ]),
    visibility = ["//visibility:public"],
)
