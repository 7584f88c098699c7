SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
TEST_CPPFLAGS := $(PL_CPPFLAGS) -Itests
TEST_WARNINGS := -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers -Werror

sanitized = $(patsubst %.c,build/sanitized/%.o,$(1))
SANITIZED_LIBRARY := build/sanitized/libplimsoll.a
TEST_SUPPORT := $(call sanitized,$(wildcard tests/support/*.c))
# tests/support/allocation.c stands between the product and these.
WRAPPED := malloc calloc realloc reallocarray strdup strndup

UNIT_TESTS := $(patsubst %.c,build/%,$(wildcard tests/unit/*/*_test.c))
KERNEL_TESTS := $(patsubst %.c,build/%,$(wildcard tests/kernel/*_test.c))
TOOLS := $(patsubst tests/%.c,build/%,$(wildcard tests/tools/*.c))

build/sanitized/%.o: %.c | $(SKELETONS)
	@mkdir -p $(@D)
	$(CLANG) $(TEST_CPPFLAGS) $(TEST_WARNINGS) $(SANITIZE) -MD -MP -c -o $@ $<

$(SANITIZED_LIBRARY): $(call sanitized,$(filter-out userspace/cli/main.c,$(SOURCES)))
	@rm -f $@
	@$(AR) qcs $@ $^

fixtures_beside = $(filter-out %_test.c,$(wildcard $(dir $(1))*.c))

.SECONDEXPANSION:
build/tests/%_test: build/sanitized/tests/%_test.o \
		$$(call sanitized,$$(call fixtures_beside,tests/$$*)) $(TEST_SUPPORT) $(SANITIZED_LIBRARY)
	@mkdir -p $(@D)
	$(CLANG) $(SANITIZE) $(WRAPPED:%=-Wl,--wrap=%) -o $@ $^ -lcmocka -luring $(PL_LDLIBS)

build/tools/%: tests/tools/%.c
	@mkdir -p $(@D)
	$(CC) $(TEST_CPPFLAGS) $(TEST_WARNINGS) -O2 -static -o $@ $<
