PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The tests need CuPy and NVRTC. On a CUDA 12 node: make test CUPY=cuda12
CUPY ?= emulator

.PHONY: demo test lint benchmark clean

demo: $(VENV)/.base
	$(BIN)/glp-gpu demo

test: $(VENV)/.dev
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile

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

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev,$(CUPY)]'
	touch $@
