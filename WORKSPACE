workspace(name = "kiln")

load("//third_party:repositories.bzl", "kiln_repositories")

kiln_repositories()

register_toolchains("@kiln_sdk//:toolchain")

# Bazel's Java toolchains load this, and would download it.
local_repository(
    name = "rules_python",
    path = "third_party/rules_python",
)
