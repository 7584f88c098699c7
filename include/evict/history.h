/* A workload's run of evictions, kept in one Event on its controller. Every agent can find it by
 * name, it outlives the pods, and it expires by itself. */
#pragma once

#include "enforce/backoff.h"
#include "kube/client.h"

/* As pl_kube_send(). */
int pl_history_read(struct pl_kube *kube, const struct pl_pod *pod, pl_kube_done *done,
                    void *context, struct pl_kube_call **slot);
/* None if the Event is about another revision of the pod's template. */
struct pl_offences pl_history_offences(const pl_json *event, const struct pl_pod *pod);
/* In the background. A failure is logged. */
int pl_history_write(struct pl_kube *kube, const struct pl_pod *pod, struct pl_offences offences,
                     const char *message);
