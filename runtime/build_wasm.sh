#!/usr/bin/env bash
# Usage: build_wasm.sh CLANG WASM_LD OBJECT SOURCE...
#
# Compiles the runtime to one relocatable WebAssembly object, from which
# compiler/wasm links the functions that a model needs.
set -euo pipefail

clang=$1 linker=$2 object=$3
shift 3
parts=$(mktemp -d)
trap 'rm -rf "$parts"' EXIT

# Strength reduction would keep constants out of the offsets of loads.
for source in "$@"; do
  # Every module has the code that calls its kernels, and spends no time there.
  if [[ $source == */frame.c ]]; then level=-Oz; else level=-O2; fi
  "$clang" --no-default-config --target=wasm32 -mcpu=mvp -msimd128 -mbulk-memory \
    -msign-ext -mnontrapping-fptoint -mmutable-globals -mllvm -disable-lsr -std=c11 "$level" \
    -Wall -Wextra -Werror -ffreestanding -nostdlibinc -I"${0%runtime/*}." -ffp-contract=off \
    -fno-vectorize -fno-slp-vectorize -fno-unroll-loops -fno-math-errno \
    -c "$source" -o "$parts/${source##*/}.o"
done
"$linker" --relocatable -O0 -o "$object" "$parts"/*.o
