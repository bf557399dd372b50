PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4

.PHONY: demo test test-all bench docs

demo: $(VENV)/.base
	$(BIN)/traceq check fixtures/jax_whole/perfetto_trace.json.gz --expect-steps 20
	$(BIN)/traceq check fixtures/jax_capped/perfetto_trace.json.gz --expect-steps 20; test $$? = 1
	$(BIN)/traceq sql fixtures/torch_base.json.gz \
	  "SELECT name, count(*) AS calls FROM ml_op GROUP BY name ORDER BY sum(dur) DESC LIMIT 3"

test: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(PYTEST)

# Adds the types on other systems, the slow tests, and those that need JAX, PyTorch, Dask, an S3
# server, a Jupyter kernel and Chromium.
test-all: test $(VENV)/.heavy
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(PYTEST) -m slow --timeout 900
	command -v chromium || command -v chromium-browser || $(BIN)/playwright install chromium
	$(BIN)/pytest -m heavy --timeout 900

# traceq is measured as users have it, installed from a wheel; each peer gets a venv of its own.
bench: $(VENV)/.base
	$(BIN)/python -m benchmarks $(ONLY)

docs: $(VENV)/.base
	$(BIN)/python docs/generate.py

$(VENV)/.base: pyproject.toml hatch_build.py
	$(PYTHON) -m venv $(VENV)
	$(PIP) --upgrade "pip>=25.1"
	$(PIP) --editable .
	touch $@

$(VENV)/.test: $(VENV)/.base
	$(PIP) --editable ".[all]" --group test
	touch $@

$(VENV)/.heavy: $(VENV)/.test
	$(PIP) --group heavy
	touch $@
