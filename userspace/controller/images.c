#include "controller/images.h"

#include "base/array.h"
#include "base/number.h"
#include "base/text.h"

/* The kubelet's default nodeStatusMaxImages. It lists the largest. */
#define LISTED_IMAGES 50
/* containerd gives an image's compressed size, and keeps that beside the unpacked layers. */
#define CONTAINERD_EXPANSION 4
#define LARGEST_IMAGE_BYTES (1024 * PL_GIB)

static int add_name(struct pl_image_names *names, const char *name)
{
    if (!name || !*name)
        return 0;
    uint32_t *hash = PL_APPEND(names->hashes, names->count);
    if (!hash)
        return -ENOMEM;
    *hash = pl_text_hash(name);
    return 0;
}

int pl_images_from_node(const pl_json *node, struct pl_images *images)
{
    const char *runtime = pl_json_string(node, "status.nodeInfo.containerRuntimeVersion");
    int64_t expansion = pl_text_after(runtime, "containerd:") ? CONTAINERD_EXPANSION : 1;
    int64_t smallest_bytes = INT64_MAX;

    PL_JSON_FOREACH (entry, pl_json_at(node, "status.images")) {
        struct pl_image *image = PL_APPEND(images->items, images->count);
        if (!image)
            return -ENOMEM;
        int64_t size_bytes = pl_max(0, pl_json_integer_or(entry, "sizeBytes", 0));
        image->disk_bytes = expansion * pl_min(size_bytes, LARGEST_IMAGE_BYTES);
        smallest_bytes = pl_min(smallest_bytes, image->disk_bytes);
        PL_JSON_FOREACH (name, pl_json_at(entry, "names"))
            if (add_name(&image->names, pl_json_string(name, "")) < 0)
                return -ENOMEM;
    }
    /* A full list may have been cut. As many again are allowed for. */
    images->unlisted_bytes = images->count >= LISTED_IMAGES ? LISTED_IMAGES * smallest_bytes : 0;
    return 0;
}

/* The runtime's own spelling is in the status. */
int pl_image_names_from_pod(const pl_json *pod, struct pl_image_names *names)
{
    static const char *const lists[] = { "status.containerStatuses", "status.initContainerStatuses",
                                         "status.ephemeralContainerStatuses" };
    for (size_t i = 0; i < PL_COUNT(lists); i++)
        PL_JSON_FOREACH (status, pl_json_at(pod, lists[i]))
            if (add_name(names, pl_json_string(status, "image")) < 0 ||
                add_name(names, pl_json_string(status, "imageID")) < 0)
                return -ENOMEM;
    return 0;
}

void pl_images_done(struct pl_images *images)
{
    for (size_t i = 0; i < images->count; i++)
        free(images->items[i].names.hashes);
    free(images->items);
    *images = (struct pl_images){ 0 };
}

void pl_images_mark_none(struct pl_images *images)
{
    for (size_t i = 0; i < images->count; i++)
        images->items[i].is_used = false;
}

static bool share_a_name(const struct pl_image_names *a, const struct pl_image_names *b)
{
    for (size_t i = 0; i < a->count; i++)
        for (size_t j = 0; j < b->count; j++)
            if (a->hashes[i] == b->hashes[j])
                return true;
    return false;
}

void pl_images_mark_used(struct pl_images *images, const struct pl_image_names *names)
{
    for (size_t i = 0; i < images->count; i++)
        images->items[i].is_used |= share_a_name(&images->items[i].names, names);
}

int64_t pl_images_deletable_bytes(const struct pl_images *images)
{
    int64_t bytes = images->unlisted_bytes;
    for (size_t i = 0; i < images->count; i++)
        bytes =
            pl_add_saturating(bytes, images->items[i].is_used ? 0 : images->items[i].disk_bytes);
    return bytes;
}
