PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# pip compiles the source only for an install that is not editable.
COMPILE_SOURCE := $(BIN)/python -m compileall -q aislemap services *_svc

.PHONY: demo test lint install dev

demo: install
	$(BIN)/aislemap demo

test: dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/.installed
dev: $(VENV)/.installed-dev

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	$(COMPILE_SOURCE)
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	$(COMPILE_SOURCE)
	touch $@ $(VENV)/.installed

include $(wildcard make/*.mk)
