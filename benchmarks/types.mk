.PHONY: bench-types

bench-types: $(INSTALLED) | $(ONEDNN_ROOT)
	$(BIN)/python -m benchmarks.narrow_types
