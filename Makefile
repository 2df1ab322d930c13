PYTHON ?= python3
PEER_BASE_PYTHON ?= python3.12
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
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

# The wheel is built from the sdist, so this checks both.
.PHONY: test-package
test-package: setup
	rm -rf build/package
	$(BIN)/python -m build --quiet --outdir build/package
	$(PYTHON) tests/installation.py build/package/*.whl

.PHONY: peers benchmark accuracy

peers: .venv-peers/installed

.venv-peers/installed: benchmarks/peers/requirements.txt
	test -d .venv-peers || $(PEER_BASE_PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --requirement $<
	touch $@

.venv/benchmark-installed: .venv/installed
	$(BIN)/python -m pip install --quiet --editable ".[benchmark]" \
		--config-settings=build-dir=build/editable
	touch $@

# Settings that tune or limit OpenBLAS would move the yardstick.
benchmark: .venv/benchmark-installed $(if $(ABI_PEER_PYTHON),,peers)
	env $(addprefix -u ,OMP_NUM_THREADS $(filter OPENBLAS_%,$(.VARIABLES))) \
		$(BIN)/python -m pytest benchmarks --benchmark-quiet $(OPTIONS)

accuracy: .venv/benchmark-installed
	$(BIN)/python -m benchmarks.sbibm $(OPTIONS)

# On x86-64 Linux, with Debian's g++-aarch64-linux-gnu, qemu-user and cmake.
.PHONY: test-neon
test-neon: setup
	cmake -S tests/neon -B build/neon --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
		-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
		-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DABI_WARNINGS_AS_ERRORS=ON
	cmake --build build/neon --parallel 2 -- --quiet --no-print-directory
	$(BIN)/python -m pytest -p tests.neon.plugin $(NEON_TESTS)

demo: setup
	$(BIN)/python examples/coin.py
	$(BIN)/python examples/every_method.py
	$(BIN)/python examples/epidemic.py
	$(BIN)/python examples/moving_average.py
	$(BIN)/python examples/diffusion.py

# On a machine with a GPU, and with no network. docs/gpu.md lists what PYTHON must have.
GPU_TESTS := env ABI_FAST_REQUIRE_GPU=1 $(PYTHON) -m pytest --quiet
SANITIZER := env ABI_FAST_NO_POOL=1 compute-sanitizer --error-exitcode 1 --report-api-errors no \
	--target-processes all

.PHONY: gpu-check
gpu-check:
	rm -rf build/gpu
	$(PYTHON) -m pip install --quiet --no-index --no-deps --no-build-isolation --target build/gpu .
	cp -r benchmarks tests pyproject.toml build/gpu
	cd build/gpu && $(GPU_TESTS) tests/cuda -m cuda
	cd build/gpu && $(SANITIZER) --tool memcheck $(GPU_TESTS) tests/cuda/test_kernels.py \
		tests/cuda/test_methods.py -k "forwards and not replayed or ready_models or fused"
	cd build/gpu && $(SANITIZER) --tool racecheck $(GPU_TESTS) tests/cuda/test_kernels.py \
		-k "forwards and (shape0 or adamw or sieve)"
	cd build/gpu && $(PYTHON) -m benchmarks.gpu
