/* How much disk the kubelet would free by deleting a node's unused images. The API shows this only
 * roughly, so the estimate is generous: one that is too low would taint a healthy node. */
#pragma once

#include "base/json.h"

/* The names of images, as hashes: a large cluster has millions. Zeroed, it is empty. */
struct pl_image_names {
    uint32_t *hashes;
    size_t count;
};

struct pl_image {
    struct pl_image_names names;
    int64_t disk_bytes;
    bool is_used;
};

/* Zeroed, it is empty. */
struct pl_images {
    struct pl_image *items;
    size_t count;
    int64_t unlisted_bytes; /* for those that the kubelet has left off the list */
};

int pl_images_from_node(const pl_json *node, struct pl_images *images);
int pl_image_names_from_pod(const pl_json *pod, struct pl_image_names *names);
void pl_images_done(struct pl_images *images);

/* Begin with none in use, mark those of each of the node's pods, then ask. */
void pl_images_mark_none(struct pl_images *images);
void pl_images_mark_used(struct pl_images *images, const struct pl_image_names *names);
int64_t pl_images_deletable_bytes(const struct pl_images *images);
