/* What runs a pod. */
#pragma once

#include "base/json_builder.h"
#include "base/json_reader.h"

/* On a pod without a controller: the name of the workload that it belongs to. */
#define PL_WORKLOAD_LABEL "plimsoll.dev/workload"

/* Pods without a controller form workloads of the kind Pod, with names such as "runner-*". */
struct pl_workload {
    char *api_version;
    char *kind;
    char *name;
};

/* The entry of an object's ownerReferences that names its controller, or NULL. */
const pl_json *pl_controller_reference(const pl_json *object);

/* As far up as the pod alone tells: a Deployment across its ReplicaSets, a CronJob across its Jobs,
 * or else its controller. These fill in a zeroed workload: call pl_workload_done() in any case. */
int pl_workload_of_pod(const pl_json *pod, struct pl_workload *workload);
int pl_workload_of_reference(const pl_json *reference, struct pl_workload *workload);
int pl_workload_copy(const struct pl_workload *from, struct pl_workload *workload);
void pl_workload_done(struct pl_workload *workload);

/* "/apis/apps/v1", and the workload's own path given its kind's resource. New strings, or NULL. */
char *pl_api_version_path(const char *api_version);
char *pl_workload_path(const struct pl_workload *workload, const char *namespace,
                       const char *resource);

/* As the member `workload` of an object. */
void pl_workload_add_json(struct pl_json_builder *json, const struct pl_workload *workload);
void pl_workload_read(struct pl_json_reader *reader, const pl_json *object,
                      struct pl_workload *workload);
