.PHONY: bench-operators accuracy

# FAMILIES="softmax concat" runs some of the table.
bench-operators: $(INSTALLED) | $(ONEDNN_ROOT)
	$(BIN)/python -m benchmarks.operators $(FAMILIES)

accuracy: $(INSTALLED)
	$(BIN)/python -m benchmarks.accuracy
