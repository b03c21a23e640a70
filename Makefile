PYTHON ?= python3
BIN := .venv/bin
ARGS ?= fixtures/demo/train.py

.PHONY: demo test lint docs bench bench-bugs bench-guard ecosystem

# Status 1 means findings, which is what the demo is for.
demo: .venv/.linter
	@$(BIN)/tensorlint check $(ARGS) || test $$? -eq 1

test: lint
	$(BIN)/pytest -q -n auto

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/.linter
	$(BIN)/python -m tensorlint.rules.reference > docs/rules.md

# ARGS has a default that is only for the demo.
OPTIONS := $(if $(filter file,$(origin ARGS)),,$(ARGS))

bench: .venv/.linter
	$(BIN)/python -m benchmarks.linter $(OPTIONS)

bench-bugs: .venv/.linter
	$(BIN)/python -m benchmarks.bugs $(OPTIONS)

bench-guard: .venv/.dev
	$(BIN)/python -m benchmarks.guard $(OPTIONS)

ecosystem: .venv/.linter
	$(BIN)/python -m benchmarks.ecosystem $(OPTIONS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.linter: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@ .venv/.linter
