PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed
PARALLEL := --numprocesses=auto --maxprocesses=4 --dist=worksteal
NATIVE := $(shell find src -name '*.cc' -o -name '*.h')
CXX_FILES := $(shell find $(wildcard src tests benchmarks examples integrations) -regex '.*\.\(cc?\|h\|[ch]pp\)')

.PHONY: setup demo test lint format bench-linear bench-matmul bench-models bench-features
.PHONY: test-thorough bench-sequences bench-threads bench-scale bench-tuning

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml CMakeLists.txt $(NATIVE)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[tensorflow,torch,dev]"
	touch $@

demo: $(INSTALLED)
	rm -rf build/demo
	$(BIN)/python examples/export_deepfm.py build/demo
	$(BIN)/pengdnn optimize build/demo/deepfm -o build/demo/deepfm-fast --inputs build/demo/deepfm.b32.npz

test: $(INSTALLED)
	$(BIN)/pytest $(PARALLEL)

test-thorough: $(INSTALLED)
	THOROUGH=1 $(BIN)/pytest $(PARALLEL)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .
	$(BIN)/clang-format -i $(CXX_FILES)

# Benchmarks. docs/benchmarks.md has the method and the figures.

export ONEDNN_ROOT ?= build/onednn

$(ONEDNN_ROOT):
	micromamba create --yes --quiet --prefix $(abspath $@) --channel conda-forge onednn

# Without dependencies: tf-keras would put a second TensorFlow over the first.
build/models/exported: | $(INSTALLED)
	$(BIN)/pip install --quiet --no-deps tf-keras==2.20.1 deepctr==0.9.4 keras-rs==0.4.0
	$(BIN)/python benchmarks/workloads/ranking_models.py build/models
	$(BIN)/python benchmarks/workloads/production_models.py build/models
	$(BIN)/python benchmarks/workloads/feature_models.py build/models
	$(BIN)/python benchmarks/workloads/sequence_models.py build/models
	touch $@

bench-linear: $(INSTALLED) | $(ONEDNN_ROOT)
	$(BIN)/python -m benchmarks.linear

bench-matmul: $(INSTALLED)
	$(BIN)/python -m benchmarks.tensorflow_matmul

# Without dependencies, which would bring in OpenVINO's telemetry.
$(VENV)/peers: | $(INSTALLED)
	$(BIN)/pip install --quiet --no-deps onnx onnxruntime openvino tf2onnx
	touch $@

bench-models: $(INSTALLED) build/models/exported $(VENV)/peers
	$(BIN)/pip install --quiet matplotlib
	$(BIN)/python -m benchmarks.models build/models $(MODELS)

bench-features: $(INSTALLED) build/models/exported
	$(BIN)/python -m benchmarks.over_stock features build/models $(MODELS)
	$(BIN)/python -m benchmarks.parsing build/models

bench-sequences: $(INSTALLED) build/models/exported
	$(BIN)/python -m benchmarks.over_stock sequences build/models $(MODELS)

bench-threads: $(INSTALLED) build/models/exported
	$(BIN)/python -m benchmarks.threads build/models $(MODELS)

bench-scale: $(INSTALLED)
	$(BIN)/python -m benchmarks.scale

bench-tuning: $(INSTALLED)
	$(BIN)/python -m benchmarks.tuning

include $(wildcard tests/*/*.mk benchmarks/*.mk integrations/*/*.mk)
