"""Which `kiln` the rules run, and the configuration in which it is built."""

KilnCompilerInfo = provider(
    doc = "A `kiln` that runs on the build machine.",
    fields = {
        "files": "The other files that it needs in an action.",
        "files_to_run": "The program, for an action.",
        "runfiles": "The program and all that it needs, for a test.",
    },
)

_IS_MAIN_WORKSPACE = not Label("//:BUILD.bazel").workspace_name

_EXTRA_TOOLCHAINS = "//command_line_option:extra_toolchains"
_FORCE_PIC = "//command_line_option:force_pic"
_HOST_PLATFORM = "//command_line_option:host_platform"
_PLATFORMS = "//command_line_option:platforms"

def _to_host_impl(settings, _attr):
    return {_PLATFORMS: [settings[_HOST_PLATFORM]]}

_to_host = transition(implementation = _to_host_impl, inputs = [_HOST_PLATFORM], outputs = [_PLATFORMS])

def _to_pinned_toolchain_impl(_settings, _attr):
    return {} if _IS_MAIN_WORKSPACE else {_EXTRA_TOOLCHAINS: ["@kiln_sdk//:toolchain"], _FORCE_PIC: True}

# Kiln's libraries fit only the pinned Clang, whatever builds the rest of a workspace.
_to_pinned_toolchain = transition(
    implementation = _to_pinned_toolchain_impl,
    inputs = [],
    outputs = [_EXTRA_TOOLCHAINS, _FORCE_PIC],
)

def _kiln_compiler_impl(ctx):
    binary = ctx.attr.binary[0][DefaultInfo]
    return [KilnCompilerInfo(
        files = ctx.files.data,
        files_to_run = binary.files_to_run,
        runfiles = ctx.runfiles([ctx.executable.binary] + ctx.files.data).merge(binary.default_runfiles),
    )]

kiln_compiler = rule(
    doc = "A value for the flag //compiler/rules:compiler.",
    implementation = _kiln_compiler_impl,
    attrs = {
        "binary": attr.label(allow_files = True, cfg = _to_pinned_toolchain, executable = True, mandatory = True),
        "data": attr.label_list(allow_files = True),
    },
)

def compiler_of(ctx):
    """The KilnCompilerInfo of a rule that has COMPILER_ATTRS."""
    return (ctx.attr._compiler[0] if _IS_MAIN_WORKSPACE else ctx.attr._compiler)[KilnCompilerInfo]

COMPILER_ATTRS = {
    "_compiler": attr.label(
        default = "//compiler/rules:compiler",
        providers = [KilnCompilerInfo],
        # Kiln's own tests need it in the default configuration, so a second copy in the
        # execution configuration would double the build. Elsewhere that is the only copy,
        # and the one that a workspace's own flags do not reach.
        cfg = _to_host if _IS_MAIN_WORKSPACE else "exec",
    ),
}
