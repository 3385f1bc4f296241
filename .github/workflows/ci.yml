name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  make:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        target: [lint, test, test-oldest, test-cluster-python, test-installed]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints/*.txt
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: "17"
      - if: matrix.target == 'test'
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends prometheus prometheus-pushgateway
      - if: matrix.target == 'test-cluster-python'
        uses: mamba-org/setup-micromamba@v2
      - run: make ${{ matrix.target }}
