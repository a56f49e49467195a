PYTHON ?= python3
BIN := .venv/bin

PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: demo test test-extras lint test-install

demo: .venv/.installed
	$(BIN)/python -m tcic_jax.main --config tcic_demo

test: lint
	$(PYTEST) -m "not extras"

# What is slow, or needs the pretrained models, Chromium, Jupyter or Java.
test-extras: .venv/.photos
	$(PYTEST) -m extras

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

.venv/.photos: .venv/.installed
	$(BIN)/python -m pip install --quiet --editable ".[dev,photos]"
	touch $@
