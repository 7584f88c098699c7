/* A pod's claims that hold it back for good, unless somebody steps in. */
#pragma once

#include "base/json_builder.h"
#include "fit/filter.h"

struct pl_fit_stuck_claim {
    char *key;         /* "namespace/name" */
    const char *cause; /* "nodeName", "nodeGone" or "noFit" */
    char *message;     /* what is wrong, and what to do */
};

/* Zeroed, it is empty. */
struct pl_fit_stuck_claims {
    struct pl_fit_stuck_claim *items;
    size_t count;
};

/* Only a scheduler sets a WaitForFirstConsumer claim going, and none sees a pod with nodeName. */
bool pl_fit_waits_in_vain(struct pl_fit_catalog *catalog, const struct pl_fit_pod *pod,
                          const char *claim_key);

/* Adds those of the demand's pod. */
int pl_fit_find_stuck_claims(struct pl_fit_cluster *cluster, const struct pl_fit_demand *demand,
                             int64_t now_ns, struct pl_fit_stuck_claims *stuck);
/* Adds the array `stuckClaims` to an open object. */
void pl_fit_add_stuck_claims(struct pl_json_builder *json, const struct pl_fit_stuck_claims *stuck);
void pl_fit_stuck_claims_done(struct pl_fit_stuck_claims *stuck);
