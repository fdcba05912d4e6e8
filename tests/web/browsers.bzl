"""Tests that start a browser with browser.ts."""

load("//tools:scripts.bzl", "node_test")

def browser_tests(name, data, env = {}, **kwargs):
    """NAME in the pinned Firefox, and NAME_chromium, which .ci/run adds, in the Chromium on PATH."""
    data = data + ["//tests/web:browser.ts", "@node_modules//:puppeteer-core"]
    node_test(
        name = name,
        data = data + ["//third_party:firefox"],
        env = env | {"FIREFOX": "$(rootpath //third_party:firefox)"},
        **kwargs
    )

    # Bazel does not know which Chromium that is, so it must not reuse a result.
    node_test(
        name = name + "_chromium",
        data = data,
        env = env,
        tags = ["chromium", "external", "manual"],
        **kwargs
    )
