#!/usr/bin/env bash
# Usage: build_bitcode.sh CLANG LLVM_AR ARCHIVE SOURCE...
#
# Compiles the runtime to an archive of bitcode, with a member FLAVOUR.NAME.bc
# for each flavour of each source. Code generation retargets the members that a
# model needs. WebAssembly has the plainest ABI, so it stands for all targets of
# its pointer width but i386, which lays structs out differently.
set -euo pipefail

# From the root of the sources, so that the archive is the same in any workspace.
root=${0%runtime/*}
clang=$(realpath -s "$1") ar=$(realpath -s "$2") archive=$(realpath -s "$3")
shift 3
set -- "${@#"${root#./}"}"
cd "./$root"
members=$(mktemp -d)
trap 'rm -rf "$members"' EXIT

compile() {
  local source=$1 flavour=$2 triple=$3
  shift 3
  "$clang" --no-default-config --target="$triple" "$@" -std=c11 -O2 \
    -Wall -Wextra -Werror -ffreestanding -nostdlibinc -I. -ffp-contract=off \
    -fno-vectorize -fno-slp-vectorize -fno-unroll-loops -fno-math-errno \
    -fno-stack-protector -fno-unwind-tables -fsigned-char -emit-llvm \
    -c "$source" -o "$members/$flavour.${source//\//_}.bc"
}

for source in "$@"; do
  case $source in
    *_x86.c)
      compile "$source" i386 i386-linux-gnu -msse2
      compile "$source" x86_64 x86_64-linux-gnu
      ;;
    *_arm.c)
      compile "$source" arm thumbv7m-none-eabi
      compile "$source" aarch64 aarch64-none-elf
      ;;
    *)
      compile "$source" portable32 wasm32 -U__wasm__
      compile "$source" portable64 wasm64 -U__wasm__
      compile "$source" portable_i386 i386-linux-gnu -msse2 -U__i386__
      ;;
  esac
done

rm -f "$archive"
"$ar" --format=gnu rcsD "$archive" "$members"/*.bc
