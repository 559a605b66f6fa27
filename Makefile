PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
OUTER_PATH := $(PATH)
export PATH := $(BIN):$(PATH)

# uv finds or fetches the interpreter of .python-version. Without uv, it must be on the PATH.
PYTHON_VERSION := $(shell cat .python-version)
UV := $(shell command -v uv)
PIP_INSTALL := $(if $(UV),$(UV) pip install --python $(BIN)/python --reinstall-package cfperf,$(BIN)/pip install) --quiet

NATIVE := $(shell find csrc -type f) CMakeLists.txt pyproject.toml
CXX_FILES := $(shell find csrc tests examples bench tools -name '*.[ch]pp' -o -name '*.cu' -o -name '*.cuh')

.PHONY: demo test lint format docs bench bench-sweep bench-scale bench-compare install wheel check-full check-cpp check-slurm gpu-check gpu-wheels

demo: .venv/.built-native
	$(BIN)/cfperf demo

test: install
	$(BIN)/pytest

lint: install
	ruff check
	ruff format --check
	mypy
	lint-imports
	clang-format --dry-run --Werror $(CXX_FILES)

format: .venv/.tools
	ruff check --fix-only
	ruff format
	clang-format -i $(CXX_FILES)

docs: install
	$(BIN)/python tools/build_site.py

# These variables would hold NumPy's BLAS, a baseline, below its full speed.
FULL_SPEED := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE
bench: install
	$(FULL_SPEED) pytest --benchmark-only $(BENCH_OPTIONS)

bench-sweep: install
	$(FULL_SPEED) PYTHONPATH=tests $(BIN)/python bench/sweep.py $(BENCH_OPTIONS)

bench-scale: install
	$(FULL_SPEED) $(BIN)/python bench/scale.py $(BENCH_OPTIONS)

BASE ?= HEAD
bench-compare: install
	$(FULL_SPEED) $(BIN)/python tools/bench_compare.py $(BASE)

wheel: .venv/.tools
	tools/build_wheel.sh

check-full: check-cpp check-slurm wheel
	tools/check_install.sh

check-slurm: install
	tools/check_slurm.sh

check-cpp: $(addprefix check-cpp-,address thread clang neon)

check-cpp-%: .venv/.tools
	tools/check_cpp.sh $*

gpu-check:
	PATH="$(OUTER_PATH)" PYTHON="$(PYTHON)" tools/gpu_check.sh

# Pure-Python wheels for a GPU machine that is offline and has torch, CMake and the compiled dependencies.
gpu-wheels: .venv/pyvenv.cfg
	$(BIN)/pip download --quiet --dest build/gpu-wheels --only-binary :all: --platform any \
		array-api-compat cattrs cyclopts pooch pybind11 pytest pytest-benchmark pytest-xdist scikit-build-core

# ISA=all compiles every instruction set, so that the tests cover each. ISA=native is faster to build.
ISA ?= all
install: .venv/.tools .venv/.built-$(ISA)

.venv/pyvenv.cfg: .python-version
ifdef UV
	$(UV) venv --quiet --clear --seed --python $(PYTHON_VERSION) .venv
else
	@PATH="$(OUTER_PATH)" python$(PYTHON_VERSION) -c '' 2>/dev/null || { echo "cfperf needs \
	Python $(PYTHON_VERSION): install it, or install uv (pipx install uv), which fetches it" >&2; exit 1; }
	PATH="$(OUTER_PATH)" python$(PYTHON_VERSION) -m venv --clear .venv
endif

# An editable install. The build directory is kept, so only what changed is compiled again. The CUDA
# module takes minutes, so by default it is built only where there is an NVIDIA driver.
CUDA ?= $(if $(shell command -v nvidia-smi),AUTO,OFF)
.venv/.built-%: $(NATIVE) .venv/pyvenv.cfg
	$(PIP_INSTALL) scikit-build-core pybind11 cmake ninja
	$(PIP_INSTALL) --no-build-isolation -Cbuild-dir=build/editable-$(PYTHON_VERSION) \
		-Ccmake.define.CFPERF_ISA=$* -Ccmake.define.CFPERF_CUDA=$(CUDA) --editable .
	rm -f .venv/.built-*
	touch $@

.venv/.tools: requirements-dev.txt .venv/pyvenv.cfg
	$(PIP_INSTALL) -r requirements-dev.txt
	touch $@
