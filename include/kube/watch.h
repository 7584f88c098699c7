/* Follows a collection: lists it in pages, watches it, and lists again when the watch has lost its
 * place. It retries for ever, with a jittered backoff, and logs what is wrong. Of each object it
 * keeps only the name and UID, so that it can tell which ones went while it was not looking. */
#pragma once

#include <stdbool.h>

#include "kube/client.h"

struct pl_watch;

struct pl_object_key {
    const char *namespace; /* "" for an object of the cluster */
    const char *name;
    const char *uid;
};

/* Arguments are valid during a callback, which may send requests but not free this watch. */
struct pl_watch_spec {
    const char *path;   /* a collection, with any selectors: "/api/v1/pods?fieldSelector=..." */
    bool metadata_only; /* objects come as PartialObjectMetadata */
    bool is_custom;     /* its CRD may be deleted, so a 404 means that every object is gone */
    int renew_seconds;  /* each watch request lasts one to two times this; 300 */

    /* An object is new, changed, or listed again. On -ENOMEM the watch backs off and lists again;
     * other results are ignored. */
    int (*changed)(const struct pl_object_key *key, const pl_json *object, void *context);
    /* An object that was passed to `changed` is gone, however that was learnt. One that is replaced
     * under its name is removed before its successor arrives. */
    void (*removed)(const struct pl_object_key *key, void *context);
    /* Optional. A list is complete, removals included. */
    void (*synced)(void *context);
    /* Optional. An attempt failed with this pl_kube_response error: -ENOENT for a missing CRD. */
    void (*failed)(int error, void *context);
    void *context;
};

/* The spec is copied. No callback runs before this returns. */
int pl_watch_new(struct pl_kube *kube, const struct pl_watch_spec *spec, struct pl_watch **ret);
/* Calls nothing. */
void pl_watch_free(struct pl_watch *watch);
PL_DEFINE_CLEANUP(struct pl_watch *, pl_watch_free)

/* For a consumer that knows it is missing something: starts the backoff over, and ends a wait that
 * the server did not ask for. It is heeded once in 5 s. */
void pl_watch_hurry(struct pl_watch *watch);

/* True from the end of the first list on. */
bool pl_watch_has_synced(const struct pl_watch *watch);
/* Synced, and not known to be failing. */
bool pl_watch_is_current(const struct pl_watch *watch);
