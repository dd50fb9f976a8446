# Fails if the committed results are stale or a claim does not hold. It trains nothing.
name: Claims

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  verify:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    env:
      TORCH: cpu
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
