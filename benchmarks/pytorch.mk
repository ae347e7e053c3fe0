.PHONY: bench-torch bench-torch-compile bench-torch-encoder bench-torch-sequences
.PHONY: bench-attention bench-cross-encoder

$(VENV)/torch-workloads: | $(INSTALLED)
	$(BIN)/pip install --quiet torch==2.13.0 torch-rechub==0.9.0 transformers
	touch $@

# Inductor's first compiles take some minutes. It caches them here.
export TORCHINDUCTOR_CACHE_DIR ?= $(abspath build/inductor)

bench-torch: $(INSTALLED) $(VENV)/torch-workloads
	$(BIN)/python -m benchmarks.torch_models $(MODELS)

bench-torch-compile: $(INSTALLED) $(VENV)/torch-workloads
	$(BIN)/python -m benchmarks.torch_compiles $(MODELS)

bench-torch-encoder: $(INSTALLED) $(VENV)/torch-workloads
	$(BIN)/python -m benchmarks.torch_encoder

bench-torch-sequences: $(INSTALLED) $(VENV)/torch-workloads
	$(BIN)/python -m benchmarks.torch_sequences $(MODELS)

bench-attention: $(INSTALLED)
	$(BIN)/python -m benchmarks.attention

bench-cross-encoder: $(INSTALLED) $(VENV)/torch-workloads $(VENV)/peers
	$(BIN)/python -m benchmarks.cross_encoder
