# oneDNN with the adapter. docs/onednn.md says what these show.

# ONEDNN_SOURCE names a tree to use in place of Debian's. Each tree has a build of its own.
ONEDNN_TREE := $(if $(ONEDNN_SOURCE),-$(shell realpath "$(ONEDNN_SOURCE)" | cksum | cut -d' ' -f1))
export ONEDNN_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/pengdnn-onednn$(ONEDNN_TREE)
HOST_TARGET = $(BIN)/python -c 'from pengdnn.targets import host_target; print(host_target().name)'

.PHONY: onednn-build test-onednn bench-onednn

onednn-build: $(INSTALLED)
	$(BIN)/pengdnn build-lib -o "$(ONEDNN_CACHE)/pengdnn" --target $$($(HOST_TARGET))
	integrations/onednn/testing/build.sh "$(ONEDNN_CACHE)" "$(ONEDNN_SOURCE)"

test-onednn: onednn-build
	$(BIN)/pytest --capture=no integrations/onednn/testing

bench-onednn: onednn-build | $(ONEDNN_ROOT)
	$(BIN)/python -m benchmarks.onednn_adapter
