# What a model must survive behind live traffic. docs/serving.md says what each test shows.

.PHONY: test-serving

# Without dependencies: only its messages are wanted, and it would bring a second TensorFlow.
test-serving: $(INSTALLED)
	$(BIN)/pip install --quiet "ray[serve]"
	$(BIN)/pip install --quiet --no-deps tensorflow-serving-api==2.20.0
	$(BIN)/pytest $(wildcard tests/serving/test_*.py)
