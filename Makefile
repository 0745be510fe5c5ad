PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test lint openapi constraints benchmark

run: $(VENV)/.service
	$(BIN)/mahal serve $(ARGS)

test: $(VENV)/.tools
	$(BIN)/pytest -q $(ARGS)

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

openapi: $(VENV)/.tools
	$(BIN)/python -m tests.service.api.tour
	$(BIN)/python -c 'import json, app.main; print(json.dumps(app.main.app.openapi(), indent=2))' > openapi/openapi.json

constraints: $(VENV)/.tools
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt

benchmark: $(VENV)/.tools
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.service: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/.tools: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test,lint]'
	touch $@ $(VENV)/.service
