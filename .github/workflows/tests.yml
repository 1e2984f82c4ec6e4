# The example and the quick tests on each system. `.ci/run` has the other checks.
name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  quick:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.14"]
        include:
          - { system: ubuntu-24.04-arm, python: "3.13" }
          # Numba's last wheels for Intel Macs are those of 0.62.
          - { system: macos-15-intel, python: "3.13" }
    runs-on: ${{ matrix.system }}
    timeout-minutes: 40
    env:
      PIP_PREFER_BINARY: "1"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - run: python scripts/run.py example
      - run: python scripts/run.py test -q
        env:
          PYTHONUTF8: "1" # Tests write their files in the default encoding. textfeed itself never does.
