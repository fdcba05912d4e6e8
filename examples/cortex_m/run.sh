#!/bin/bash
# Builds the firmware and runs it. It needs kiln (or $KILN), clang, ld.lld and qemu-system-arm.
set -euo pipefail

here=$(dirname "$0")
digits=$here/../digits
kiln=${KILN:-kiln}
if [[ -n ${RUNFILES_DIR-} ]]; then kiln=$here/../../compiler/kiln; fi
out=$(mktemp -d)
trap 'rm -r "$out"' EXIT

"$kiln" compile "$digits/model.onnx" -o "$out" --name classifier --dim N=1 \
  --target thumbv7em-none-eabihf --cpu cortex-m4 --static-library \
  --quantize int8 --calibration "$digits" --max-ram 16K | grep -E '^(flash|RAM):'

clang=(clang --no-default-config --target=thumbv7em-none-eabihf -mcpu=cortex-m4 -c)
"${clang[@]}" -I"$digits" "$here/image.s" -o "$out/image.o"
for source in main startup; do
  "${clang[@]}" -Os -meabi gnu -ffreestanding -Wall -Werror -I"$out" "$here/$source.c" -o "$out/$source.o"
done
ld.lld -T "$here/board.ld" "$out"/{startup,main,image}.o "$out/libclassifier.a" -o "$out/firmware.elf"

qemu-system-arm -machine mps2-an386 -display none -monitor none -serial none -semihosting \
  -kernel "$out/firmware.elf" 2>&1
