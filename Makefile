PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test

run: .venv/runtime-installed
	$(BIN)/pinncat run lane-emden --set n=3 --tol 1e-10

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers 2
	$(BIN)/lint-imports
	$(BIN)/pytest -n 2 --dist worksteal

# What a run needs.
.venv/runtime-installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

# That and the development tools, in one call of pip.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	touch $@ .venv/runtime-installed
