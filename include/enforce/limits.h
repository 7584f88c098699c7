/* The limits that apply to a pod, in the order in which the kubelet checks them. */
#pragma once

#include "api/limit.h"
#include "kube/pod.h"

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
/* Whether they are the same checks in the same order, whatever their values. */
bool pl_limits_correspond(const struct pl_limits *a, const struct pl_limits *b);
/* The value of the limit with this cause and subject, or PL_UNLIMITED. */
int64_t pl_limits_value(const struct pl_limits *limits, enum pl_cause cause, const char *subject);
