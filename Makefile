PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint pytest test-live

demo: .venv/installed
	$(BIN)/python examples/demo.py

test: .venv/installed
	$(MAKE) --jobs 2 --output-sync lint pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy
	$(BIN)/mkdocs build --strict --quiet

pytest: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

test-live: .venv/installed
	@test -n "$(SERVER)" || { echo "Name a server: make test-live SERVER=http://host:8000/v1"; exit 2; }
	FEATOPT_TEST_SERVER="$(SERVER)" $(BIN)/pytest -m live tests/engines/test_engine_contract.py

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[local,dev]"
	touch $@
