/* How a pod's claims would get their volumes: from a PersistentVolume that is free, or else from
 * their class's provisioner. */
#pragma once

#include <string.h>

#include "fit/catalog.h"

/* It borrows from the catalog. */
struct pl_fit_claim {
    const char *key;
    const struct pl_fit_entry *claim;
    const struct pl_fit_entry *class;       /* of an unbound claim; NULL if there is none */
    const struct pl_fit_entry *volume;      /* of a bound one */
    const struct pl_fit_entry **candidates; /* free volumes that would do, smallest first */
    size_t candidate_count;
    const struct pl_fit_entry *chosen; /* on the node that is being tried */

    bool needs_capacity;                      /* its driver publishes CSIStorageCapacity */
    const struct pl_fit_provision *provision; /* its own, or NULL */
    int64_t assumed_bytes; /* of other pods' claims of its class, which have no node yet */
};

/* The claims that bear on the choice of a node, each once, smallest first. */
struct pl_fit_claims {
    struct pl_fit_claim *items;
    size_t count;
};

int pl_fit_claims_gather(struct pl_fit_catalog *catalog, const struct pl_fit_pod *pod,
                         struct pl_fit_claims *claims);
void pl_fit_claims_done(struct pl_fit_claims *claims);

/* Whether some free volume would do for the claim, on any node. A volume that is reserved for the
 * claim binds it even if its class waits for a scheduler. */
bool pl_fit_has_free_volume(struct pl_fit_catalog *catalog, const char *key,
                            const struct pl_fit_entry *claim, bool reserved_only);

static inline const char *pl_fit_claim_name(const char *key)
{
    return strchr(key, '/') + 1;
}
