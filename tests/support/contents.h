/* Writing and matching text. */
#pragma once

#include <stdio.h>
#include <string.h>

#include "support/test.h"

#define assert_holds(text, part)                                                                   \
    do {                                                                                           \
        const char *text_ = (text), *part_ = (part);                                               \
        if (!text_ || !strstr(text_, part_))                                                       \
            fail_msg("\"%s\" is not in: %s", part_, text_ ?: "(null)");                            \
    } while (0)

#define put_file(path, ...)                                                                        \
    do {                                                                                           \
        FILE *file_ = fopen((path), "we");                                                         \
        assert_non_null(file_);                                                                    \
        fprintf(file_, __VA_ARGS__);                                                               \
        assert_ok(fclose(file_));                                                                  \
    } while (0)
