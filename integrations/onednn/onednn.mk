# oneDNN with the adapter. docs/onednn.md says what these show.

# ONEDNN_SUITE names another of Debian's suites than trixie, and ONEDNN_SOURCE a tree to use in place
# of Debian's. ONEDNN_BUILD is `jit`, `arm` or `threadpool`. Each choice has a cache of its own.
export ONEDNN_SUITE
export ONEDNN_BUILD ?= $(if $(filter bench-onednn,$(MAKECMDGOALS)),jit)
ONEDNN_TREE := $(if $(ONEDNN_SOURCE),-$(shell realpath "$(ONEDNN_SOURCE)" | cksum | cut -d' ' -f1))
ONEDNN_NAME := pengdnn-onednn$(ONEDNN_TREE)$(ONEDNN_SUITE:%=-%)$(ONEDNN_BUILD:%=-%)
export ONEDNN_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/$(ONEDNN_NAME)
HOST_TARGET = $(BIN)/python -c 'from pengdnn.targets import host_target; print(host_target().name)'
ONEDNN_TARGET = $$($(HOST_TARGET))

ifeq ($(ONEDNN_BUILD),arm)
ONEDNN_TARGET = sve256
# Not exported, or the prerequisites would install a runtime for the wrong CPU.
ONEDNN_CXX = CXX=$(ARM_CXX)
test-onednn: export QEMU_CPU ?= neoverse-n1
test-onednn: export ONEDNN_CASES ?= 30
else ifneq ($(filter-out jit threadpool,$(ONEDNN_BUILD)),)
$(error ONEDNN_BUILD must be jit, arm, threadpool or empty)
endif

.PHONY: onednn-build test-onednn bench-onednn

onednn-build: $(INSTALLED) | $(if $(filter arm,$(ONEDNN_BUILD)),arm-tools)
	$(ONEDNN_CXX) $(BIN)/pengdnn build-lib -o "$(ONEDNN_CACHE)/pengdnn" --target $(ONEDNN_TARGET)
	integrations/onednn/testing/build.sh "$(ONEDNN_CACHE)" "$(ONEDNN_SOURCE)"

test-onednn: onednn-build | arm-tools
	$(ONEDNN_CXX) $(BIN)/pytest --capture=no integrations/onednn/testing \
	  $(if $(ONEDNN_BUILD),-k 'not test_builds')

bench-onednn: onednn-build | $(ONEDNN_ROOT)
	$(BIN)/python -m benchmarks.onednn_adapter
