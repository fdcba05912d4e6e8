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
    node_test(
        name = name + "_chromium",
        data = data + ["//third_party:chromium"],
        env = env,
        tags = ["chromium", "manual"],
        **kwargs
    )
