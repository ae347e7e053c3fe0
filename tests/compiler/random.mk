# Many more seeds of the random-graph tests than `make test` runs. It takes about an hour and a half of CPU time.

NEUTRAL_SEEDS ?= 0:20000
SENSITIVE_SEEDS ?= 0:1000
GRAPH_SEEDS ?= 0:100
export_seeds = $(foreach name,NEUTRAL_SEEDS SENSITIVE_SEEDS GRAPH_SEEDS,$(name)=$($(name)))

.PHONY: test-random

test-random: $(INSTALLED)
	$(export_seeds) $(BIN)/pytest $(PARALLEL) $(shell find tests -name test_sensitive_graphs.py) \
		tests/bridges/tensorflow/test_random_graphs.py tests/bridges/torch/test_random_programs.py
