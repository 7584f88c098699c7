/* What the histories record of pods, in the forms that `top` and `explain` have from the agents. */
#pragma once

#include "inspect/agents.h"

/* Like pl_agents_usage(), with fewer fields for each pod. It adds `recorded`, an object with the
 * `oldest` and `newest` times of the figures and the number of `unlistedPods`. */
int pl_recorded_usage(struct pl_kube *kube, const struct pl_question *question, pl_json **ret,
                      struct pl_error *error);
/* A sentence on how fresh such usage is. Empty for usage that came from the agents. */
struct pl_error pl_recorded_freshness(const pl_json *usage, int64_t now_ns);

/* The `workload`, `pod`, `evictions` and `logRetentionBytes` of the history that knows a pod of
 * this name. `uid` may be NULL. Gives NULL if none does. */
int pl_recorded_pod(struct pl_kube *kube, const char *namespace, const char *name, const char *uid,
                    pl_json **ret, struct pl_error *error);
