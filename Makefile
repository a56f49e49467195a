PYTHON ?= python3
PYTHONS ?= $(PYTHON)
VENV ?= .venv
VERSIONS ?= constraints.txt

BIN := $(VENV)/bin
# As variables, the versions also reach the environment in which pip builds the package.
INSTALL := PIP_CONSTRAINT=$(VERSIONS) PIP_BUILD_CONSTRAINT=$(VERSIONS) $(BIN)/python -m pip install --quiet --no-compile
# pip compiles nothing, so without this each process that a test starts would compile JAX anew.
unexport PYTHONDONTWRITEBYTECODE
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: demo test test-extras lint test-install renew

demo: $(VENV)/.installed
	$(BIN)/python -m tcic_jax.main --config tcic_demo

test: lint
	$(PYTEST) -m "not extras"

# What is slow, or needs the pretrained models, Chromium, Jupyter or Java, or CUDA's compiler.
test-extras: $(VENV)/.extras
	$(PYTEST) -m extras

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Installs the last commit as users do, unpinned and on the newest Python, and runs the README.
test-install:
	bash tests/install.sh

# Tests the newest versions that setup.py allows on each of PYTHONS, and keeps them if all pass.
renew:
	$(PYTHON) -m venv --clear build/uv
	build/uv/bin/python -m pip install --quiet uv
	echo setuptools | build/uv/bin/uv pip compile setup.py - --extra dev --extra photos --extra cuda13 \
		--universal --python-version 3.11 --upgrade --quiet --no-annotate \
		--custom-compile-command "make renew" --output-file build/constraints.txt
	for python in $(PYTHONS); do \
		rm -rf build/venv; \
		$(MAKE) test PYTHON=$$python VENV=build/venv VERSIONS=build/constraints.txt || exit; \
	done
	mv build/constraints.txt constraints.txt

$(VENV)/.installed: setup.py $(VERSIONS)
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable ".[dev]"
	touch $@

$(VENV)/.extras: $(VENV)/.installed
	$(INSTALL) --editable ".[dev,photos,cuda13]"
	touch $@
