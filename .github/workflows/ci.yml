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
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make verify
      - name: Show what changed
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: make --silent diff BASE="$BASE" >> "$GITHUB_STEP_SUMMARY"

  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12"]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the tests make a lab with release 0.1.0
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: mamba-org/setup-micromamba@v2 # for llama.cpp
      - run: .ci/run

  # Where kenlm does not build, and where tests/pipeline lacks the Linux tools that it drives.
  elsewhere:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: pip install uv
      - run: uv pip install --system --torch-backend cpu --constraint constraints.txt --editable ".[test]"
      - run: pytest --ignore tests/pipeline -m "not kenlm and not llama_cpp"
      - run: lmlab init build/demo --profile demo && cd build/demo && lmlab repro && lmlab check
