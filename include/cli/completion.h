/* Answers a shell, or kubectl, in the form that kubectl asks of a plugin: a line for each
 * candidate, with its description after a tab, and then a line that says what else the shell may
 * offer. */
#pragma once

#include "cli/flags.h"

enum pl_fallback {
    PL_FALLBACK_FILES = 0,
    PL_FALLBACK_NOTHING = 4,
    PL_FALLBACK_DIRECTORIES = 16,
};

/* Where on a command's line the user is typing. The flags before it have been stored. */
struct pl_cursor {
    const char *typed;
    const struct pl_flag *value_of; /* or NULL, at a flag's name or an operand */
    bool in_flags;
    size_t operands_before;
};

/* Prints the candidate if it begins with what was typed. `description` may be NULL. */
void pl_completion_offer(const char *typed, const char *candidate, const char *description);
/* Returns the status to exit with. */
int pl_completion_end(enum pl_fallback fallback);

enum pl_fallback pl_complete(const struct pl_usage_text *usage, const struct pl_flag *flags,
                             size_t count, const struct pl_cursor *cursor);
