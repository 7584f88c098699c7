#pragma once

#include <stdbool.h>

#include "kube/client.h"

struct pl_kube_event {
    /* The core v1 object that it is about. */
    const char *kind;      /* "Pod", "Node" */
    const char *namespace; /* NULL for a Node */
    const char *name;
    const char *uid;

    bool warning;
    const char *reason;   /* "Evicted" */
    const char *action;   /* "Evict" */
    const char *note;     /* any bytes; made printable and cut to the API's 1,024 */
    const char *instance; /* who reports it: the node's name, for an agent */
    /* Optional: up to 64 lower-case letters, digits and hyphens that end the Event's name. Posting
     * the same one again, even from another process, adds nothing. */
    const char *id;

    /* Optional: one annotation, for what does not fit in the note. */
    const char *annotation_key;
    const char *annotation_value;

    /* Optional, as for pl_kube_send(). -EEXIST says that its `id` was posted before. */
    pl_kube_done *done;
    void *context;
    struct pl_kube_call **slot;
};

#define PL_EVENT_CONTROLLER "plimsoll.dev/plimsoll"

/* Creates an events.k8s.io/v1 Event in the background. Without `done`, a refusal is logged. */
int pl_kube_post_event(struct pl_kube *kube, const struct pl_kube_event *event);
/* Replaces the note and the annotation of the Event with this `id`. */
int pl_kube_revise_event(struct pl_kube *kube, const struct pl_kube_event *event);
