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
    int64_t latest_growth_per_second; /* in the last second alone */
    int64_t fastest_outside;          /* the fastest pace outside pods' own scopes */
};

/* What one pod holds on the filesystem. */
struct pl_candidate {
    const char *uid;
    int64_t used;
    int64_t growth_per_second; /* that can last: see pl_relief_lasting_growth() */
    int64_t request;           /* 0 for inodes */
    int64_t priority;
    bool evictable;                    /* not exempt, and without a blocker */
    int64_t passing_growth_per_second; /* the rest, which its own limits will end */
    int64_t latest_growth_per_second;
    int64_t outside; /* the part of `used` that stays when the pod has gone */
};

/* The part of a pace that can be kept up until the horizon, with `room` left before a fence. */
int64_t pl_relief_lasting_growth(const struct pl_pressure *pressure, int64_t per_second,
                                 int64_t room);

/* Whether it is filling, and will be within 1% of the threshold by the horizon. */
bool pl_pressure_is_building(const struct pl_pressure *pressure);

/* NULL if nobody should go. `chosen` is the UID of an earlier choice or NULL; that choice stands
 * for as long as the pod still qualifies, so that pods which swap ranks do not restart the wait. */
const struct pl_candidate *pl_relief_choose(const struct pl_pressure *pressure,
                                            const struct pl_candidate *pods, size_t count,
                                            const char *chosen);

/* Whether the pod must be stopped now to keep the filesystem from its threshold. That goes by the
 * last second, so a burst that is over hurries nothing. Nor does a pod within its request. */
bool pl_relief_is_urgent(const struct pl_pressure *pressure, const struct pl_candidate *pod);

/* What the kubelet could free by deleting images. Zeroed, it is nothing. */
struct pl_reclaimable {
    int64_t latest;
    int64_t before_fall;
    int64_t counted_until_ns;
};

/* Call it each second. */
void pl_reclaimable_follow(struct pl_reclaimable *state, int64_t amount, int64_t now_ns);
/* A runtime drops an image from its books before it removes the files. So this is the present
 * amount or, for some seconds after a fall, what it was before. */
int64_t pl_reclaimable_at_most(const struct pl_reclaimable *state, int64_t amount);

/* ---- Choose one pod, wait, evict it, wait for its space, and start over ---- */

enum pl_relief_phase {
    PL_RELIEF_WATCHING,
    PL_RELIEF_VALIDATING, /* the chosen pod must keep qualifying */
    PL_RELIEF_EVICTING,
    PL_RELIEF_PAUSING,    /* for the interval between evictions */
    PL_RELIEF_RECOVERING, /* until the space is back */
    PL_RELIEF_PHASE_COUNT,
};

/* Zeroed, it is watching. */
struct pl_relief_state {
    enum pl_relief_phase phase;
    int64_t deadline_ns;
    int64_t awaited; /* what is available once half of the pod's space is back */
};

struct pl_relief_options {
    bool enabled;
    int64_t validation_ns; /* from choosing a pod to deciding again, unless that is urgent */
    int64_t horizon_ns;
    int64_t interval_ns; /* the shortest time between two evictions */
};

/* What a look at the node shows. While a pod is chosen, it is about that pod. */
struct pl_relief_event {
    enum pl_relief_event_type {
        PL_RELIEF_NOBODY_QUALIFIES,
        PL_RELIEF_POD_QUALIFIES,
        PL_RELIEF_POD_REQUESTED, /* its eviction awaits an answer */
        PL_RELIEF_POD_EVICTED,
        PL_RELIEF_POD_GONE,
        PL_RELIEF_EVENT_COUNT,
    } type;
    bool urgent;
    int64_t available; /* on the filesystem */
    int64_t used;      /* by a pod that qualifies: what its eviction frees */
};

enum pl_relief_effect {
    PL_RELIEF_NOTHING,
    PL_RELIEF_CHOOSE,
    PL_RELIEF_SPARE,
    PL_RELIEF_EVICT,
    PL_RELIEF_RELEASE, /* forget the choice */
};

struct pl_relief_step {
    struct pl_relief_state state;
    enum pl_relief_effect effect;
};

struct pl_relief_step pl_relief_step(struct pl_relief_state state, struct pl_relief_event event,
                                     const struct pl_relief_options *options, int64_t now_ns);
