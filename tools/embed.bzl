"""Links a file's bytes into a binary."""

load("@rules_cc//cc:defs.bzl", "cc_library")

_SOURCE = """\
#include <stddef.h>
_Alignas(16) const unsigned char {symbol}[] = {{
#embed "{path}" suffix(,)
    0}};
const size_t {symbol}_size = sizeof {symbol} - 1;
"""

def _embedding_source_impl(ctx):
    out = ctx.actions.declare_file(ctx.label.name + ".c")
    ctx.actions.write(out, _SOURCE.format(symbol = ctx.attr.symbol, path = ctx.file.src.path))
    return [DefaultInfo(files = depset([out]))]

_embedding_source = rule(
    implementation = _embedding_source_impl,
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
    _embedding_source(name = name + "_embedding", src = src, symbol = "kiln_embedded_" + name)
    cc_library(
        name = name,
        srcs = [name + "_embedding"],
        additional_compiler_inputs = [src],
        copts = ["-std=c23"],
        **kwargs
    )
