#pragma once

#include "base/json.h"

/* The entry of an object's ownerReferences that names its controller, or NULL. */
const pl_json *pl_controller_reference(const pl_json *object);

/* "namespace/Kind/name" of what runs the pod, told from the pod alone: a Deployment across its
 * ReplicaSets, a CronJob across its Jobs, or else its controller. NULL if it has none. */
int pl_pod_workload(const pl_json *pod, char **ret);
