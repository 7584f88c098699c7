/* What the stored history of a workload says about its pods' emptyDirs. */
#pragma once

#include "fit/ceiling.h"

/* All that is kept of a WorkloadStorageHistory. */
struct pl_fit_history {
    struct pl_fit_evidence evidence;
    char **workloads; /* that it speaks for, each as "namespace/Kind/name" */
    size_t workload_count;
};

int pl_fit_history_put(struct pl_fit_cluster *cluster, const struct pl_fit_key *key,
                       const pl_json *object, struct pl_error *error);
void pl_fit_history_remove(struct pl_fit_cluster *cluster, const struct pl_fit_key *key);
void pl_fit_history_free(void *history);
