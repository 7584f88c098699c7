# These benchmarks share the kernel tests' fixtures, so they live beside them.
BENCHMARKS += $(patsubst %.c,build/%,$(wildcard tests/kernel/*_bench.c))
