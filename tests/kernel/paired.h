/* The CPU time that the probes add to some work: the same work with and without them, in rounds
 * that are short beside the machine's moods. */
#pragma once

#include "kernel/site.h"

/* Counts the scope, with a fence far above what is written. Beside it are 50 tenants that write
 * slowly under limits of 100 MiB, and one that idles at 95% of its limit. */
void start_paired_runs(struct site *site);

struct paired_work {
    const char *name;
    /* Works in the current directory, and returns the CPU nanoseconds of each operation. */
    double (*run)(const void *context);
    const void *context;
    int rounds;
    bool in_detail; /* also with empty programs on the same tracepoints, and in the fine gear */
};

/* Prints a line for metered files, and one for files that nobody meters. WORK in the
 * environment picks work by a part of its name, and ROUNDS overrides the rounds. */
void compare_paired_runs(struct site *site, const struct paired_work *work);
