/* How long to wait before the next walk. Pure. */
#pragma once

#include <stdint.h>

struct pl_walk_pace {
    int64_t room_bytes; /* to the nearest mark; PL_UNLIMITED if there is none */
    int64_t room_inodes;
    int64_t cost_ns;   /* of this scope's last walk */
    double weight_sum; /* pl_walk_weight() over all walked scopes */
    int64_t cpu_percent;
};

double pl_walk_weight(int64_t cost_ns);
int64_t pl_walk_rest_ns(const struct pl_walk_pace *pace);

/* `total_cost_ns` is that of scanning every scope once. */
int64_t pl_audit_rest_ns(int64_t period_ns, int64_t total_cost_ns);

/* For work that something asked for: a rescan, or a search of /proc. */
int64_t pl_repeat_rest_ns(int64_t cost_ns);
