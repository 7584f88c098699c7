/* A command and all that it starts, held so that it can be stopped whole. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

#include "cli/watchdog.h"

struct pl_process_tree {
    struct pl_watchdog watchdog;
    char *cgroup; /* made for it beneath our own; NULL where we may not make one */
    pid_t first;
    bool first_ended;
    int status;       /* the first process's, as a shell would give it */
    int fatal_signal; /* what ended the first process, or 0 */

    pid_t *bystanders; /* children that we were born with, such as a shell's >(tee log) */
    size_t bystander_count;
};

int pl_process_tree_prepare(struct pl_process_tree *tree);
/* The command runs with `signal_mask`. If it cannot be run, its status is 126 or 127. */
int pl_process_tree_start(struct pl_process_tree *tree, char **command,
                          const sigset_t *signal_mask);
/* Collects the children that have ended, without waiting. */
void pl_process_tree_reap(struct pl_process_tree *tree);
void pl_process_tree_signal_first(const struct pl_process_tree *tree, int signal_number);
/* Kills whatever is left, waits for it, and removes the cgroup. */
void pl_process_tree_done(struct pl_process_tree *tree);
