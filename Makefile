PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test

demo: .venv/.installed .venv/.kernels
	$(BIN)/dayzero demo

test: .venv/.installed-dev .venv/.kernels
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/.installed

# Numba's cache does not notice a change in another file than the kernel's own.
.venv/.kernels: $(shell find src -name '*.py') | $(BIN)/pip
	find src -name '*.nb[ci]' -delete
	touch $@
