/* The Events that tell a pod's owner how it stands with its limits, short of an eviction. */
#pragma once

#include "evict/records.h"
#include "evict/snapshot.h"

/* Those that a pod has had. */
struct pl_notices {
    bool of_deferral;
    bool of_refusal;
    bool of_no_refusal;
    bool of_typo;
};

/* Posts those that have become due. */
void pl_notices_give(struct pl_notices *given, struct pl_records *records,
                     struct pl_tracked_pod *pod, const struct pl_decision *decision);
