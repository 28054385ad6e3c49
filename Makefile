PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
CONSOLE := src/interlock/server/static/index.html
PACKAGES := console/node_modules/.installed-lock.json
MCP_PACKAGES := tests/support/official/node_modules/.installed-lock.json
NODE_22 := .cache/node-22
TEMPORAL := .cache/temporal

.PHONY: demo demo-console console quick test lint bench simulate test-local-model lock programs node-22 temporal chaos soak

demo: $(READY)
	$(BIN)/interlock demo

demo-console: $(READY) console
	$(BIN)/interlock demo --console

console: $(CONSOLE)

quick: $(READY)
	$(BIN)/pytest -q -n auto -k 'not postgres' $(addprefix tests/,core journal engine governance activity release)

test: $(READY) $(MCP_PACKAGES) node-22 temporal programs console
	$(BIN)/pytest -n auto

lint: $(READY) $(PACKAGES)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	cd console && npm run -s types && npm run -s lint

bench: $(READY) $(CONSOLE) programs
	$(BIN)/python bench/run.py

simulate: $(READY)
	PYTHONPATH=tests $(BIN)/python -m simulator --seeds $(or $(SEEDS),10000)

chaos: $(READY) temporal programs
	$(BIN)/pytest -m opt_in -s --timeout 1800 tests/providers

soak: $(READY)
	$(BIN)/pytest -m opt_in -s tests/stress/test_soak.py

test-local-model: $(READY)
	$(BIN)/pytest -m opt_in -s --timeout 1800 tests/local_model

lock: $(READY)
	$(BIN)/uv pip compile -q --universal --generate-hashes --no-header --python-version 3.11 \
		--group dev pyproject.toml -o requirements-dev.txt

# Of PostgreSQL only the programs are needed. Tests and benchmarks start a private server of their own.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
MISSING = $(if $(wildcard /usr/lib/postgresql/*/bin/initdb)$(shell command -v initdb),,postgresql) \
	$(if $(shell command -v strace),,strace) $(if $(shell command -v chromium),,chromium) \
	$(if $(shell command -v bwrap)$(filter-out Linux,$(shell uname)),,bubblewrap)
programs:
	@test -z "$(strip $(MISSING))" || { \
		command -v apt-get >/dev/null || { echo "Install these, and put them on the PATH: $(strip $(MISSING))"; exit 1; }; \
		$(SUDO) apt-get update -q && $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -qy $(MISSING); }

# The MCP conformance suite does not start on Node.js 20. Nothing else uses this copy.
IS_22 := -e 'process.exit(parseInt(process.versions.node) >= 22 ? 0 : 1)' 2>/dev/null
node-22:
	@node $(IS_22) || $(NODE_22)/bin/node $(IS_22) || { \
		command -v micromamba >/dev/null || { \
			echo "The MCP conformance suite needs Node.js 22 or later. Put that on the PATH, or micromamba to fetch it."; \
			exit 1; }; \
		rm -rf $(NODE_22) && micromamba create -qy -p "$(CURDIR)/$(NODE_22)" --override-channels -c conda-forge nodejs=22; }

# Without the program and without micromamba, the tests have Temporal's SDK download it.
temporal:
	@command -v temporal >/dev/null || test -x $(TEMPORAL)/bin/temporal || ! command -v micromamba >/dev/null || { \
		rm -rf $(TEMPORAL) && micromamba create -qy -p "$(CURDIR)/$(TEMPORAL)" --override-channels -c conda-forge temporalio-cli; }

$(READY): pyproject.toml requirements-dev.txt
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Interlock needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	test -x $(BIN)/uv || $(BIN)/python -m pip install -q uv
	$(BIN)/uv pip install -q --compile-bytecode --python $(BIN)/python -r requirements-dev.txt
	$(BIN)/uv pip install -q --python $(BIN)/python --no-deps -e .
	touch $@

# Directories are listed too, so that removing a file counts as a change.
$(CONSOLE): $(PACKAGES) $(shell find console/src ! -name schema.d.ts) \
		$(addprefix console/,index.html package.json tsconfig.json vite.config.js)
	cd console && npm run -s build

# Compares contents, because a checkout changes the lock's time and an install is slow.
$(PACKAGES) $(MCP_PACKAGES): %/node_modules/.installed-lock.json: %/package-lock.json
	@command -v npm >/dev/null || { echo "That needs Node.js 20.19 or later, with npm."; exit 1; }
	@cmp -s $< $@ || { (cd $* && npm ci) && cp $< $@; }
