#!/usr/bin/env bash
# Turns the benchmark's JSON into tables and a chart. See README.md.
exec "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../models/python.sh" tests.bench.publish "$@"
