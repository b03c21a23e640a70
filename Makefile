PYTHON ?= python3
BIN := .venv/bin
VISION := .venv/torchvision
ARGS ?= fixtures/demo/train.py

.PHONY: demo test pytest test-frameworks test-gpu test-torchvision lint docs bench bench-bugs bench-guard bench-recorded bench-server ecosystem vsix

# Status 1 means findings, which is what the demo is for.
demo: .venv/.linter
	@$(BIN)/tensorlint check $(ARGS) || test $$? -eq 1

# Many tests start Python anew, and would each compile torch and the linter again.
unexport PYTHONDONTWRITEBYTECODE

# Side by side, since mypy leaves a core idle.
test: .venv/.dev
	@$(MAKE) --no-print-directory -j2 lint pytest

pytest: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal -m 'not frameworks'

test-frameworks: .venv/.dev
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev,dev-frameworks]'
	$(BIN)/pytest -q -n auto -m frameworks

# Needs a card, and a CUDA build of torch in .venv.
test-gpu: .venv/.dev
	$(BIN)/pytest -q -m cuda tests/guard; tests=$$?; $(BIN)/python tools/gpu/compare.py $(OPTIONS) && exit $$tests

# PyPI's torchvision loads only beside the CUDA build of its own torch: 5.5 GB, so not in `test`.
# The import comes first because these tests are skipped where it fails.
test-torchvision: $(VISION)/.installed
	$(VISION)/bin/python -c 'import torchvision'
	$(VISION)/bin/python -m pytest -q tests/ops/test_torchvision_rows.py tests/rules/test_torchvision.py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/.linter
	$(BIN)/python -m tensorlint.rules.reference > docs/rules.md

# Needs Node.js 20 or newer.
vsix:
	cd editors/vscode && npm install --no-package-lock --ignore-scripts --no-audit --no-fund && npm run package

# ARGS has a default that is only for the demo.
OPTIONS := $(if $(filter file,$(origin ARGS)),,$(ARGS))

bench: .venv/.linter
	$(BIN)/python -m benchmarks.linter $(OPTIONS)

bench-bugs: .venv/.linter
	$(BIN)/python -m benchmarks.bugs $(OPTIONS)

bench-guard: .venv/.dev
	$(BIN)/python -m benchmarks.guard $(OPTIONS)
	$(BIN)/python -m benchmarks.rehearsal $(OPTIONS)

# Its packages lie apart, since rdt needs an older pandas than the tests use.
bench-recorded: .venv/.dev
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev,dev-frameworks]'
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target .venv/recorded -r benchmarks/recorded/requirements.txt
	PYTHONPATH=$(CURDIR)/.venv/recorded $(BIN)/python -m benchmarks.recorded $(OPTIONS)

bench-server: .venv/.dev
	$(BIN)/python -m benchmarks.server $(OPTIONS)

ecosystem: .venv/.linter
	$(BIN)/python -m benchmarks.ecosystem $(OPTIONS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.linter: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	@touch $@ .venv/.linter

$(VISION)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VISION)
	$(VISION)/bin/python -m pip install --quiet --editable . hypothesis pytest torch==2.14.1 torchvision==0.29.1
	@touch $@
