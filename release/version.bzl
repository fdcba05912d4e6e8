"""What a release says of itself. The tests check the glibc against the binaries."""

VERSION = "0.1.0"

OLDEST_GLIBC = "2.34"

WHEEL = "kiln-{}-py3-none-manylinux_{}_x86_64.whl".format(VERSION, OLDEST_GLIBC.replace(".", "_"))
