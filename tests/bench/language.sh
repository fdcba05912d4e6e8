#!/usr/bin/env bash
# Compares a 4-bit language model's speed with llama.cpp's. See README.md.
# The first run builds llama.cpp for this CPU, with the system's C++ compiler.
export CMAKE_ARGS="-DGGML_NATIVE=ON -DLLAVA_BUILD=OFF -DLLAMA_BUILD_COMMON=OFF"
exec "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../models/python.sh" --packages language tests.bench.language "$@"
