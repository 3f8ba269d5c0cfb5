PYTHON ?= python3
BIN := .venv/bin

# The host CLIs that the tests run. They are private copies: nothing else on the machine is used.
HOSTS := @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3

.PHONY: demo test lint format bench stress hosts

demo: .venv/.product
	$(BIN)/os-sdlc demo

test: .venv/.tools hosts
	$(BIN)/pytest -n auto $(ARGS)

lint: .venv/.tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict

format: .venv/.tools
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format

bench: .venv/.tools
	$(BIN)/python -m tests.bench $(ARGS)

stress: .venv/.tools
	$(BIN)/python -m tests.stress $(ARGS)

# Without npm, the tests of the real hosts skip by name.
hosts: $(if $(shell command -v npm),.hosts/.installed)

.hosts/.installed: Makefile
	npm install --prefix .hosts --no-audit --no-fund --loglevel=error $(HOSTS)
	touch $@

.venv/.product: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.tools: .venv/.product
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
