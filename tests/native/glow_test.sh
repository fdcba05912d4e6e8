#!/usr/bin/env bash
# model-compiler serves build scripts and programs that were written for Glow.
set -euxo pipefail

compiler=$PWD/$1
here=$PWD/tests/native
cp tests/cases/core/sum_of_constants_broadcast/model.onnx "$TEST_TMPDIR"
cd "$TEST_TMPDIR"

"$compiler" -backend=CPU -model=model.onnx -emit-bundle=build -network-name=model &>log
[[ ! -s log && $(echo build/*) == "build/model.h build/model.o build/model.weights.bin build/model.weights.txt" ]]
[[ $(head -c 12 build/model.weights.txt) == " 0X4B, 0X49," ]]
[[ $(head -n 1 build/model.weights.txt | wc -c) == 121 ]]

cp "$here/models/dense.onnxtxt" 1-dense.v0.5.onnxtxt
"$compiler" --backend CPU -m 1-dense.v0.5.onnxtxt -emit-bundle . -bundle-api=dynamic \
  '-model-input=x,float,[2,4]' -g -optimize-ir=false -relocation-model=pic
[[ ! -e A1_dense_v0_5.weights.txt ]]
echo "-model='$here/models/accumulate.onnxtxt' -network-name memory" >flags
"$compiler" @flags -backend=CPU -emit-bundle=. -main-entry-name=step \
  -onnx-define-symbol=N,2 -onnx-define-symbol=unknown,1 -onnx-export-rnn-states
[[ $(llvm-nm --extern-only --defined-only --format=just-symbols memory.o) == step ]]

strict=(-Wall -Wextra -Werror -pedantic -iquote . -iquote "$here")
for build in "gcc -std=c99" "clang -std=c99" "g++ -x c++" "clang++ -x c++"; do
  $build "${strict[@]}" "$here/glow_program.c" -x none memory.o A1_dense_v0_5.o -o program
  ./program
done

"$compiler" @flags -emit-bundle=m4 -onnx-define-symbol=N,1 -llvm-save-asm \
  -target=arm -mcpu=cortex-m4 -float-abi=hard
grep -q cortex-m4 m4/memory.s

# Usage: refuses MESSAGE FLAG...
refuses() {
  local message=$1
  shift
  if "$compiler" -emit-bundle=refused "$@" 2>log; then return 1; fi
  grep -F -- "$message" log
  [[ ! -e refused ]]
}
refuses '-model is required'
refuses 'TFLite' -model=net.tflite
refuses 'unknown flag -bakend' @flags -bakend=CPU
refuses '-backend must be CPU' @flags -backend=Interpreter
refuses '-onnx-define-symbol' @flags
refuses 'size above 0' @flags -onnx-define-symbol=N,0
refuses 'twice' @flags -model-input=spare -model-input=spare
refuses 'must be NAME' @flags '-model-input=spare,float,[]'
refuses 'is f32 in the model' @flags '-model-input=spare,int32,[3]'
refuses 'must be asymmetric' @flags -convert-placeholders -quantization-schema=Symmetric
refuses 'fixed size' -model="$here/models/lookup.onnxtxt" -onnx-define-symbol=N,1
