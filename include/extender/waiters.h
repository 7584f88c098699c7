/* Pods that were refused on every node offered. The scheduler retries a pod when the pod or a Node
 * changes, and otherwise after five minutes: freed disk is no event to it. So we watch for room on
 * their behalf. A zeroed set is empty. */
#pragma once

#include "fit/filter.h"

struct pl_moment {
    int64_t monotonic_ns;
    int64_t realtime_ns;
};

struct pl_waiter;

struct pl_waiters {
    struct pl_table by_uid;
};

/* Finds or adds the pod, as refused just now. NULL if it has no UID or there is no room to. */
struct pl_waiter *pl_waiters_enrol(struct pl_waiters *waiters, const pl_json *pod,
                                   const struct pl_fit_cluster *cluster, struct pl_moment now);
/* Returns whether that node had not refused it before. */
bool pl_waiter_refused_by(struct pl_waiter *waiter, const struct pl_fit_node *node);
/* Wakes it at the next chance, room or no room. */
void pl_waiter_retry(struct pl_waiter *waiter);
void pl_waiters_remove(struct pl_waiters *waiters, const char *uid);
void pl_waiters_done(struct pl_waiters *waiters);

typedef void pl_wake(const struct pl_fit_key *pod, void *context);

struct pl_wake_round {
    struct pl_fit_cluster *cluster; /* settled */
    const struct pl_fit_policy *policy;
    struct pl_moment now;
    size_t budget; /* pods to wake at most; the rest keep their turn */
    pl_wake *wake;
    void *context;
};

/* Wakes those that now fit a node that refused them, longest waiting first. */
void pl_waiters_wake(struct pl_waiters *waiters, struct pl_wake_round round);
