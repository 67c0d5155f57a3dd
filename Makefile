# `make demo` and `make test` work on a fresh machine: they create .venv, install and build.
# Another PyTorch:  make test TORCH="torch==2.12.0"   (pip's options may follow the requirement)
PYTHON ?= python3
TORCH ?= torch==2.11.0
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed-$(firstword $(shell echo '$(TORCH)' | cksum))
CXX_FILES = $(shell find benchmarks csrc examples tests -name '*.h' -o -name '*.cuh' -o -name '*.cpp' -o -name '*.cu')

.PHONY: demo test bench figures build lint format clean

demo: build
	$(BIN)/tensorad demo

test: build
	$(BIN)/python -m pytest $(ARGS)

bench: build
	$(BIN)/python -m benchmarks $(ARGS)

figures: build
	rm -f build/figures.jsonl
	$(BIN)/python -m benchmarks --device cuda --save build/figures.jsonl $(ARGS)
	$(BIN)/python -m benchmarks.publish build/figures.jsonl

build: $(INSTALLED)
	$(BIN)/python setup.py --quiet build_ext --inplace

$(INSTALLED): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet $(TORCH)
	$(BIN)/python -m pip install --quiet "setuptools>=77,<82" "cmake>=3.25" ninja numpy \
	    "nanobind>=3.1" nlohmann-json
	@echo "Compiling the kernels. The first build takes a few minutes."
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable ".[test,lint]"
	rm -f $(VENV)/.installed-*
	touch $@

lint: build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/python .ci/tidy.py

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(CXX_FILES)

clean:
	rm -rf build tensorad_torch/_lib tensorad_torch/engine/*.pyi
