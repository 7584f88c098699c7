#pragma once

#include "base/json.h"

/* "namespace/Kind/name" of what runs the pod, told from the pod alone: a Deployment across its
 * ReplicaSets, a CronJob across its Jobs, or else its controller. NULL if it has none. */
int pl_pod_workload(const pl_json *pod, char **ret);
