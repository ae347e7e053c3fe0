.PHONY: bench-convolution

bench-convolution: $(INSTALLED) | $(ONEDNN_ROOT)
	$(BIN)/python -m benchmarks.convolution
