#!/usr/bin/env bash
# Runs a Python module of this repository with the packages of requirements.txt,
# which are installed on first use, outside the source tree.
set -euo pipefail

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../.." && pwd)
requirements=$root/tests/models/requirements.txt
cache=${XDG_CACHE_HOME:-$HOME/.cache}/kiln
venv=$cache/models-venv

mkdir -p "$cache"
(
  flock 9
  cmp -s "$requirements" "$venv/installed.txt" && exit
  python=$("$root/tools/install" sdk)/bin/python3
  echo "Installing the model suite's Python packages (8 GB) in $venv" >&2
  "$python" -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --no-deps --no-compile --requirement "$requirements"
  cp "$requirements" "$venv/installed.txt"
) 9>"$venv.lock"

unset PYTHONDONTWRITEBYTECODE
export PYTHONPATH=$root PYTHONSAFEPATH=1 PYTHONPYCACHEPREFIX=$cache/pycache
export HF_HUB_DISABLE_PROGRESS_BARS=1 HF_HUB_DISABLE_TELEMETRY=1 ORT_DISABLE_TELEMETRY=1
exec "$venv/bin/python" -m "$@"
