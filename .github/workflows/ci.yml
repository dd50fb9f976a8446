name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  TORCH: cpu

jobs:
  # The committed results follow from the committed code, and their claims hold.
  verify:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: make verify
      - name: Show what changed
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: make --silent diff BASE="$BASE" >> "$GITHUB_STEP_SUMMARY"

  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # the tests make labs with earlier releases
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - uses: mamba-org/setup-micromamba@v3 # for llama.cpp
      - run: .ci/run

  # Without tests/pipeline, which drives Linux tools, and without the oracles that must be built.
  elsewhere:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: pip install uv
      - run: uv pip install --system --torch-backend cpu --constraint constraints.txt --editable ".[test,lint]"
      - run: mypy
      - run: pytest --ignore tests/pipeline -m "not kenlm and not llama_cpp"
      - run: lmlab init build/demo --profile demo && cd build/demo && lmlab repro && lmlab check
