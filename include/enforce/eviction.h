/* The requests that evict a pod, and what their answers mean. */
#pragma once

#include "kube/client.h"
#include "kube/pod.h"

enum pl_method {
    PL_METHOD_STATUS, /* write Failed/Evicted, as the kubelet does */
    PL_METHOD_API,    /* the Eviction API */
    PL_METHOD_DELETE, /* only ever a fallback */
};

struct pl_eviction_request {
    const char *verb;
    const char *content_type;
    char *path;
    char *body;
};

/* Each names the pod's UID, so it cannot hit a successor of the same name. `findings` are the
 * record's. The kubelet only heeds a status that comes with a change of metadata, so that request
 * also writes them, and `attempt`, to an annotation. */
int pl_eviction_request(enum pl_method method, const struct pl_pod *pod, const pl_json *findings,
                        int64_t attempt, struct pl_eviction_request *ret);
void pl_eviction_request_done(struct pl_eviction_request *request);

/* Reads that annotation back. -ENOENT if there is none, or if it was copied from another pod. */
int pl_eviction_mark(const struct pl_pod *pod, const char *node, pl_json **ret_findings,
                     int64_t *ret_attempt);

enum pl_answer {
    PL_ANSWER_ACCEPTED,
    PL_ANSWER_GONE,    /* the pod is, or another has its name */
    PL_ANSWER_REFUSED, /* asking again will not help until something changes */
    PL_ANSWER_RETRY,
};

enum pl_answer pl_eviction_answer(enum pl_method method, const struct pl_kube_response *response);
