PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

ifneq ($(wildcard ../shared/corpora),)
export LMLAB_MIRROR ?= $(abspath ../shared/corpora)
endif

.PHONY: all demo verify

# `dvc repro`, with as many stages at once as there are cores for.
all: .venv/installed | .git
	"$(BIN)/lmlab" repro

demo: .venv/installed
	rm -rf build/demo
	"$(BIN)/lmlab" init build/demo --profile demo
	cd build/demo && "$(BIN)/lmlab" repro && "$(BIN)/lmlab" check
	@echo "The report is build/demo/reports/README.md"

verify: .venv/installed | .git
	"$(BIN)/lmlab" status
	"$(BIN)/lmlab" check

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

# A zip download has no repository, and DVC needs one.
.git:
	git init --quiet

# For work on lmlab itself

.PHONY: test lint bench

test: .venv/installed-test
	"$(BIN)/pytest" --numprocesses 2 --dist loadgroup

lint: .venv/installed-lint
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

bench: .venv/installed-bench
	"$(BIN)/python" -m benchmarks $(ONLY)

.venv/installed-%: .venv/installed
	"$(BIN)/python" -m pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@
