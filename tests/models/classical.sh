#!/usr/bin/env bash
# Checks Kiln on scikit-learn, LightGBM and XGBoost exports. See README.md.
exec "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/python.sh" --packages classical tests.models.classical "$@"
