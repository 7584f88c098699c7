/* How long a pod that is evicted gets to exit, and how long its workload waits for the next. */
#pragma once

#include "kube/pod.h"

#define PL_REVISION_LABEL "controller-revision-hash"

/* A workload's latest run of evictions. Zeroed, there is none. */
struct pl_offences {
    int64_t rounds;  /* replicas that are evicted together make one */
    int64_t time_ns; /* when the last round began, on the wall clock */
    int64_t first_ns;
};

/* The run, once this pod is evicted too. */
struct pl_offences pl_offences_with(struct pl_offences before, const struct pl_pod *pod,
                                    int64_t now_ns);
/* How long its replacement waits, given that run. */
int64_t pl_backoff_wait_ns(struct pl_offences offences, const struct pl_pod *pod, int64_t now_ns);
/* The end of the wait that the pod's label names, or 0. */
int64_t pl_backoff_due_ns(const struct pl_pod *pod);
/* Whether this StatefulSet would make the pod's replacement from a newer template. It does not
 * replace a pod that is not Ready, as the other controllers do in a rollout. */
bool pl_statefulset_has_moved_on(const pl_json *set, const struct pl_pod *pod);

/* What the pod's annotation asks for, within its terminationGracePeriodSeconds, and at least the
 * kubelet's 1. One that cannot be read gives -EINVAL, and sets the longest. */
int pl_grace_seconds(const struct pl_pod *pod, int64_t *ret);
