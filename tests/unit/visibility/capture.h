/* A terminal that writes to memory. */
#pragma once

#include "inspect/terminal.h"
#include "support/contents.h"

/* Runs the statement with `terminal` in scope, and gives what it printed. The caller frees that. */
#define printed_by(in_color, statement)                                                            \
    ({                                                                                             \
        char *printed_ = NULL;                                                                     \
        size_t size_;                                                                              \
        struct pl_terminal page_ = { .out = open_memstream(&printed_, &size_),                     \
                                     .color = (in_color) };                                        \
        struct pl_terminal *terminal = &page_;                                                     \
        statement;                                                                                 \
        assert_ok(fclose(page_.out));                                                              \
        assert_ok(page_.error);                                                                    \
        printed_;                                                                                  \
    })
