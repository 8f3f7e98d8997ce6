PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint .ci/constraints.txt

.PHONY: demo test check sweep bench schemas docs

demo: $(VENV)/.installed
	$(BIN)/studyledger demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest --quiet --numprocesses auto

check: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --pythonpath $(BIN)/python
	$(BIN)/lint-imports

sweep: $(VENV)/.installed-dev
	STUDYLEDGER_LONG=1 $(BIN)/pytest --quiet --numprocesses auto

# BENCH names sections, rows and options: make bench BENCH="growth commands", or BENCH=--help.
bench: $(VENV)/.installed-dev .venv-bench/.installed
	$(BIN)/python tests/benchmarks/bench.py $(BENCH)

schemas: $(VENV)/.installed
	$(BIN)/python -m studyledger.schemas.json_schemas

docs: $(VENV)/.installed
	$(BIN)/python docs/generate.py

$(VENV)/.installed: pyproject.toml .ci/constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(INSTALL) --editable '.[dev]'
	touch $@

# The peers have an environment of their own: inspect-ai does not resolve under our constraints.
.venv-bench/.installed: tests/benchmarks/peers.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install --quiet --requirement $<
	touch $@
