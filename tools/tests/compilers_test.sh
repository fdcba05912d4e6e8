#!/usr/bin/env bash
# Each pinned C compiler builds a program that runs.
set -euxo pipefail

source=$PWD/tools/tests/sum.c
cd "$TEST_TMPDIR"

for compiler in clang gcc; do
  [[ $(command -v "$compiler") == "$RUNFILES_DIR"/* ]]
  "$compiler" -O2 "$source" -o sum
  [[ $(./sum) == 30 ]]
done

# The packaged binaryen is too old for the passes that linking at -O2 runs.
emcc -O2 -msimd128 -c "$source" -o sum.o
emcc -O1 sum.o -o sum.cjs
[[ $(node sum.cjs) == 30 ]]
