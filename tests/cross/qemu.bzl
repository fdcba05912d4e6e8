"""Tests that need the QEMU on PATH. They are outside //..., and .ci/run adds them."""

def qemu_test(rule, name, data, **kwargs):
    """Declares a test with `rule`, such as python_test. Another QEMU runs it anew."""
    rule(
        name = name,
        data = data + ["//third_party:qemu"],
        tags = ["manual", "qemu"],
        **kwargs
    )
