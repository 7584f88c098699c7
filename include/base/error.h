/* Functions return -errno. Those whose failure a person must understand also fill in a pl_error. */
#pragma once

struct pl_error {
    char text[512];
};

/* Sets the text, if `error` is not NULL, and returns `code`. The arguments may include the old
 * text, to wrap it. %m stands for strerror(-code). */
#define pl_fail(error, code, ...)                                                                  \
    ({                                                                                             \
        int code_ = (code);                                                                        \
        pl_error_set((error), code_, __VA_ARGS__);                                                 \
        code_;                                                                                     \
    })

__attribute__((format(printf, 3, 4))) void pl_error_set(struct pl_error *error, int code,
                                                        const char *format, ...);
