PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test lint bench simulate test-local-model lock postgres

demo: $(READY)
	$(BIN)/interlock demo

test: $(READY) postgres
	$(BIN)/pytest -n auto

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY) postgres
	$(BIN)/python bench/run.py

simulate: $(READY)
	PYTHONPATH=tests $(BIN)/python -m simulator --seeds $(or $(SEEDS),10000)

test-local-model: $(READY)
	$(BIN)/pytest -m opt_in -s --timeout 1800 tests/local_model

lock: $(READY)
	$(BIN)/uv pip compile -q --universal --generate-hashes --no-header --python-version 3.11 \
		--group dev pyproject.toml -o requirements-dev.txt

# Only the server's programs are needed. Tests and benchmarks start a private server of their own.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
postgres:
	@ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || command -v initdb >/dev/null || { \
		command -v apt-get >/dev/null || { echo "Install PostgreSQL 14 or later, with initdb on the PATH."; exit 1; }; \
		$(SUDO) apt-get update -q && $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -qy postgresql; }

$(READY): pyproject.toml requirements-dev.txt
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Interlock needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	test -x $(BIN)/uv || $(BIN)/python -m pip install -q uv
	$(BIN)/uv pip install -q --compile-bytecode --python $(BIN)/python -r requirements-dev.txt
	$(BIN)/uv pip install -q --python $(BIN)/python --no-deps -e .
	touch $@
