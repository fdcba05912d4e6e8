"""Links a file's bytes into a binary."""

load("@rules_cc//cc:defs.bzl", "cc_library")

_ASSEMBLY = """\
.section .rodata.{symbol},"a"
.globl {symbol}, {symbol}_size
.balign 16
{symbol}:
.incbin "{path}"
1: .byte 0
.balign 8
{symbol}_size: .quad 1b - {symbol}
.section .note.GNU-stack,"",@progbits
"""

def _embedding_assembly_impl(ctx):
    out = ctx.actions.declare_file(ctx.label.name + ".S")
    ctx.actions.write(out, _ASSEMBLY.format(symbol = ctx.attr.symbol, path = ctx.file.src.path))
    return [DefaultInfo(files = depset([out]))]

_embedding_assembly = rule(
    implementation = _embedding_assembly_impl,
    attrs = {
        "src": attr.label(allow_single_file = True, mandatory = True),
        "symbol": attr.string(mandatory = True),
    },
)

def embed_file(name, src, **kwargs):
    """A C++ library that holds the bytes of `src`, followed by an uncounted NUL.

    It defines:

        extern "C" const char kiln_embedded_NAME[];
        extern "C" const size_t kiln_embedded_NAME_size;

    Args:
      name: The library's name, which is also part of its symbols.
      src: One source or generated file.
      **kwargs: Passed to cc_library.
    """
    _embedding_assembly(name = name + "_embedding", src = src, symbol = "kiln_embedded_" + name)
    cc_library(
        name = name,
        srcs = [name + "_embedding"],
        additional_compiler_inputs = [src],
        **kwargs
    )
