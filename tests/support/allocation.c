#include "support/allocation.h"

#include <cjson/cJSON.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>

#include "support/test.h"

/* Allocations left before the one that fails; negative when none is to fail. */
static _Thread_local long countdown = -1;

static bool next_fails(void)
{
    if (countdown < 0 || countdown-- > 0)
        return false;
    errno = ENOMEM;
    return true;
}

/* The linker's --wrap sends the product's calls here. */
#define WRAP(name, parameters, arguments)                                                          \
    void *__real_##name parameters;                                                                \
    void *__wrap_##name parameters                                                                 \
    {                                                                                              \
        return next_fails() ? NULL : __real_##name arguments;                                      \
    }

WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(realloc, (void *old, size_t size), (old, size))
WRAP(reallocarray, (void *old, size_t count, size_t size), (old, count, size))
WRAP(strdup, (const char *text), (text))
WRAP(strndup, (const char *text, size_t size), (text, size))

void fail_each_allocation(int (*attempt)(void *context), void *context)
{
    cJSON_InitHooks(&(cJSON_Hooks){ .malloc_fn = __wrap_malloc, .free_fn = free });
    for (long skipped = 0;; skipped++) {
        countdown = skipped;
        int r = attempt(context);
        bool met_failure = countdown < 0;
        countdown = -1;
        if (!met_failure) {
            assert_ok(r);
            assert_true(skipped > 0);
            break;
        }
        if (r != 0 && r != -ENOMEM)
            fail_msg("with allocation %ld failing, got %d in place of -ENOMEM", skipped + 1, r);
    }
    cJSON_InitHooks(NULL);
}
