#include "disk/job.h"

int pl_job_start(struct pl_job *job, void *(*work)(void *context), void *context)
{
    int r = pthread_create(&job->thread, NULL, work, context);
    job->is_running = r == 0;
    return -r;
}

bool pl_job_has_ended(struct pl_job *job)
{
    if (!job->is_running || pthread_tryjoin_np(job->thread, NULL) != 0)
        return false;
    job->is_running = false;
    return true;
}

void pl_job_await(struct pl_job *job)
{
    if (job->is_running)
        pthread_join(job->thread, NULL);
    job->is_running = false;
}
