/* Lines for people. File and process names are a tenant's bytes, so all text is made
 * printable here, on its way out. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

#include "base/json.h"

enum pl_tone {
    PL_TONE_PLAIN,
    PL_TONE_HEADING,
    PL_TONE_GOOD,
    PL_TONE_WARNING,
    PL_TONE_BAD,
};

/* The escape sequence that begins it, or NULL. */
const char *pl_tone_color(enum pl_tone tone);

/* A failed allocation is remembered in `error`. */
struct pl_terminal {
    FILE *out;
    bool color;
    int error;
};

/* In colour if it is a terminal, unless NO_COLOR is set or TERM is dumb. */
struct pl_terminal pl_terminal_stdout(void);
bool pl_terminal_can_redraw(int fd);
/* Flushes it and returns the status to exit with: `status`, or 1 if anything was lost. */
int pl_terminal_finish(struct pl_terminal *terminal, int status);

__attribute__((format(printf, 3, 4))) void pl_say(struct pl_terminal *terminal, enum pl_tone tone,
                                                  const char *format, ...);
/* The same in plain, and then a newline. */
#define pl_say_line(terminal, ...)                                                                 \
    (pl_say((terminal), PL_TONE_PLAIN, __VA_ARGS__), (void)fputc('\n', (terminal)->out))
/* A blank line, and then a heading. */
void pl_say_section(struct pl_terminal *terminal, const char *title);
void pl_say_json(struct pl_terminal *terminal, const pl_json *value);

/* Replaces the line of progress on stderr, if that is a terminal. */
__attribute__((format(printf, 1, 2))) void pl_progress(const char *format, ...);

/* A new string, or NULL when memory runs out. */
__attribute__((format(printf, 1, 0))) char *pl_printable_format(const char *format,
                                                                va_list arguments);
