.PHONY: bench-torch bench-torch-compile bench-torch-encoder

$(VENV)/torch-workloads: | $(INSTALLED)
	$(BIN)/pip install --quiet torch==2.13.0 torch-rechub==0.9.0 transformers
	touch $@

# Inductor's first compiles take some minutes. It caches them here.
bench-torch bench-torch-encoder: export TORCHINDUCTOR_CACHE_DIR ?= $(abspath build/inductor)

bench-torch: $(INSTALLED) $(VENV)/torch-workloads
	$(BIN)/python -m benchmarks.torch_models $(MODELS)

bench-torch-compile: $(INSTALLED) $(VENV)/torch-workloads
	$(BIN)/python -m benchmarks.torch_compiles $(MODELS)

bench-torch-encoder: $(INSTALLED) $(VENV)/torch-workloads
	$(BIN)/python -m benchmarks.torch_encoder
