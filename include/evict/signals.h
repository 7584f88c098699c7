/* The signals that the agent itself sends to an evicted pod. */
#pragma once

#include "pods/tracked_pod.h"

/* SIGTERM to the first process of each container. */
void pl_signals_terminate(struct pl_tracked_pod *pod);
/* SIGKILL to every process of its containers. Returns how soon to do so again. */
int64_t pl_signals_kill(struct pl_tracked_pod *pod);
