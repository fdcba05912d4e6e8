#!/usr/bin/env bash
# Fetches or exports the suite's models. See README.md.
exec "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/python.sh" tests.models.fetch "$@"
