#!/usr/bin/env bash
# An action can use neither the network nor the system's toolchains, so none that passes does.
set -euo pipefail

status=0
leak() {
  echo "the sandbox lets an action use $1"
  status=1
}

for program in as c++ cc clang clang++ g++ gcc ld node python python3; do
  if "$program" --version &>/dev/null; then leak "$(command -v "$program")"; fi
done
[[ ! -r /usr/include/stdio.h ]] || leak /usr/include
# An interface that is down, such as a kernel's spare tunnel, has no route.
[[ $(tail -n +2 /proc/net/route) == "" ]] || leak "the network"

((status == 0)) || echo "Bazel's linux-sandbox needs user namespaces: see docs/bazel.md"
exit "$status"
