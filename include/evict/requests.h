/* The requests that evict a pod, and what their answers mean. */
#pragma once

#include "enforce/eviction.h"
#include "kube/client.h"

struct pl_eviction_order {
    const struct pl_pod *pod;
    const pl_json *snapshot;
    int64_t replace_after_ns; /* on the wall clock; 0 if it need not wait */
    int64_t now_ns;
};

struct pl_eviction_request {
    const char *verb;
    const char *content_type;
    char *path;
    char *body;
};

/* Each names the pod's UID, so it cannot hit a successor of the same name. The condition comes with
 * the snapshot in an annotation, from which another agent can finish the eviction. */
int pl_eviction_request(enum pl_request kind, const struct pl_eviction_order *order,
                        struct pl_eviction_request *ret);
void pl_eviction_request_done(struct pl_eviction_request *request);
/* Why the pod is evicted and, if it waits, for how long. A new string, or NULL. */
char *pl_eviction_message(const struct pl_eviction_order *order);

/* Reads that annotation back. -ENOENT if there is none, if it was copied from another pod, or if no
 * condition bears it out: writing an annotation takes fewer rights than a status. */
int pl_eviction_annotation(const struct pl_pod *pod, const char *node, pl_json **ret_snapshot);
/* Whether the pod is being deleted as a request of this kind would have it. */
bool pl_eviction_shows(const struct pl_pod *pod, enum pl_request kind);

/* Accepted, refused or failed. */
enum pl_eviction_event_type pl_eviction_answer(const struct pl_kube_response *response);
