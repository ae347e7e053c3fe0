.PHONY: bench-bundle-costs bench-bundle-workloads bench-triton

bench-bundle-costs: $(INSTALLED)
	$(BIN)/python -m benchmarks.bundle_costs

bench-bundle-workloads: $(INSTALLED) build/models/exported $(VENV)/torch-workloads
	$(PYTHON) -m venv --clear build/bare
	build/bare/bin/pip install --quiet numpy ml-dtypes
	build/bare/bin/pip install --quiet --no-deps .
	$(BIN)/python -m benchmarks.bundle_workloads build/models build/bare/bin/python

# The Python backend in Triton's wheel was built for NumPy 1.
build/triton-peer:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet "numpy<2" onnxruntime

bench-triton: $(INSTALLED) build/models/exported $(VENV)/peers $(VENV)/triton | build/triton-peer
	$(BIN)/python -m benchmarks.triton build/models build/triton-peer $(MODELS)
