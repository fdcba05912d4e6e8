"""Tests that start a browser with browser.ts."""

load("//tools:scripts.bzl", "node_test")

def browser_tests(name, data, env = {}, webkit = False, **kwargs):
    """NAME in the pinned Firefox, and NAME_chromium, which .ci/run adds, in the Chromium on PATH.

    Args:
      name: Of the test in Firefox.
      data: As for node_test.
      env: As for node_test.
      webkit: Adds NAME_webkit, which .ci/run adds too. It needs Debian's webkit2gtk-driver and xvfb.
      **kwargs: As for node_test.
    """
    data = data + ["//tests/web:browser"]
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
    if webkit:
        node_test(
            name = name + "_webkit",
            data = data,
            env = env | {"WEBKIT": "1"},
            tags = ["local", "manual", "webkit"],
            **kwargs
        )
