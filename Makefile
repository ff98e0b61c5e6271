PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

NEWEST_PYTHON ?= python3.13
QUICK_TESTS := $(patsubst %,tests/data/test_%.py,schema summary table targets values same_answers) tests/io \
	tests/cli/test_process.py tests/export/test_text.py tests/tree tests/estimators/test_watermelon.py
# These cover the modules that touch the internals of scikit-learn, JAX, XLA and matplotlib.
QUICK_TESTS += $(patsubst %,tests/export/test_%.py,to_sklearn to_jax plot) tests/estimators/test_sklearn.py \
	tests/runtime tests/grow/test_backends.py tests/predict tests/distributed/test_devices.py

.PHONY: demo test test-gpu test-sklearn test-lowest test-newest lint benchmark

demo: $(VENV)/.test
	$(BIN)/python -m benchmarks demo

test: $(VENV)/.test
	$(BIN)/python -m pytest -n auto --maxprocesses 8 --dist worksteal

# In the current environment, since that is where JAX's plugin for the card is.
test-gpu:
	$(PYTHON) -m benchmarks gpu

# scikit-learn's own tests of trees and forests, with our classes in place of theirs.
test-sklearn: $(VENV)/.test
	$(BIN)/python -m tests.helpers.sklearn_suite

# Each makes its environment anew, with the lowest or the newest versions that pyproject.toml allows.
test-lowest: RESOLVE := --resolution lowest-direct
test-newest: PYTHON := $(NEWEST_PYTHON)
test-lowest test-newest: test-%:
	$(PYTHON) -m venv --clear .venv-$*
	.venv-$*/bin/python -m pip install --quiet uv pytest pytest-xdist polars hypothesis openpyxl flatbuffers
	.venv-$*/bin/uv pip install --quiet --python .venv-$* --only-binary :all: --no-binary jaxtree \
		$(RESOLVE) --compile-bytecode --editable ".[plot,onnx]" chex
	.venv-$*/bin/python -m pytest -n auto --maxprocesses 8 $(QUICK_TESTS) -k "not memory_steady and not ctrl_c"

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.bench
	$(BIN)/python -m benchmarks

# A stamp for each set of extras that has been installed.
$(VENV)/.test $(VENV)/.bench: $(VENV)/.%: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
