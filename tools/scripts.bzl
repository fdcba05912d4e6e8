"""Node, Python and shell programs that run on the pinned toolchain.

Every macro takes `main`, and `data`: the other sources, files, programs and npm
packages (`@node_modules//:NAME`) that it uses. At run time:

- The programs of //third_party that are in `data` are on PATH.
- $RUNFILES_DIR/kiln is the root of the sources; a test also starts there.
- $HOME is set, also in a test or an action, whose user may have no other home.
- Node runs TypeScript as it is, and Python imports from the root of the sources.
- Under `bazel run`, a binary starts in the user's directory. Files named in
  `args` by $(rootpath) are therefore relative to $RUNFILES_DIR/kiln.
"""

load("@rules_cc//cc:defs.bzl", "cc_binary")

# What Bzlmod puts before the name of each repository of the toolchain. Empty under WORKSPACE.
_PREFIX = Label("@kiln_sdk").repo_name.removesuffix("kiln_sdk")

_LAUNCHER = """#!/bin/sh
if [ -d "$0.runfiles" ]; then RUNFILES_DIR=$0.runfiles; fi
RUNFILES_DIR=$(cd "${{RUNFILES_DIR:-${{0%.runfiles/*}}.runfiles}}" && pwd) || exit 1
for bin in "$RUNFILES_DIR"/{prefix}kiln_*/bin; do PATH=$bin:$PATH; done
export HOME="${{HOME:-${{TEST_TMPDIR:-$PWD}}}}"
export RUNFILES_DIR PATH PYTHONPATH="$RUNFILES_DIR/{workspace}"
if [ -z "$TEST_SRCDIR" ] && [ -n "$BUILD_WORKING_DIRECTORY" ]; then
  cd "$BUILD_WORKING_DIRECTORY" || exit 1
  unset BUILD_WORKING_DIRECTORY
fi
exec {interpreter} "$RUNFILES_DIR/{workspace}/{main}" "$@"
"""

def _node_modules(files):
    """Links that put npm packages where Node looks for them, if they are not there already."""
    folder = "../" + _PREFIX + "node_modules/"
    return {
        "node_modules/" + file.short_path.removeprefix(folder): file
        for file in files
        if _PREFIX and file.short_path.startswith(folder)
    }

def _script_impl(ctx):
    launcher = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.write(launcher, is_executable = True, content = _LAUNCHER.format(
        interpreter = ctx.attr.interpreter,
        main = ctx.file.main.short_path,
        prefix = _PREFIX,
        workspace = ctx.label.repo_name or ctx.workspace_name,
    ))
    runfiles = ctx.runfiles(
        ctx.files.main + ctx.files.data + ctx.files.runtime,
        root_symlinks = _node_modules(ctx.files.data),
    ).merge_all([target[DefaultInfo].default_runfiles for target in ctx.attr.data + [ctx.attr.main]])
    env = {name: ctx.expand_location(value, ctx.attr.data) for name, value in ctx.attr.env.items()}
    return [DefaultInfo(executable = launcher, runfiles = runfiles), RunEnvironmentInfo(env)]

_SCRIPT_ATTRS = {
    "data": attr.label_list(allow_files = True),
    "env": attr.string_dict(),
    "interpreter": attr.string(),
    "main": attr.label(allow_single_file = True, mandatory = True),
    "runtime": attr.label_list(allow_files = True),
}

_script_binary = rule(implementation = _script_impl, attrs = _SCRIPT_ATTRS, executable = True)
_script_test = rule(implementation = _script_impl, attrs = _SCRIPT_ATTRS, test = True)

# The flags keep each interpreter from following links out of the runfiles to undeclared files.
_NODE = {
    "interpreter": "node --preserve-symlinks --preserve-symlinks-main --disable-warning=ExperimentalWarning",
    "runtime": [Label("//third_party:node"), Label("//:package.json")],
}
_PYTHON = {
    "interpreter": "python3 -P",
    "runtime": [Label("//third_party:python3")],
}
_SHELL = {"interpreter": "bash"}

def node_binary(name, **kwargs):
    _script_binary(name = name, **(_NODE | kwargs))

def node_test(name, **kwargs):
    _script_test(name = name, **(_NODE | kwargs))

def python_binary(name, **kwargs):
    _script_binary(name = name, **(_PYTHON | kwargs))

def python_test(name, **kwargs):
    _script_test(name = name, **(_PYTHON | kwargs))

def shell_binary(name, **kwargs):
    _script_binary(name = name, **(_SHELL | kwargs))

def shell_test(name, **kwargs):
    _script_test(name = name, **(_SHELL | kwargs))

def cc_test_with_tools(name, srcs, deps, **kwargs):
    """A C++ test that has the programs in its `data` on PATH."""
    cc_binary(name = name + "_binary", testonly = True, srcs = srcs, deps = deps)
    _script_test(name = name, main = name + "_binary", **kwargs)

def _run_action_impl(ctx):
    directories = [ctx.actions.declare_directory(name) for name in ctx.attr.out_dirs]
    outputs = ctx.outputs.outs + directories
    variables = {"RULEDIR": "/".join([
        part
        for part in [ctx.bin_dir.path, ctx.label.workspace_root, ctx.label.package]
        if part
    ])}
    if len(outputs) == 1:
        variables["@"] = outputs[0].path

    def expand(text):
        return ctx.expand_make_variables("args", ctx.expand_location(text, ctx.attr.srcs), variables)

    arguments = []
    for argument in ctx.attr.args:
        is_list = argument.startswith(("$(locations ", "$(execpaths "))
        arguments += expand(argument).split(" ") if is_list else [expand(argument)]
    ctx.actions.run(
        executable = ctx.executable.tool,
        arguments = arguments,
        inputs = ctx.files.srcs,
        outputs = outputs,
        env = {name: expand(value) for name, value in ctx.attr.env.items()},
        use_default_shell_env = True,
        mnemonic = "RunAction",
        progress_message = "Generating %{label}",
    )
    return [DefaultInfo(files = depset(outputs), runfiles = ctx.runfiles(outputs))]

run_action = rule(
    doc = """Runs one program as a build step.

Unlike a genrule's tools, the program is built in the target configuration, so
running the compiler does not build it a second time.""",
    implementation = _run_action_impl,
    attrs = {
        "args": attr.string_list(doc = "May use $(location), $(locations), $(RULEDIR), and $@ for a sole output."),
        "env": attr.string_dict(),
        "out_dirs": attr.string_list(),
        "outs": attr.output_list(),
        "srcs": attr.label_list(allow_files = True),
        "tool": attr.label(allow_files = True, cfg = "target", executable = True, mandatory = True),
    },
)
