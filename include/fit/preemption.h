/* The measured layer's verdict on a node, as it would be once some of its pods have gone. */
#pragma once

#include "fit/filter.h"

/* Returns 1 if the pod would fit, and 0 if not. Only what the victims surely give back is counted.
 * Afterwards the cluster must be settled again. */
int pl_fit_check_without(struct pl_fit_cluster *cluster, const struct pl_fit_demand *demand,
                         struct pl_fit_node *node, const char *const *victim_uids,
                         size_t victim_count, int64_t now_ns);
