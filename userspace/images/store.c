#include "images/store.h"

#include <stdarg.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/number.h"

/* The kubelet looks for new images when it starts, and then this often. */
#define DETECTION_PERIOD_NS (5 * PL_MINUTE)
/* An image has at most about 500 layers. */
#define DEEPEST_REFERENCE 1000

static void object_free(void *value)
{
    struct pl_store_object *object = value;
    free(object->references);
    free(object);
}

void pl_image_store_done(struct pl_image_store *store)
{
    pl_table_clear(&store->objects, object_free);
    for (size_t i = 0; i < store->container_count; i++) {
        free(store->containers[i].id);
        free(store->containers[i].pod_uid);
        free(store->containers[i].name);
        free(store->containers[i].layer);
    }
    free(store->containers);
    free(store->images);
    *store = (struct pl_image_store){ 0 };
}

static void *need(struct pl_image_store *store, const void *allocation)
{
    if (!allocation)
        store->error = -ENOMEM;
    return (void *)allocation;
}

struct pl_store_object *pl_store_object(struct pl_image_store *store, const char *format, ...)
{
    char key[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(key, sizeof(key), format, arguments);
    va_end(arguments);
    struct pl_store_object *known = pl_table_get(&store->objects, key);
    if (known)
        return known;
    PL_AUTO(pl_freep) struct pl_store_object *object = need(store, calloc(1, sizeof(*object)));
    return object && need(store, pl_table_add(&store->objects, key, object)) ? PL_MOVE(object)
                                                                             : NULL;
}

void pl_store_refer(struct pl_image_store *store, struct pl_store_object *from,
                    struct pl_store_object *to)
{
    struct pl_store_object **slot =
        from && to ? need(store, PL_APPEND(from->references, from->reference_count)) : NULL;
    if (slot)
        *slot = to;
}

void pl_store_add_root(struct pl_store_object *object)
{
    if (object)
        object->is_root = true;
}

void pl_store_add_image(struct pl_image_store *store, struct pl_store_object *target,
                        int64_t arrived_ns)
{
    struct pl_store_image *image =
        target ? need(store, PL_APPEND(store->images, store->image_count)) : NULL;
    if (image)
        *image = (struct pl_store_image){ target, arrived_ns };
}

void pl_store_add_container(struct pl_image_store *store, const char *id, const char *pod_uid,
                            const char *name, char *layer)
{
    struct pl_store_container *container =
        need(store, PL_APPEND(store->containers, store->container_count));
    if (container)
        *container =
            (struct pl_store_container){ need(store, strdup(id)), need(store, strdup(pod_uid)),
                                         need(store, strdup(name)), need(store, layer) };
    else
        free(layer);
}

/* ---- Collecting ---- */

/* Whether an image's top layer is that of a container. Images that differ only in their settings
 * then count as one, which errs on the safe side. */
static bool is_used(struct pl_store_object *object, unsigned visit, int depth)
{
    if (object->visit == visit)
        return false;
    object->visit = visit;
    bool used = object->is_in_container || depth > DEEPEST_REFERENCE;
    for (size_t i = 0; !used && !object->is_layer && i < object->reference_count; i++)
        used = is_used(object->references[i], visit, depth + 1);
    return used;
}

static void keep(struct pl_store_object *object, int depth)
{
    if (object->is_kept || depth > DEEPEST_REFERENCE)
        return;
    object->is_kept = true;
    for (size_t i = 0; i < object->reference_count; i++)
        keep(object->references[i], depth + 1);
}

static void release(struct pl_store_object *object, unsigned visit, int depth,
                    struct pl_image_usage *usage)
{
    if (object->is_kept || object->visit == visit || depth > DEEPEST_REFERENCE)
        return;
    object->visit = visit;
    usage->kept_bytes -= object->bytes;
    usage->unused_bytes += object->bytes;
    usage->unused_inodes += object->inodes;
    for (size_t i = 0; i < object->reference_count; i++)
        release(object->references[i], visit, depth + 1, usage);
}

/* The kubelet counts an image's age from when it first saw it, and forgets that when it restarts.
 */
static bool is_old_enough(const struct pl_store_image *image, const struct pl_image_policy *policy)
{
    int64_t seen_by_ns = image->arrived_ns < policy->kubelet_started_ns
                             ? policy->kubelet_started_ns
                             : pl_add_saturating(image->arrived_ns, DETECTION_PERIOD_NS);
    return pl_add_saturating(seen_by_ns, policy->minimum_age_ns) <= policy->now_ns;
}

static void start_over(void *value, void *context)
{
    struct pl_store_object *object = value;
    object->is_kept = false;
    ((struct pl_image_usage *)context)->kept_bytes += object->bytes;
}

static void keep_if_root(void *value, void *unused)
{
    struct pl_store_object *object = value;
    (void)unused;
    if (object->is_root || object->is_in_container)
        keep(object, 0);
}

struct pl_image_usage pl_image_store_usage(struct pl_image_store *store,
                                           const struct pl_image_policy *policy)
{
    struct pl_image_usage usage = { 0 };

    pl_table_visit(&store->objects, start_over, &usage);
    pl_table_visit(&store->objects, keep_if_root, NULL);
    for (size_t i = 0; i < store->image_count; i++) {
        struct pl_store_image *image = &store->images[i];
        if (!is_old_enough(image, policy) || is_used(image->target, ++store->visits, 0))
            keep(image->target, 0);
    }
    unsigned visit = ++store->visits;
    for (size_t i = 0; i < store->image_count; i++)
        release(store->images[i].target, visit, 0, &usage);
    return usage;
}
