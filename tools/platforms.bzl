"""Builds a target for another platform than the command line's."""

_PLATFORMS = "//command_line_option:platforms"

def _to_platform_impl(_settings, attr):
    return {_PLATFORMS: [attr.platform]}

_to_platform = transition(implementation = _to_platform_impl, inputs = [], outputs = [_PLATFORMS])

def _for_platform_impl(ctx):
    # Links, so that their paths do not depend on the configuration that made them.
    links = []
    for file in ctx.files.target:
        links.append(ctx.actions.declare_file(ctx.label.name + "/" + file.basename))
        ctx.actions.symlink(output = links[-1], target_file = file)
    return [DefaultInfo(files = depset(links), runfiles = ctx.runfiles(links))]

for_platform = rule(
    doc = "The files of `target`, as built for `platform`, in a folder of this rule's name.",
    implementation = _for_platform_impl,
    attrs = {
        "platform": attr.label(mandatory = True),
        "target": attr.label(cfg = _to_platform, mandatory = True),
    },
)
