"""Builds C++ libraries for Emscripten, and links them into a module."""

load("@rules_cc//cc:defs.bzl", "CcInfo")

def natively(items):
    """Sources or dependencies that the compiler as WebAssembly does without."""
    return select({"@platforms//os:emscripten": [], "//conditions:default": items})

_SETTINGS = {
    "//command_line_option:copt": ["-Wall", "-Werror"],
    "//command_line_option:extra_toolchains": [str(Label("//third_party:emscripten_toolchain"))],
    "//command_line_option:force_pic": False,
    "//command_line_option:platforms": [str(Label("//third_party:emscripten_platform"))],
}

def _to_emscripten_impl(_settings, _attr):
    return _SETTINGS

_to_emscripten = transition(implementation = _to_emscripten_impl, inputs = [], outputs = _SETTINGS.keys())

def _emscripten_module_impl(ctx):
    inputs = []
    for linker_input in ctx.attr.main[0][CcInfo].linking_context.linker_inputs.to_list():
        for library in linker_input.libraries:
            inputs += library.objects if library.alwayslink else [library.static_library]
    script = ctx.outputs.script
    ctx.actions.run(
        executable = ctx.file._linker,
        arguments = [file.path for file in inputs] + ["-fwasm-exceptions", "-o", script.path] +
                    [ctx.expand_location(option, ctx.attr.srcs) for option in ctx.attr.linkopts],
        inputs = inputs + ctx.files.srcs,
        outputs = [script, ctx.outputs.wasm],
        use_default_shell_env = True,
        mnemonic = "EmscriptenLink",
    )

emscripten_module = rule(
    implementation = _emscripten_module_impl,
    attrs = {
        "linkopts": attr.string_list(doc = "May use the $(location) of `srcs`."),
        "main": attr.label(cfg = _to_emscripten, providers = [CcInfo], mandatory = True),
        "script": attr.output(mandatory = True),
        "srcs": attr.label_list(allow_files = True),
        "wasm": attr.output(mandatory = True, doc = "Named as `script` is, but for its ending."),
        "_linker": attr.label(allow_single_file = True, cfg = "exec", default = "//third_party:em++"),
    },
)
