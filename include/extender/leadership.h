/* Each replica is a scheduler and an extender in one pod, and the schedulers elect a leader.
 * Reservations live in memory, so only the leader's extender may bind, and only once its watch has
 * had time to show the last binds of the leader before. Times are monotonic. */
#pragma once

#include "base/clock.h"

#define PL_HANDOVER_NS (3 * PL_SECOND)

/* Zeroed, it is that of an extender with no rival. */
struct pl_leadership {
    const char *host_name; /* with which kube-scheduler begins its identity */
    bool is_leader;
    int64_t binds_from_ns;
};

/* For each write of the scheduler's Lease. `holder` is "" if it has none. */
void pl_leadership_observe(struct pl_leadership *leadership, const char *holder, int64_t now_ns);
bool pl_leadership_may_bind(const struct pl_leadership *leadership, int64_t now_ns);
