/* Makes XFS give back its speculative preallocation, which the kubelet counts against a pod.
 *
 * The one safe way is an ioctl that needs CAP_SYS_ADMIN, which the agent drops. So a process that
 * is forked beforehand keeps it, and does nothing else. */
#pragma once

#include <sys/types.h>

struct pl_trimmer {
    pid_t pid; /* 0 if there is none */
    int fd;
};

/* Call it before any thread starts. */
int pl_trimmer_start(struct pl_trimmer *trimmer);
void pl_trimmer_stop(struct pl_trimmer *trimmer);

/* Asks for a trim of the whole filesystem that holds this directory. It never waits. */
int pl_trimmer_ask(const struct pl_trimmer *trimmer, const char *directory);
