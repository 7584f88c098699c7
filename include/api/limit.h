/* One limit on a pod. */
#pragma once

#include "base/json_builder.h"
#include "base/quantity.h"

enum pl_cause {
    PL_CAUSE_EMPTY_DIR,
    PL_CAUSE_POD,
    PL_CAUSE_CONTAINER,
    PL_CAUSE_INODES,
    PL_CAUSE_NODE_BYTES, /* these two are pressure relief, and belong to no limit */
    PL_CAUSE_NODE_INODES,
    PL_CAUSE_COUNT,
};

static inline bool pl_cause_is_relief(enum pl_cause cause)
{
    return cause == PL_CAUSE_NODE_BYTES || cause == PL_CAUSE_NODE_INODES;
}

/* "emptyDir", "pod", "container", "inodes", "nodeBytes" or "nodeInodes". */
const char *pl_cause_name(enum pl_cause cause);

struct pl_limit {
    enum pl_cause cause;
    bool capped;                  /* the kernel refuses writes past it, so it never evicts */
    char *subject;                /* the volume's or the container's name, else NULL */
    int64_t value;                /* bytes, or inodes for PL_CAUSE_INODES */
    struct pl_quantity_text text; /* as the API server spells it */
    char *derivation;             /* how it was worked out, for a person */
    char *message;                /* the status.message of a pod that is evicted for it */
};

/* Adds a limit's definition to an open object. */
void pl_limit_add_json(struct pl_json_builder *json, const struct pl_limit *limit);
