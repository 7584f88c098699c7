/* One table gives a command its parsing, its --help, its completion and its "did you mean". */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Exactly one target is set. It keeps its value, the default, unless the flag is given. */
struct pl_flag {
    const char *name;
    char letter;
    const char *value_name;
    const char *help;

    bool *boolean; /* --name, --name=true, --name=false */
    const char **text;
    int64_t *bytes;
    int64_t *duration_ns;
    int64_t *count;
    int *choice;                /* an index into `choices` */
    const char *const *choices; /* ends with NULL */
    /* For a flag that may repeat. Returns NULL, or what is wrong with the value. */
    const char *(*each)(const char *value, void *context);
    void *context;
};

struct pl_usage_text {
    const char *synopsis; /* what follows "plimsoll " */
    const char *description;
    const char *examples;        /* lines, each ending in a newline */
    bool runs_a_command;         /* flags end at the first operand */
    const char *const *operands; /* the words that may be one, if they are few; ends with NULL */
};

#define PL_FLAGS_PARSED (-1)

/* As argv[1], asks for completions of the last word. It is known by its address, so that no
 * argument can pass for it. */
extern const char pl_flags_completing[];

/* Returns PL_FLAGS_PARSED with the operands in argv[1] to argv[*argc - 1], followed by NULL.
 * Otherwise it has printed the help, the completions or the mistake, and returns the status to exit
 * with. */
int pl_flags_parse(const struct pl_usage_text *usage, const struct pl_flag *flags, size_t count,
                   int *argc, char **argv);
