/* What the agent, the extender and the controller share as processes. */
#pragma once

#include <event2/event.h>

#include "base/cleanup.h"

PL_DEFINE_CLEANUP(struct event_base *, event_base_free)

struct pl_log_choice {
    int format; /* enum pl_log_format */
    int level;  /* enum pl_log_level */
};

extern const char *const pl_log_format_names[];
extern const char *const pl_log_level_names[];

/* Two entries for a command's table of struct pl_flag. */
// clang-format off
#define PL_LOG_FLAGS(choice_)                                                                      \
    { .name = "log-format", .choice = &(choice_)->format, .choices = pl_log_format_names,          \
      .help = "How to write the log" },                                                            \
    { .name = "log-level", .choice = &(choice_)->level, .choices = pl_log_level_names,             \
      .help = "The least that is logged (default: info)" }
// clang-format on

/* Runs the loop until SIGTERM or SIGINT, and logs a failure. Then it calls `wind_down`, if given,
 * which a further signal does not cut short. */
int pl_run_until_signalled(struct event_base *base, void (*wind_down)(void *context),
                           void *context);
