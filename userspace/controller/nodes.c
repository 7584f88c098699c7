#include "controller/nodes.h"

#include <utlist.h>

#include "base/text.h"

struct pl_cached_pod {
    struct pl_cached_node *node;
    struct pl_image_names images;
    struct pl_cached_pod *prev, *next;
};

static void forget_object(struct pl_cached_node *node)
{
    free(PL_MOVE(node->uid));
    free(PL_MOVE(node->version));
    pl_json_free(PL_MOVE(node->taints));
    pl_images_done(&node->images);
    node->deletable_bytes = PL_REPORT_UNKNOWN;
}

static void node_free(void *value)
{
    struct pl_cached_node *node = value;
    forget_object(node);
    pl_report_free(node->report);
    free(node);
}

static void pod_free(void *value)
{
    struct pl_cached_pod *pod = value;
    free(pod->images.hashes);
    free(pod);
}

void pl_node_cache_done(struct pl_node_cache *cache)
{
    pl_table_clear(&cache->pods, pod_free);
    pl_table_clear(&cache->nodes, node_free);
}

static struct pl_cached_node *find_or_add(struct pl_node_cache *cache, const char *name)
{
    struct pl_cached_node *known = pl_table_get(&cache->nodes, name);
    if (known)
        return known;
    PL_AUTO(pl_freep) struct pl_cached_node *node = calloc(1, sizeof(*node));
    if (!node)
        return NULL;
    node->name = pl_table_add(&cache->nodes, name, node);
    return node->name ? PL_MOVE(node) : NULL;
}

static void drop_if_unnamed(struct pl_node_cache *cache, struct pl_cached_node *node)
{
    if (!node->uid && !node->report && !node->pods)
        node_free(pl_table_remove(&cache->nodes, node->name));
}

int pl_node_cache_put_node(struct pl_node_cache *cache, const char *name, const pl_json *object)
{
    struct pl_cached_node *node = find_or_add(cache, name);
    if (!node)
        return -ENOMEM;
    forget_object(node);
    return pl_json_copy_at(object, "spec.taints", &node->taints) ?: pl_images_from_node(object, &node->images)
        ?: pl_text_assign(&node->version, pl_json_string_or(object, "metadata.resourceVersion", ""))
        ?: pl_text_assign(&node->uid, pl_json_string_or(object, "metadata.uid", ""));
}

void pl_node_cache_remove_node(struct pl_node_cache *cache, const char *name)
{
    struct pl_cached_node *node = pl_table_get(&cache->nodes, name);
    if (node) {
        forget_object(node);
        drop_if_unnamed(cache, node);
    }
}

/* One that cannot be read counts as missing. */
int pl_node_cache_put_report(struct pl_node_cache *cache, const char *name, const pl_json *object)
{
    struct pl_cached_node *node = find_or_add(cache, name);
    if (!node)
        return -ENOMEM;
    pl_report_free(PL_MOVE(node->report));
    int r = pl_report_from_json(object, &node->report, NULL);
    if (r == 0)
        pl_report_drop_details(node->report);
    return r;
}

void pl_node_cache_remove_report(struct pl_node_cache *cache, const char *name)
{
    struct pl_cached_node *node = pl_table_get(&cache->nodes, name);
    if (node) {
        pl_report_free(PL_MOVE(node->report));
        drop_if_unnamed(cache, node);
    }
}

int pl_node_cache_put_pod(struct pl_node_cache *cache, const char *uid, const pl_json *object)
{
    const char *node_name = pl_json_string(object, "spec.nodeName");
    pl_node_cache_remove_pod(cache, uid);
    if (!node_name)
        return 0;
    struct pl_cached_node *node = find_or_add(cache, node_name);
    struct pl_cached_pod *pod = node ? calloc(1, sizeof(*pod)) : NULL;
    if (!pod)
        return -ENOMEM;
    if (pl_image_names_from_pod(object, &pod->images) < 0 ||
        !pl_table_add(&cache->pods, uid, pod)) {
        pod_free(pod);
        return -ENOMEM;
    }
    pod->node = node;
    node->deletable_bytes = PL_REPORT_UNKNOWN;
    DL_APPEND(node->pods, pod);
    return 0;
}

void pl_node_cache_remove_pod(struct pl_node_cache *cache, const char *uid)
{
    struct pl_cached_pod *pod = pl_table_remove(&cache->pods, uid);
    if (!pod)
        return;
    struct pl_cached_node *node = pod->node;
    node->deletable_bytes = PL_REPORT_UNKNOWN;
    DL_DELETE(node->pods, pod);
    pod_free(pod);
    drop_if_unnamed(cache, node);
}

const struct pl_report *pl_cached_node_report(const struct pl_cached_node *node, int64_t now_ns)
{
    const struct pl_report *report = node->report;
    return report && now_ns <= report->expires_ns && pl_text_equal(report->node_uid, node->uid)
               ? report
               : NULL;
}

int64_t pl_cached_node_deletable_bytes(struct pl_cached_node *node)
{
    if (node->deletable_bytes == PL_REPORT_UNKNOWN) {
        pl_images_mark_none(&node->images);
        for (const struct pl_cached_pod *pod = node->pods; pod; pod = pod->next)
            pl_images_mark_used(&node->images, &pod->images);
        node->deletable_bytes = pl_images_deletable_bytes(&node->images);
    }
    return node->deletable_bytes;
}
