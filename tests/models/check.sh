#!/usr/bin/env bash
# Checks Kiln on the suite's models. See README.md.
exec "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/python.sh" tests.models.check "$@"
