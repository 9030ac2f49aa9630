# Each target works alone on a fresh clone, and installs what it needs into .venv.

PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && \
	{ echo $$python; break; }; done)

BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# pip does this for all but an editable package. Without it, a start can take twice as long.
COMPILE := $(BIN)/python -m compileall -q src services shared
IN_PARALLEL := --dist loadfile --no-loadscope-reorder --numprocesses
# Empty files that record what is installed.
FOR_USE := .venv/.for-use
FOR_DEVELOPMENT := .venv/.for-development

.PHONY: help install demo test test-long soak lint conformance bench record lock
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' Makefile

install: $(FOR_USE) ## Install .venv/bin/tidelog

demo: $(FOR_USE) ## Watch Tidelog scale, heal and explain real processes
	@$(BIN)/tidelog demo

test: $(FOR_DEVELOPMENT) ## Run the tests. Those that need Docker are skipped without it
	@# The slow ones mostly wait, so they gain from more workers than there are cores.
	$(BIN)/pytest $(IN_PARALLEL) 3 -m 'not long'

test-long: $(FOR_DEVELOPMENT) ## Run the slow tests, which fuzz, and stop and break real parts
	$(BIN)/pytest $(IN_PARALLEL) 2 -m long

soak: $(FOR_DEVELOPMENT) ## Run 10,000 seeds of the fault simulator, or SEEDS=FIRST:END
	$(BIN)/python -m tests.faults $(or $(SEEDS),0:10000)

lint: $(FOR_DEVELOPMENT) ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

conformance: $(FOR_DEVELOPMENT) ## Check the rules against upstream's behaviour
	$(BIN)/pytest conformance

bench: $(FOR_DEVELOPMENT) ## Measure
	$(BIN)/python -m benchmarks

record: $(FOR_DEVELOPMENT) ## Record what this version stores, for later versions to be tested on
	$(BIN)/python -m tests.format.record

lock: | $(BIN)/pip ## Update requirements.lock from pyproject.toml; UPGRADE=1 takes the newest
	$(INSTALL) uv
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-annotate --custom-compile-command 'make lock' $(if $(UPGRADE),--upgrade) \
		--output-file requirements.lock

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "Tidelog needs Python 3.11 or newer." >&2; exit 1; }
	@$(PYTHON) scripts/make_venv.py .venv

$(FOR_USE): pyproject.toml requirements.lock | $(BIN)/pip
	@echo "Installing Tidelog into .venv"
	@$(INSTALL) --constraint requirements.lock --editable .
	@$(COMPILE)
	@touch $@

$(FOR_DEVELOPMENT): pyproject.toml requirements.lock | $(BIN)/pip
	@echo "Installing Tidelog and its development tools into .venv"
	@$(INSTALL) --constraint requirements.lock --editable '.[dev]'
	@$(COMPILE)
	@touch $@ $(FOR_USE)
