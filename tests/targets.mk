# Each of these installs what is missing, builds what it needs on every core, and runs.
.PHONY: test check matrix fuzz bench soak lint demo fuzzers benchmarks

BUILD = $(MAKE) --silent --no-print-directory --jobs $(shell nproc)
FUZZ_SECONDS ?= 600
SUITES ?= unit cli guest kernel package fuzz cluster

# What each suite needs: the purposes of deploy/packages.txt, and then the programs.
purposes_of = build check $(if $(filter-out unit cli,$(1)),lab test)

.SECONDEXPANSION:
fuzzers: $$(FUZZERS)
benchmarks: all image test-images $$(BENCHMARKS)
built-for-unit: $$(UNIT_TESTS)
built-for-cli: all
built-for-package: image $$(ACCESSORIES)
built-for-kernel: all $$(KERNEL_TESTS)
built-for-fuzz: fuzzers
built-for-guest: all $$(GUEST_TESTS)
built-for-cluster: benchmarks

test:
	@deploy/install-packages.sh $(call purposes_of,$(SUITES))
	@echo "Building the tests"
	@$(BUILD) $(SUITES:%=built-for-%)
	@tests/run $(SUITES)

check:
	@$(MAKE) --no-print-directory test SUITES="unit cli"

matrix:
	@deploy/install-packages.sh build check lab test matrix
	@$(BUILD) image test-images
	@tests/matrix $(ONLY)

fuzz:
	@deploy/install-packages.sh build check lab test
	@$(BUILD) fuzzers
	@set -e; for fuzzer in $(filter %$(ONLY)_fuzz,$(FUZZERS)); do \
		tests/fuzz/run $$fuzzer -max_total_time=$(FUZZ_SECONDS); done

# A benchmark in C that has a script of the same name is run by that script.
BENCH_SCRIPTS = $(wildcard tests/bench/*_bench.sh)
BENCH_COMMANDS = $(BENCH_SCRIPTS) $(filter-out $(addprefix %/,$(basename $(notdir $(BENCH_SCRIPTS)))),$(BENCHMARKS))
run_each = status=0; for each in $(1); do echo "== $$each"; $$each || status=1; done; exit $$status

bench:
	@deploy/install-packages.sh build check lab test bench
	@$(BUILD) benchmarks
	@$(call run_each,$(filter %$(ONLY)_bench %$(ONLY)_bench.sh,$(BENCH_COMMANDS)))

soak:
	@deploy/install-packages.sh build check lab test bench
	@$(BUILD) built-for-guest built-for-cluster
	@$(call run_each,$(wildcard tests/soak/$(or $(ONLY),*)_soak.sh))

# Scripts pass these to clang-tidy.
lint: export TIDY_FLAGS = $(TEST_CPPFLAGS)
lint: export TIDY_BPF_FLAGS = $(BPF_CFLAGS)
lint:
	@deploy/install-packages.sh build check lab test lint
	@$(BUILD) $(SKELETONS) build/toolchain-found
	@tests/lint $(FILES)

demo:
	@deploy/install-packages.sh build lab
	@echo "Building Plimsoll"
	@$(BUILD) all image test-images
	@tests/lab/demo
