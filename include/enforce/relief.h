/* Chooses the pod to evict before a filesystem reaches the kubelet's threshold. Everything is in
 * one unit: bytes, or inodes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct pl_pressure {
    int64_t capacity;
    int64_t available;
    int64_t threshold;
    int64_t growth_per_second; /* of what is used */
    int64_t horizon_ns;
};

/* What one pod holds on the filesystem. */
struct pl_suspect {
    const char *uid;
    int64_t used;
    int64_t growth_per_second; /* that can last: see pl_relief_lasting_growth() */
    int64_t request;           /* 0 for inodes */
    int64_t priority;
    bool evictable;                    /* not exempt, and without a blocker */
    int64_t passing_growth_per_second; /* the rest, which its own limits will end */
};

/* The part of a pace that can be kept up until the horizon, with `room` left before a fence. */
int64_t pl_relief_lasting_growth(const struct pl_pressure *pressure, int64_t per_second,
                                 int64_t room);

/* Whether it is filling, and will be within 1% of the threshold by the horizon. */
bool pl_pressure_is_building(const struct pl_pressure *pressure);

/* NULL if nobody should go. `chosen` is the UID of an earlier choice or NULL; that choice stands
 * for as long as the pod still qualifies, so that pods which swap ranks do not restart the wait. */
const struct pl_suspect *pl_relief_choose(const struct pl_pressure *pressure,
                                          const struct pl_suspect *pods, size_t count,
                                          const char *chosen);
