PYTHON ?= $(or $(shell command -v python$(file <.python-version)),python3)
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test test-light lint bench

demo: .venv/for-demo
	$(BIN)/seamline demo demo

test: .venv/for-tests
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2

# Without the tests that need torch, JAX, MPI, Slurm or a browser.
test-light: .venv/for-tests
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 -m "not heavy"

lint: .venv/for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/for-tests
	OMP_NUM_THREADS=1 $(BIN)/python -m tests.benchmarks

.venv/for-demo: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable ".[ace]"
	touch $@

.venv/for-tests: .venv/for-demo
	$(PIP) --editable ".[ace,speedy,neuralgcm,earth2studio,nemo,veros,report,emulate,dev]"
	touch $@
