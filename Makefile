# Every target sets up what it needs, in .venv/ and .tools/. `make help` lists them.

BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

CORES := $(shell nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
# Tests spend more time waiting than working, so three run on each core.
JOBS ?= $(shell echo $$(($(CORES) < 4 ? 3 * $(CORES) : 10)))
# A real agent keeps a core busy, and each job starts its own.
test-live: JOBS = $(shell echo $$(($(CORES) < 4 ? $(CORES) : 4)))
# Without bytecode, each new interpreter that a test starts would compile the whole project.
PYTEST = PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest --numprocesses $(JOBS) --dist worksteal

.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help run test test-live lint schemas chaos bench setup lock clean venv venv-dev redis agents promtool

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-10s %s\n", $$1, $$2 }' Makefile
	@echo
	@echo '  ARGS="..." adds arguments to run, test, test-live, chaos, bench and lock.'
	@echo '  JOBS=0 runs the tests one by one, in the same process as pytest.'
	@echo '  PYTHON=... chooses the interpreter for a new .venv.'

run: venv redis ## Start the bridge with a private Redis and, if given no agent, a demo; Ctrl-C ends it
	@exec $(BIN)/interrupt-bridge up --demo $(ARGS)

test: venv-dev redis ## Run the quick tests, which need only Python and Redis
	$(PYTEST) -m "not live" $(ARGS)

test-live: setup ## Run the other tests: real agents, a browser and long faults
	TEST_TIER=live $(PYTEST) -m "live or hypothesis" --timeout 400 $(ARGS)

lint: venv-dev ## Check style, formatting, types and layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	@sh scripts/setup-npm.sh biome
	if command -v npm >/dev/null; then .tools/biome/node_modules/.bin/biome ci --error-on-warnings; fi

schemas: venv ## Regenerate the JSON Schemas, and the AsyncAPI and OpenAPI documents
	$(BIN)/python contracts/generate.py

chaos: venv-dev redis ## Run the long version of the fault tests
	BRIDGE_CHAOS=long $(PYTEST) tests/faults $(ARGS)

bench: setup ## Run the benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

setup: venv-dev redis agents promtool ## Install all that development needs, and run nothing

lock: ## Regenerate requirements*.txt from pyproject.toml; ARGS=--upgrade moves the pins
	@sh scripts/lock.sh $(ARGS)

clean: ## Remove what set-up installed in this folder, and the tools' caches
	rm -rf .venv .tools .hypothesis .mypy_cache .pytest_cache .ruff_cache dist

venv:
	@sh scripts/setup-venv.sh runtime

venv-dev:
	@sh scripts/setup-venv.sh dev

redis:
	@sh scripts/setup-redis.sh

promtool:
	@sh scripts/setup-promtool.sh

agents:
	@sh scripts/setup-npm.sh opencode reasonix gemini qwen copilot codex-acp claude-acp claude-code codex axe
