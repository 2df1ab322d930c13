PYTHON ?= python3
BIN := .venv/bin
NATIVE_SOURCES := $(shell find csrc tests -name '*.h' -o -name '*.cpp' -o -name '*.cu')

.PHONY: setup lint test demo

setup: .venv/installed

.venv/installed: pyproject.toml CMakeLists.txt csrc/CMakeLists.txt $(NATIVE_SOURCES)
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[development]" \
		--config-settings=build-dir=build/editable \
		--config-settings=cmake.define.ABI_WARNINGS_AS_ERRORS=ON
	touch $@

lint:
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(NATIVE_SOURCES)

test: setup
	$(MAKE) lint
	$(BIN)/python -m pytest
