# What a model must survive behind live traffic. docs/serving.md says what each test shows.

.PHONY: test-serving test-triton

# Without dependencies, which would downgrade NumPy.
$(VENV)/triton: | $(INSTALLED)
	$(BIN)/pip install --quiet --no-deps nvidia-pytriton==0.7.0 tritonclient==2.51.0
	$(BIN)/pip install --quiet python-rapidjson
	touch $@

build/gcc8:
	micromamba create --yes --quiet --prefix $(abspath $@) --channel conda-forge \
		gxx_impl_linux-$(patsubst x86_%,%,$(shell uname -m))=8

test-triton: $(INSTALLED) $(VENV)/triton
	$(BIN)/pytest -rP tests/serving/test_triton.py

# Without dependencies: only its messages are wanted, and it would bring a second TensorFlow.
test-serving: $(INSTALLED) $(VENV)/triton | build/gcc8
	$(BIN)/pip install --quiet "ray[serve]"
	$(BIN)/pip install --quiet --no-deps tensorflow-serving-api==2.20.0
	$(BIN)/pytest $(wildcard tests/serving/test_*.py)
