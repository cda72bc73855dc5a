VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
CONFIG ?= quick
BIN := .venv/bin
# uv installs in a fifth of pip's time. It goes into the environment, so only Python is needed.
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --constraint constraints.txt

.PHONY: setup train test bench

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt .python-version
	@$(PYTHON) --version 2>&1 | grep -q '^Python $(VERSION)\.' || { \
		echo "ptb-lm needs Python $(VERSION). Install it, or name it: make PYTHON=/path/to/python" >&2; \
		exit 1; }
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(INSTALL) --python .venv --editable .
	$(BIN)/python -m compileall -q ptb
	touch $@

.venv/installed-for-tests: .venv/installed
	$(INSTALL) --python .venv --editable '.[dev]'
	touch $@

train: setup
	$(BIN)/python train.py --config $(CONFIG) $(ARGS)

test: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --quiet --numprocesses 2 --dist loadfile

.venv-peers/installed: benchmarks/requirements.txt .venv/installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-peers
	$(BIN)/uv pip install --quiet --python .venv-peers --requirement $<
	touch $@

bench: setup .venv-peers/installed
	$(BIN)/python -m benchmarks.compare $(ARGS)
