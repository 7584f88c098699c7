/* The calls of a pod that its quotas have refused. */
#pragma once

#include "pods/usage.h"

/* NULL if writes that count against this limit can be refused. */
const char *pl_refusals_why_none(const struct pl_pod_usage *usage, size_t limit);
/* Over all its limits. */
int64_t pl_refusals_total(const struct pl_pod_usage *usage);
/* Whether there has been one within the last minute. */
bool pl_refusals_are_recent(const struct pl_pod_usage *usage, int64_t now_ns);

/* How a pod that asked for refusals has come to pass this limit all the same. */
const char *pl_refusals_why_passed(const struct pl_pod_usage *usage, size_t limit);
