PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint test-install

demo: .venv/.installed
	$(BIN)/python -m tcic_jax.main --config tcic_demo

test: lint
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Installs the last commit as users do, into new environments, and runs a demo from each.
test-install: .venv/.installed
	PYTHON=$(PYTHON) bash tests/install.sh

.venv/.installed: setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
