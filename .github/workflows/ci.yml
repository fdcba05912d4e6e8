name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/kiln/bazel-cache
            ~/.cache/kiln/lint-cache
          key: kiln-${{ github.sha }}
          restore-keys: kiln-
      - name: Let Bazel's sandbox make user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
        env:
          KILN_LINT_BASE: ${{ github.event.pull_request.base.sha || github.event.before || 'all' }}
          KILN_REMOTE_CACHE: ${{ secrets.KILN_REMOTE_CACHE }}
