SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
# For the plain tests, which are cross-compiled for an arm64 guest.
TEST_CC ?= $(CLANG)
TEST_CPPFLAGS := $(PL_CPPFLAGS) -Itests
TEST_WARNINGS := -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers -Werror

# Tests are compiled three ways: sanitized, instrumented for fuzzing, and plain for benchmarks and
# for guests, where emulation makes sanitizers too slow.
sanitized = $(patsubst %.c,build/sanitized/%.o,$(1))
instrumented = $(patsubst %.c,build/instrumented/%.o,$(1))
plain = $(patsubst %.c,build/plain/%.o,$(1))

LIBRARY_SOURCES := $(filter-out userspace/cli/main.c,$(SOURCES))
SUPPORT_SOURCES := $(wildcard tests/support/*.c)
# tests/support/allocation.c stands between the product and these.
WRAPPED := malloc calloc realloc reallocarray strdup strndup
TEST_LDLIBS = $(WRAPPED:%=-Wl,--wrap=%) -lcmocka -luring $(PL_LDLIBS)

UNIT_TESTS := $(patsubst %.c,build/%,$(wildcard tests/unit/*/*_test.c))
KERNEL_TESTS := $(patsubst %.c,build/%,$(wildcard tests/kernel/*_test.c))
GUEST_TESTS := $(KERNEL_TESTS:build/%=build/plain/%)
FUZZERS := $(patsubst %.c,build/%,$(wildcard tests/fuzz/*_fuzz.c))
BENCHMARKS := $(patsubst %.c,build/%,$(wildcard tests/bench/*_bench.c tests/kernel/*_bench.c))
TOOLS := $(patsubst tests/%.c,build/%,$(wildcard tests/tools/*.c))

build/sanitized/%.o: %.c | $(SKELETONS)
	@mkdir -p $(@D)
	$(CLANG) $(TEST_CPPFLAGS) $(TEST_WARNINGS) $(SANITIZE) -MD -MP -c -o $@ $<

build/instrumented/%.o: %.c | $(SKELETONS)
	@mkdir -p $(@D)
	$(CLANG) $(TEST_CPPFLAGS) $(TEST_WARNINGS) $(SANITIZE) -fsanitize=fuzzer-no-link -MD -MP -c -o $@ $<

build/plain/%.o: %.c | $(SKELETONS)
	@mkdir -p $(@D)
	$(TEST_CC) $(TEST_CPPFLAGS) $(TEST_WARNINGS) -O2 -g -MD -MP -c -o $@ $<

build/sanitized/libplimsoll.a: $(call sanitized,$(LIBRARY_SOURCES))
build/instrumented/libplimsoll.a: $(call instrumented,$(LIBRARY_SOURCES))
build/obj/libplimsoll.a: $(LIBRARY_SOURCES:%.c=build/obj/%.o)
build/%/libplimsoll.a:
	@rm -f $@
	@$(AR) qcs $@ $^

# A program's own source, the fixtures in its folder and the shared support.
sources_of = $(1).c $(filter-out %_test.c %_fuzz.c %_bench.c,$(wildcard $(dir $(1))*.c)) \
	$(SUPPORT_SOURCES)

.SECONDEXPANSION:
build/tests/%_test: $$(call sanitized,$$(call sources_of,tests/$$*_test)) build/sanitized/libplimsoll.a
	@mkdir -p $(@D)
	$(CLANG) $(SANITIZE) -o $@ $^ $(TEST_LDLIBS)

build/plain/tests/%_test: $$(call plain,$$(call sources_of,tests/$$*_test)) build/obj/libplimsoll.a
	$(TEST_CC) -o $@ $^ $(TEST_LDLIBS)

build/tests/%_fuzz: $$(call instrumented,$$(call sources_of,tests/$$*_fuzz)) \
		build/instrumented/libplimsoll.a
	@mkdir -p $(@D)
	$(CLANG) $(SANITIZE) -fsanitize=fuzzer -o $@ $^ $(TEST_LDLIBS)

build/tests/%_bench: $$(call plain,$$(call sources_of,tests/$$*_bench)) build/obj/libplimsoll.a
	@mkdir -p $(@D)
	$(CLANG) -o $@ $^ $(TEST_LDLIBS)

build/tools/%: tests/tools/%.c
	@mkdir -p $(@D)
	$(CC) $(TEST_CPPFLAGS) $(TEST_WARNINGS) -O2 -static -o $@ $<

-include $(shell find build/instrumented build/plain -name '*.d' 2>/dev/null)
