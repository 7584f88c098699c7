/* How soon to look again, and how closely. Pure. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"

/* Between the settler's rounds, while files are being written. */
#define PL_SETTLING_PERIOD_NS (50 * PL_MILLISECOND)

struct pl_walk_pace {
    int64_t room_bytes; /* to the nearest threshold; PL_UNLIMITED if there is none */
    int64_t room_inodes;
    int64_t cost_ns;   /* of this tenant's last walk */
    double weight_sum; /* pl_walk_weight() over all walked tenants */
    int64_t cpu_percent;
};

double pl_walk_weight(int64_t cost_ns);
int64_t pl_walk_rest_ns(const struct pl_walk_pace *pace);

/* `total_cost_ns` is that of scanning every scope once. */
int64_t pl_audit_rest_ns(int64_t period_ns, int64_t total_cost_ns);

/* For work that something asked for: a rescan, or a search of /proc. */
int64_t pl_repeat_rest_ns(int64_t cost_ns);
/* For work that nothing waits for. */
int64_t pl_background_rest_ns(int64_t cost_ns);

/* A group, as the settler finds it in one round. */
struct pl_approach {
    int64_t room_bytes; /* to its fence */
    int64_t grown_bytes;
    int64_t elapsed_ns; /* since the last round */
    int64_t fine_within_bytes;
};

bool pl_needs_fine_gear(const struct pl_approach *approach);
/* How much the group may grow before the settler should look again, without waiting for a round. */
int64_t pl_growth_until_alert(const struct pl_approach *approach);
