/* The limits that apply to a pod, in the order in which the kubelet checks them. */
#pragma once

#include "kube/pod.h"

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
    char *subject;                /* the volume's or the container's name, else NULL */
    int64_t value;                /* bytes, or inodes for PL_CAUSE_INODES */
    struct pl_quantity_text text; /* as the API server spells it */
    char *derivation;             /* how it was worked out, for a person */
    char *message;                /* the status.message of a pod that is evicted for it */
};

struct pl_limits {
    struct pl_limit *items;
    size_t count;
};

/* What the operator adds. PL_UNLIMITED turns each off. */
struct pl_limit_defaults {
    int64_t pod_bytes; /* for a pod whose containers set no limit, on top of its sizeLimits */
    int64_t pod_inodes;
};

int pl_limits_of(const struct pl_pod *pod, const struct pl_limit_defaults *defaults,
                 struct pl_limits *ret);
void pl_limits_done(struct pl_limits *limits);
/* The value of the limit with this cause and subject, or PL_UNLIMITED. */
int64_t pl_limits_value(const struct pl_limits *limits, enum pl_cause cause, const char *subject);
