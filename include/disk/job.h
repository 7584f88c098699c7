/* Work that may wait for a disk, kept off the event loop. The loop polls for its end. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* Zeroed, it is idle. */
struct pl_job {
    pthread_t thread;
    bool is_running;
};

/* `context` is the job's alone until it has ended. */
int pl_job_start(struct pl_job *job, void *(*work)(void *context), void *context);
/* True once for each job, which is then idle. */
bool pl_job_has_ended(struct pl_job *job);
void pl_job_await(struct pl_job *job);
