/* What a pod requests, as kube-scheduler 1.34 adds it up. The API server's defaults are applied on
 * the way, so a manifest gives the same figures as the pod made from it. */
#pragma once

#include "kube/resources.h"

struct pl_request_rules {
    bool resizing;            /* count what a running container holds, where that is more */
    bool containers_only;     /* leave out the resources that the pod names as a whole */
    pl_amount fallback_milli; /* for each container that does not name the resource */
};

/* `pod` is a Pod or a pod template. The result is in the unit of pl_resource_round().
 * Returns 1 if the pod names the resource anywhere, if only as zero, and otherwise 0. */
int pl_pod_request(const pl_json *pod, const char *resource, struct pl_request_rules rules,
                   pl_amount *ret, struct pl_error *error);

/* Calls `visit` for each name in each of the pod's resource lists, until one call fails. */
int pl_pod_visit_resources(const pl_json *pod, int (*visit)(const char *name, void *context),
                           void *context);

bool pl_pod_has_own_resources(const pl_json *pod);
bool pl_pod_has_sidecar(const pl_json *pod);
