name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: requirements-dev.txt
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - name: Lint, and run both tiers of tests
        run: bash .ci/run

  quick:
    name: Quick tests (${{ matrix.os }}, Python ${{ matrix.python }})
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: macos-latest, python: "3.13"}
          - {os: ubuntu-24.04, python: "3.x"} # The newest release.
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    env:
      # The tests fork their commands, and macOS aborts a fork that asks it for its proxies.
      no_proxy: ${{ startsWith(matrix.os, 'macos') && '*' || '' }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          check-latest: true
          cache: pip
          cache-dependency-path: requirements-dev.txt
      - run: make test

  compose:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Follow an event through docker compose
        run: bash .ci/smoke-compose
