/* What CSI drivers can still provision, less what is on its way. The scheduler compares each claim
 * with a CSIStorageCapacity on its own, and reserves nothing. Times are monotonic. */
#pragma once

#include "fit/binding.h"
#include "fit/cluster.h"

struct pl_fit_capacity {
    char *class_name;
    pl_json *topology;
    struct pl_label_filter topology_filter;
    int64_t bytes;            /* PL_UNLIMITED if it gives only the size of the largest volume */
    int64_t max_volume_bytes; /* -1 if it gives no figure at all */
    int64_t reserved_bytes;
    int64_t trial_bytes; /* what the pod that is being tried would add */
};

/* A volume that is being made for a claim. It is charged until a capacity has fallen by its size.
 */
struct pl_fit_provision {
    const char *key; /* the claim's */
    char *class_name;
    char *node_name; /* NULL until the scheduler has pinned the claim: then any node may get it */
    int64_t bytes;
    bool bound;
    bool published;
    int64_t until_ns;                 /* 0 while the claim is pinned and unbound */
    struct pl_fit_capacity *capacity; /* where it is charged, or NULL */
};

/* For the claims of a pod that has passed the filter. The scheduler provisions volumes before it
 * calls a binder, so bind is too late to reserve them. */
int pl_fit_capacity_assume(struct pl_fit_cluster *cluster, const struct pl_fit_claims *claims,
                           int64_t now_ns);
void pl_fit_capacity_expire(struct pl_fit_cluster *cluster, int64_t now_ns);

/* ---- Within fit/ ---- */

int pl_fit_capacity_put(struct pl_fit_cluster *cluster, const struct pl_fit_key *key,
                        const pl_json *object, struct pl_error *error);
void pl_fit_capacity_remove(struct pl_fit_cluster *cluster, const struct pl_fit_key *key);
/* Finds the capacities that reach a node whose labels are new. */
int pl_fit_capacity_match(struct pl_fit_cluster *cluster, struct pl_fit_node *node);
/* Call when the catalog's claim has changed or gone. */
int pl_fit_capacity_follow(struct pl_fit_cluster *cluster, const char *claim_key);
void pl_fit_capacity_settle(struct pl_fit_cluster *cluster);
/* Tells each claim what is reserved for it, and for the others of its class. */
void pl_fit_capacity_describe(struct pl_fit_cluster *cluster, struct pl_fit_claims *claims);
void pl_fit_capacity_done(struct pl_fit_cluster *cluster);
