PYTHON ?= python3
BIN := .venv/bin

.PHONY: study test test-slow test-oldest

study: .venv/.study
	$(BIN)/python -m studies.ppv $(ARGS)

test: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest -n auto --dist worksteal -m "not slow"

test-slow: .venv/.test
	$(BIN)/pytest -n auto --dist worksteal -m slow

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.study: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[test]"
	touch $@ .venv/.study

# The same tests, on the oldest versions that pyproject.toml allows.
test-oldest:
	$(PYTHON) -m venv --clear .venv-oldest
	sed -n '/^dependencies/,/^]/s/ *"\(.*\)>=\(.*\)",/\1==\2/p' pyproject.toml > .venv-oldest/pins.txt
	.venv-oldest/bin/python -m pip install --quiet --constraint .venv-oldest/pins.txt --editable ".[test]"
	.venv-oldest/bin/pytest -n auto
