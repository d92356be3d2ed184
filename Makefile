# Every target sets up .venv first. It needs Python 3.11 to 3.13: make PYTHON=python3.12 picks one.
PYTHON ?= python3
PROFILE ?= default
ARGS ?=

BIN := .venv/bin

.PHONY: setup test lint reproduce contest bench

setup: .venv/.ready

.venv/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q src
	touch $@

test: setup
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reproduce: setup
	$(BIN)/twinstep-reproduce --profile $(PROFILE) $(ARGS)

contest: setup
	$(BIN)/twinstep-contest $(ARGS)

bench: setup
	$(BIN)/python scripts/benchmark $(ARGS)
