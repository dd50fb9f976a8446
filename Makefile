PYTHON ?= $(shell command -v python3.15 || echo python3)
BIN := $(CURDIR)/.venv/bin
NEW_ENOUGH := import sys; sys.version_info >= (3, 15) or sys.exit("error: lmlab needs Python 3.15 or newer; name one, as in make PYTHON=/path/to/python3.15")

# `make TORCH=cpu` takes torch without gigabytes of CUDA.
INSTALL := "$(BIN)/uv" pip install --quiet --python "$(BIN)/python" --constraint constraints.txt
INSTALL += $(if $(TORCH),--torch-backend $(TORCH))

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
		{ "$(PYTHON)" -c '$(NEW_ENOUGH)' && "$(PYTHON)" -m venv --clear .venv; }
	"$(BIN)/python" -m pip install --quiet --constraint constraints.txt uv
	$(INSTALL) --editable .
	touch $@

# A zip download has no repository, and DVC needs one.
.git:
	git init --quiet

# For work on lmlab itself

.PHONY: test lint bench

test: .venv/installed-test .venv/tried-kenlm .venv/tokenizers-1
	"$(BIN)/pytest" --numprocesses 2 --dist loadgroup

lint: .venv/installed-lint
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

bench: .venv/installed-bench .venv/tried-kenlm .venv/tried-rustbpe
	"$(BIN)/python" -m benchmarks $(ONLY)

# It needs a C++ compiler. Without it, its tests are skipped, except in CI. The binding that it
# ships was generated for an older Python, so Cython writes it anew.
.venv/tried-kenlm: .venv/installed
	rm -rf .venv/kenlm*
	{ $(INSTALL) cython && \
		"$(BIN)/python" -m pip download --no-deps --constraint constraints.txt --dest .venv kenlm && \
		tar -xf .venv/kenlm-*.tar.gz -C .venv && \
		"$(BIN)/cython" --cplus .venv/kenlm-*/python/kenlm.pyx && \
		$(INSTALL) .venv/kenlm-*/; \
	} >.venv/kenlm.log 2>&1 || echo "kenlm did not build; see .venv/kenlm.log"
	touch $@

# `transformers` needs an older one, so the tests run this one in a process of its own.
.venv/tokenizers-1: .venv/installed
	"$(BIN)/uv" pip install --quiet --python "$(BIN)/python" --no-deps --target $@ tokenizers==1.0.1
	touch $@

# It needs a Rust compiler. Without it, its rows are left out.
.venv/tried-rustbpe: .venv/installed
	$(INSTALL) rustbpe 2>.venv/rustbpe.log || echo "rustbpe did not build; see .venv/rustbpe.log"
	touch $@

.venv/installed-%: .venv/installed
	$(INSTALL) --editable ".[$*]"
	touch $@
