/* A process that stops a command's whole tree if we are killed, since the limit dies with us. */
#pragma once

#include <sys/types.h>

struct pl_watchdog {
    pid_t pid; /* 0 if there is none */
    int lifeline_fd;
};

/* Call it before any thread starts. Without a cgroup, the tree is known by a variable that this
 * adds to our environment. */
int pl_watchdog_start(const char *cgroup, struct pl_watchdog *ret);
void pl_watchdog_dismiss(struct pl_watchdog *watchdog);
