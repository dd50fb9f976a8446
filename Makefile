PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
NEW_ENOUGH := import sys; sys.version_info >= (3, 11) or sys.exit("error: lmlab needs Python 3.11 or newer; name one, as in make PYTHON=python3.12")

# `make TORCH=cpu` takes torch without gigabytes of CUDA. Only uv knows where such builds are.
ifdef TORCH
INSTALL := "$(BIN)/python" -m pip install --quiet uv && "$(BIN)/uv" pip install --python "$(BIN)/python" --torch-backend $(TORCH)
else
INSTALL := "$(BIN)/python" -m pip install
endif
INSTALL += --quiet --constraint constraints.txt

ifneq ($(wildcard ../shared/corpora),)
export LMLAB_MIRROR ?= $(abspath ../shared/corpora)
endif

.PHONY: all demo verify diff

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

# What has changed since a revision, in Markdown.
BASE ?= HEAD
diff: .venv/installed | .git
	@echo "## Params" && "$(BIN)/dvc" params diff "$(BASE)" --md
	@echo "## Metrics" && "$(BIN)/dvc" metrics diff "$(BASE)" --md

# A .venv that is half made, or too old, is made anew.
.venv/installed: pyproject.toml constraints.txt
	@"$(BIN)/python" -c 'import pip; $(NEW_ENOUGH)' 2>/dev/null || \
		{ $(PYTHON) -c '$(NEW_ENOUGH)' && $(PYTHON) -m venv --clear .venv; }
	$(INSTALL) --editable .
	touch $@

# A zip download has no repository, and DVC needs one.
.git:
	git init --quiet

# For work on lmlab itself

.PHONY: test lint bench

test: .venv/installed-test .venv/tried-kenlm
	"$(BIN)/pytest" --numprocesses 2 --dist loadgroup

lint: .venv/installed-lint
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/mypy" --platform win32 --cache-dir .mypy_cache/win32
	"$(BIN)/mypy" --platform darwin --cache-dir .mypy_cache/darwin
	"$(BIN)/lint-imports"

bench: .venv/installed-bench .venv/tried-kenlm
	"$(BIN)/python" -m benchmarks $(ONLY)

# It needs a C++ compiler and Python 3.12 or older. Without it, its tests are skipped, except in CI.
.venv/tried-kenlm: .venv/installed
	$(INSTALL) kenlm 2>.venv/kenlm.log || echo "kenlm did not build; see .venv/kenlm.log"
	touch $@

.venv/installed-%: .venv/installed
	$(INSTALL) --editable ".[$*]"
	touch $@
