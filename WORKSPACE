workspace(name = "kiln")

load("//third_party:repositories.bzl", "kiln_repositories", "python_rules_stub")

kiln_repositories()

register_toolchains("@kiln_sdk//:toolchain")

python_rules_stub(name = "rules_python")
