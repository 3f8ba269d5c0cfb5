PYTHON ?= python3
BIN := .venv/bin

# The host CLIs that the tests run. They are private copies: nothing else on the machine is used.
HOSTS := @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 opencode-ai@1.19.5 \
	@google/gemini-cli@0.72.0 @qwen-code/qwen-code@0.24.4 @github/copilot@1.0.102

# The git that the tests run: `newest`, or a version such as 2.34, from conda-forge. Else the system's.
GIT :=
GIT_FOLDER := $(if $(GIT),.gits/$(GIT)/path)
PYTEST := $(if $(GIT),TEST_GIT_FOLDER="$(CURDIR)/$(GIT_FOLDER)" )$(BIN)/pytest -n auto

.PHONY: demo quick minimums test lint format bench stress hosts

demo: .venv/.product
	$(BIN)/os-sdlc demo

quick: .venv/.tools $(GIT_FOLDER)
	$(PYTEST) tests/unit tests/integration -m "not postgres" $(ARGS)

# The quick tests, on the oldest version of each library that pyproject.toml allows.
minimums:
	$(PYTHON) -m venv .minimums
	sed -n '/^dependencies/,/^dev/p' pyproject.toml | grep -oE '[A-Za-z-]+(\[binary\])?>=[0-9.]+' \
		| sed 's/\[binary\]//; s/>=/==/' > .minimums/pins.txt
	.minimums/bin/pip install --quiet --constraint .minimums/pins.txt --editable '.[mcp,postgres,web]' \
		hypothesis jsonschema playwright pytest pytest-xdist
	.minimums/bin/pytest -n auto tests/unit tests/integration -m "not postgres" $(ARGS)

test: .venv/.tools hosts .gh/newest/bin/gh $(GIT_FOLDER)
	$(PYTEST) $(ARGS)

lint: .venv/.tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict

format: .venv/.tools
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format

bench: .venv/.tools
	$(BIN)/python -m bench $(ARGS)

stress: .venv/.tools
	$(BIN)/python -m tests.stress $(ARGS)

hosts: .hosts/.installed

# OpenCode's installer starts it once, and it would make its folders in the real home folder.
.hosts/.installed: Makefile | .hosts/node/bin/node
	PATH="$(CURDIR)/.hosts/node/bin:$$PATH" \
		$(foreach kind,CACHE CONFIG DATA STATE,XDG_$(kind)_HOME="$(CURDIR)/.hosts/home") \
		npm install --prefix .hosts --no-audit --no-fund --loglevel=error $(HOSTS)
	touch $@

# Under an older Node than this, npm silently picks old releases of some hosts.
.hosts/node/bin/node: | .venv/.tools
	$(BIN)/python -m tests.support.conda .hosts/node nodejs=22

.gh/newest/bin/gh: | .venv/.tools
	$(BIN)/python -m tests.support.conda .gh/newest gh

# Only these two go on the tests' PATH, and not the perl and curl that come with them.
.gits/%/path: | .venv/.tools
	$(BIN)/python -m tests.support.conda .gits/$* $(if $(filter newest,$*),git,git=$*) git-lfs
	mkdir $@ && ln -s ../bin/git ../bin/git-lfs $@

.venv/.product: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.tools: .venv/.product
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
