PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The tests need CuPy and NVRTC. On a CUDA 12 node: make test CUPY=cuda12
CUPY ?= emulator

# What needs neither scanpy nor the other tools of the `dev` extra.
CORE_TESTS := api batches cli dask extract files fit_primitives matrices neighbors parts \
	reference report select_by

.PHONY: demo test test-lowest lint benchmark clean

demo: $(VENV)/.base
	$(BIN)/glp-gpu demo

test: $(VENV)/.dev
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile

# Give it a VENV of its own.
test-lowest: $(VENV)/.lowest
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile $(CORE_TESTS:%=tests/test_%.py)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: $(VENV)/.dev
	$(BIN)/python benchmarks/cpu.py

# Numba's cache misses a change to a helper in another file.
clean:
	find glp_gpu -name __pycache__ -prune -exec rm -r {} +

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.lowest: pyproject.toml | $(BIN)/python
	$(BIN)/python tests/lowest_versions.py > $(VENV)/lowest.txt
	$(BIN)/python -m pip install --quiet --editable . -r $(VENV)/lowest.txt \
		hypothesis pytest pytest-xdist xarray
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev,$(CUPY)]'
	touch $@
