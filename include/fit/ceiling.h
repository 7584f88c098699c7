/* A request is a promise, and is charged in full. The part of a pod's sizeLimits above it is only
 * a ceiling, and is charged by evidence. */
#pragma once

#include "base/clock.h"
#include "fit/cluster.h"

/* A workload that has been watched for this long is charged by its peak alone. */
#define PL_FIT_KNOWN_AFTER_NS (10 * PL_MINUTE)

/* What is known of how much a pod writes to its emptyDirs. Zeroed, nothing is. */
struct pl_fit_evidence {
    int64_t age_ns;      /* of the pod, on its node */
    int64_t observed_ns; /* the longest that any pod of its workload has been watched */
    int64_t peak_bytes;  /* the most that any of them has held */
};

/* How much of its sizeLimits the pod is expected to use. */
int64_t pl_fit_expected_bytes(int64_t size_limit_bytes, struct pl_fit_evidence evidence);

/* ---- Within fit/ ---- */

/* Weighs the evidence for every pod that has a ceiling, and touches the nodes where it has moved.
 */
int pl_fit_ceilings_review(struct pl_fit_cluster *cluster, int64_t now_ns);
/* What the ceilings of a node's pods take of the room that promises leave. Without a report there
 * is no evidence. */
int64_t pl_fit_ceilings_charge(const struct pl_fit_node *node, const struct pl_report *report,
                               int64_t room_bytes);
