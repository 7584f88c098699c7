/* Whether a pod fits a node. The checks run in stages, and the first stage that refuses decides. */
#pragma once

#include "fit/demand.h"

enum pl_fit_cause {
    PL_FIT_FITS,
    /* The upstream layer. */
    PL_FIT_POD_REFUSED,
    PL_FIT_NODE_NAME,
    PL_FIT_NOT_NAMED,
    PL_FIT_CORDONED,
    PL_FIT_TAINTED,
    PL_FIT_NODE_AFFINITY,
    PL_FIT_TOO_MANY_PODS,
    PL_FIT_INSUFFICIENT,
    PL_FIT_VOLUME_COUNT,
    PL_FIT_PINNED_ELSEWHERE,
    PL_FIT_VOLUME_AFFINITY,
    PL_FIT_NO_VOLUME,
    PL_FIT_VOLUME_SIZE,
    PL_FIT_VOLUME_GONE,
    /* The measured layer. */
    PL_FIT_NO_REPORT,
    PL_FIT_DISK_UNKNOWN,
    PL_FIT_DISK,
    PL_FIT_IMAGE_DISK,
    PL_FIT_INODES,
    PL_FIT_DRIVER_ABSENT,
    PL_FIT_SLOTS,
    PL_FIT_CAPACITY,
    PL_FIT_CAUSE_COUNT,
};
#define PL_FIT_FIRST_MEASURED_CAUSE PL_FIT_NO_REPORT

enum pl_fit_freshness {
    PL_FIT_FRESH,
    PL_FIT_STALE,
    PL_FIT_MISSING,
    PL_FIT_FRESHNESS_COUNT,
};

/* What a refusal remembers, where it does not rest on the present alone. */
struct pl_fit_memory {
    enum {
        PL_FIT_NO_MEMORY,
        PL_FIT_LAST_LIMIT,
        PL_FIT_FAILED_ATTACH
    } kind;
    int32_t age_seconds; /* -1 if it is not known */
};

struct pl_fit_verdict {
    enum pl_fit_cause cause; /* the first that was found */
    bool unresolvable;       /* evicting other pods would not help */
    struct pl_fit_memory memory;
};

struct pl_fit_finding {
    enum pl_fit_cause cause;
    bool unresolvable;
    const char *subject; /* the resource, driver, disk or node concerned, or the whole refusal */
    pl_amount needed;
    pl_amount left;
    pl_amount total;
    struct pl_fit_memory memory;
};

/* Enough for every resource of a pod. Further findings are dropped. */
#define PL_FIT_MAX_FINDINGS (PL_FIT_MAX_SCALARS + 4)

struct pl_fit_findings {
    size_t count;
    struct pl_fit_finding items[PL_FIT_MAX_FINDINGS];
};

/* `findings`, if not NULL, gets all that the deciding stage found. */
struct pl_fit_verdict pl_fit_check(const struct pl_fit_demand *demand,
                                   const struct pl_fit_node *node, int64_t now_ns,
                                   struct pl_fit_findings *findings);

enum pl_fit_freshness pl_fit_freshness(const struct pl_fit_node *node,
                                       const struct pl_fit_policy *policy, int64_t now_ns);

/* The figures that the measured layer goes by. */
static inline const struct pl_fit_disks *pl_fit_disks(const struct pl_fit_node *node,
                                                      enum pl_fit_freshness freshness)
{
    return freshness == PL_FIT_FRESH ? &node->totals.measured : &node->totals.allocatable;
}

static inline const char *pl_fit_disk_name(const struct pl_fit_disk *disk)
{
    return pl_role_name(disk->roles & PL_ROLE_NODEFS ? PL_ROLE_NODEFS : PL_ROLE_IMAGEFS);
}
