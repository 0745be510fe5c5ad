VENV ?= .venv
BIN := $(VENV)/bin
# The environment is made with the first of these that is new enough. Name another with `make run PYTHON=...`.
PYTHON ?= python3 python3.14 python3.13 python3.12 python3.11
IS_NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
FOUND = $(shell for each in $(PYTHON); do $$each $(IS_NEW_ENOUGH) && echo $$each && break; done)
PYTEST := $(BIN)/pytest -q --numprocesses logical --maxprocesses 4 --dist loadfile --no-loadscope-reorder

# A test runs make itself, which must not inherit the arguments for pytest.
MAKEOVERRIDES :=
unexport ARGS

.PHONY: run test test-seed test-external lint openapi constraints benchmark

run: $(VENV)/.service
	$(BIN)/mahal serve $(ARGS)

test: $(VENV)/.tools
	$(PYTEST) -m 'not external' $(ARGS)

test-seed: $(VENV)/.tools
	SEED=$(or $(SEED),1) $(PYTEST) -m 'not external' tests/library --ignore tests/library/tables $(ARGS)

test-external: $(VENV)/.tools
	$(PYTEST) -m external $(ARGS)

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

openapi: $(VENV)/.tools
	$(BIN)/python -m tests.service.api.tour
	$(BIN)/python -c 'import json, app.main; print(json.dumps(app.main.app.openapi(), indent=2))' > openapi/openapi.json

constraints: $(VENV)/.tools
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt

benchmark: $(VENV)/.tools
	$(BIN)/python -m benchmarks $(ARGS)

# An environment that is too old, half made or moved, or whose Python is gone, is made again.
ifneq ($(shell $(BIN)/python $(IS_NEW_ENOUGH) && $(BIN)/pip --version >/dev/null 2>&1 && echo works),works)
.PHONY: $(VENV)/pyvenv.cfg
endif

$(VENV)/pyvenv.cfg:
	$(if $(FOUND),,$(error Python 3.11 or later is needed (tried: $(PYTHON)). Install it, or name it: make PYTHON=/path/to/python))
	$(FOUND) -m venv $(if $(wildcard $@),--clear) $(VENV)

$(VENV)/.service: pyproject.toml constraints.txt $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/.tools: pyproject.toml constraints.txt $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test,lint]'
	touch $@ $(VENV)/.service
