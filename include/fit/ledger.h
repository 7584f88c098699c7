/* Reservations, by pod UID. They cover the time between a decision and the watch showing the pod
 * on its node. From then until the node's report includes it, the pod itself is counted, so a
 * restart loses nothing that a list does not bring back. Times are monotonic. */
#pragma once

#include "base/clock.h"
#include "fit/cluster.h"

/* Longer than the ten minutes that the scheduler may wait for volumes between filter and bind. */
#define PL_FIT_UNWATCHED_POD_TTL_NS (15 * PL_MINUTE)

/* The record of a pod that the scheduler has sent, which may be ahead of the watch. */
int pl_fit_ledger_admit(struct pl_fit_cluster *cluster, const pl_json *pod, int64_t now_ns,
                        struct pl_fit_resident **ret, struct pl_error *error);
/* Replaces any reservation that the pod had. -EEXIST if it is bound already. */
int pl_fit_ledger_reserve(struct pl_fit_cluster *cluster, struct pl_fit_resident *resident,
                          struct pl_fit_node *node, int64_t until_ns);
/* Does nothing to a pod without a reservation. */
void pl_fit_ledger_release(struct pl_fit_cluster *cluster, struct pl_fit_resident *resident);
void pl_fit_ledger_expire(struct pl_fit_cluster *cluster, int64_t now_ns);
size_t pl_fit_ledger_count(struct pl_fit_cluster *cluster);

static inline bool pl_fit_is_bound(const struct pl_fit_resident *resident)
{
    return resident->node && !resident->reserved_until_ns;
}
