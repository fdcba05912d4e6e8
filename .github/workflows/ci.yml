name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/kiln/bazel-cache
            ~/.cache/kiln/lint-cache
          key: kiln-${{ github.sha }}
          restore-keys: kiln-
      - run: .ci/run
        env:
          KILN_REMOTE_CACHE: ${{ secrets.KILN_REMOTE_CACHE }}
