/* All that is worked out once for a pod, before the nodes are tried. */
#pragma once

#include "fit/binding.h"
#include "fit/cluster.h"
#include "fit/placement.h"

enum pl_fit_layers {
    PL_FIT_BOTH_LAYERS,
    PL_FIT_UPSTREAM_ONLY,
    PL_FIT_MEASURED_ONLY, /* for an extender, whose scheduler has applied its own rules */
};

enum pl_fit_on_stale {
    PL_FIT_USE_ALLOCATABLE,
    PL_FIT_REFUSE,
};

/* A zeroed policy is the default one. */
struct pl_fit_policy {
    enum pl_fit_layers layers;
    int on_stale;           /* enum pl_fit_on_stale */
    int64_t stale_after_ns; /* 0 to go by each report's own expiry */
    bool no_sidecars;       /* the SidecarContainers gate is off */
    struct pl_table ignored_resources;
    struct pl_table ignored_groups;
};

extern const char *const pl_fit_on_stale_names[];

/* Two entries for a command's table of struct pl_flag. */
// clang-format off
#define PL_FIT_STALE_FLAGS(policy)                                                                 \
    { .name = "on-stale", .choice = &(policy)->on_stale, .choices = pl_fit_on_stale_names,         \
      .help = "What to do on a node with no fresh report (default: allocatable)" },                \
    { .name = "stale-after", .value_name = "DURATION", .duration_ns = &(policy)->stale_after_ns,   \
      .help = "The age at which a report is stale (default: when it says that it expires)" }
// clang-format on

/* One driver's share of a pod's volumes. */
struct pl_fit_driver_demand {
    const struct pl_fit_name *driver;
    const struct pl_fit_volume *volumes;
    size_t count;
};

struct pl_fit_demand {
    const struct pl_fit_pod *pod;
    const struct pl_fit_policy *policy;
    char *refusal;       /* why the scheduler would try no node at all, or NULL */
    char *refusal_cause; /* what lies behind the scheduler's words, or NULL */
    struct pl_fit_placement placement;
    struct pl_fit_scalar *scalars; /* those that are not ignored */
    size_t scalar_count;
    int64_t need_bytes[(PL_ROLE_NODEFS | PL_ROLE_IMAGEFS) + 1]; /* by a disk's roles */
    struct pl_fit_volume *volumes;                              /* sorted, each once */
    size_t volume_count;
    struct pl_fit_driver_demand *drivers;
    size_t driver_count;
    struct pl_fit_claims claims;
    const char *selected_node; /* of its unbound claims: NULL for any node, "" for none */
    bool volume_is_gone;
};

/* It borrows from all its arguments, and is good until the cluster changes. */
int pl_fit_demand_init(struct pl_fit_cluster *cluster, const struct pl_fit_pod *pod,
                       const char *uid, const struct pl_fit_policy *policy,
                       struct pl_fit_demand *ret);
void pl_fit_demand_done(struct pl_fit_demand *demand);
