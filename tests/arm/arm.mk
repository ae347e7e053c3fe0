# AArch64 under QEMU, and the llvm-mca checks. docs/kunpeng.md says what they show.

ARM := build/arm
ARM_CXX := aarch64-linux-gnu-g++
ARM_CXXFLAGS := -std=c++17 -O2 -Wall -Wextra -pthread -Isrc/pengdnn/native
ARM_HEADERS := $(filter %.h,$(NATIVE)) $(wildcard tests/native/*.h)
ARM_RUNTIME := $(wildcard src/pengdnn/native/runtime/*.cc) src/pengdnn/native/hosts/pool.cc
ARM_PROGRAMS := $(ARM)/run_program $(ARM)/runtime_tests
ARM_TESTS := $(wildcard tests/arm/test_*.py)
ARM_SLOW_TESTS := $(patsubst %,tests/arm/test_%.py,bundles c_library package tensorflow)
arm_objects = $(patsubst %.cc,$(ARM)/objects/%.o,$(ARM_RUNTIME) $(1))

.PHONY: test-arm test-arm-quick arm-tools

test-arm: $(INSTALLED) $(ARM_PROGRAMS) $(ARM)/package/installed | arm-tools
	$(BIN)/pytest $(PARALLEL) $(ARM_TESTS)

# Every case on plain NEON and on SVE with all extensions, and the whole programs on every target.
ARM_QUICK_CASES := not oracle or neon or kunpeng950 or deepfm or attention

test-arm-quick: $(INSTALLED) $(ARM_PROGRAMS) | arm-tools
	$(BIN)/pytest $(PARALLEL) $(filter-out $(ARM_SLOW_TESTS),$(ARM_TESTS)) -k '$(ARM_QUICK_CASES)'

arm-tools:
	tests/arm/install_tools.sh

$(ARM)/objects/%.o: %.cc $(ARM_HEADERS) | arm-tools
	@mkdir -p $(@D)
	$(ARM_CXX) $(ARM_CXXFLAGS) -c $< -o $@

# Static, so that the quick run needs no sysroot.
$(ARM)/run_program: $(call arm_objects,tests/arm/run_program.cc)
$(ARM)/runtime_tests: $(call arm_objects,$(wildcard tests/native/*.cc))
$(ARM_PROGRAMS):
	$(ARM_CXX) -static -pthread $^ -o $@

$(ARM)/sysroot/installed: tests/arm/make_sysroot.sh
	$< $(@D)
	touch $@

$(ARM)/wheels/installed: tests/arm/install_wheels.py pyproject.toml $(ARM)/sysroot/installed \
		| $(INSTALLED)
	rm -rf $(@D)
	$(BIN)/python $< $(ARM)/sysroot $(@D)
	touch $@

$(ARM)/package/installed: tests/arm/install_package.sh $(ARM)/wheels/installed CMakeLists.txt \
		$(NATIVE) $(shell find src -name '*.py') | arm-tools
	rm -rf $(@D)
	CXX=$(ARM_CXX) PIP=$(BIN)/pip $< $(ARM)/sysroot $(@D)
	touch $@
