/* A runtime's images, as the graph that its garbage collector sees. It does no I/O. Zeroed, it is
 * empty. A failed allocation is remembered in `error`, and calls take the NULL that it leaves. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/table.h"

/* A layer or a blob. */
struct pl_store_object {
    int64_t bytes;
    int64_t inodes;
    struct pl_store_object **references; /* what lasts as long as it does */
    size_t reference_count;
    bool is_layer;
    bool is_root;         /* something other than a kubelet's image keeps it */
    bool is_in_container; /* the top layer of some container's image, running or not */
    unsigned visit;
    bool is_kept;
};

/* One that the kubelet sees. */
struct pl_store_image {
    struct pl_store_object *target;
    int64_t arrived_ns; /* on the wall clock */
};

struct pl_store_container {
    char *id;
    char *pod_uid;
    char *name;
    char *layer; /* its writable one, as this process opens it */
};

struct pl_image_store {
    struct pl_table objects;
    struct pl_store_image *images;
    size_t image_count;
    struct pl_store_container *containers; /* of pods, without their sandboxes */
    size_t container_count;
    unsigned visits;
    int error;
};

void pl_image_store_done(struct pl_image_store *store);

/* The object with this key, which is added if it is new. */
__attribute__((format(printf, 2, 3))) struct pl_store_object *
pl_store_object(struct pl_image_store *store, const char *format, ...);
void pl_store_refer(struct pl_image_store *store, struct pl_store_object *from,
                    struct pl_store_object *to);
void pl_store_add_root(struct pl_store_object *object);
void pl_store_add_image(struct pl_image_store *store, struct pl_store_object *target,
                        int64_t arrived_ns);
/* Takes `layer`. */
void pl_store_add_container(struct pl_image_store *store, const char *id, const char *pod_uid,
                            const char *name, char *layer);

/* What decides whether the kubelet thinks an image old enough. Times are on the wall clock. */
struct pl_image_policy {
    int64_t minimum_age_ns;     /* its imageMinimumGCAge; INT64_MAX if that is not known */
    int64_t kubelet_started_ns; /* 0 if that is not known */
    int64_t now_ns;
};

struct pl_image_usage {
    int64_t kept_bytes;
    int64_t unused_bytes; /* what deleting every image that the kubelet may delete would free */
    int64_t unused_inodes;
};

struct pl_image_usage pl_image_store_usage(struct pl_image_store *store,
                                           const struct pl_image_policy *policy);
