PYTHON ?= python3
NEWEST_PYTHON ?= 3.15
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --system-certs
# The tests that lean most on other libraries.
LIBRARY_TESTS := tests/test_api.py tests/test_cli.py tests/targets tests/tables tests/evaluation \
	tests/report tests/fitted tests/integrations tests/inference/test_files.py \
	tests/engines/test_server.py tests/readers/test_sandbox.py
MODEL_TESTS := tests/engines/test_engine_contract.py tests/engines/test_encoders.py

.PHONY: demo picture test lint pytest test-live test-versions test-lowest test-newest

demo: .venv/installed
	$(BIN)/python examples/demo.py

# The README's chart.
picture: .venv/installed
	$(BIN)/python -c 'import runpy; result = runpy.run_path("examples/demo.py")["result"]; \
		result.plots()["reasons"].savefig("docs/reasons.png", dpi=110)'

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

test-versions: test-lowest test-newest

# constraints.txt already holds the lowest versions of the `local` and `ray` extras.
test-lowest: .venv/installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-lowest
	$(INSTALL) --python .venv-lowest --resolution lowest-direct --editable ".[hub]"
	$(INSTALL) --python .venv-lowest hypothesis polars pytest
	OMP_NUM_THREADS=1 .venv-lowest/bin/pytest $(LIBRARY_TESTS) -k 'not holds_no_weights'

test-newest: .venv/installed
	$(BIN)/uv venv --quiet --clear --python $(NEWEST_PYTHON) .venv-newest
	$(INSTALL) --python .venv-newest --editable ".[hub,local]" hypothesis polars pytest
	OMP_NUM_THREADS=1 .venv-newest/bin/pytest $(LIBRARY_TESTS) $(MODEL_TESTS)

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[local,dev]"
	touch $@
