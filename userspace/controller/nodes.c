#include "controller/nodes.h"

#include "base/text.h"

static void forget_object(struct pl_cached_node *node)
{
    free(PL_MOVE(node->uid));
    free(PL_MOVE(node->version));
    pl_json_free(PL_MOVE(node->taints));
}

static void node_free(void *value)
{
    struct pl_cached_node *node = value;
    forget_object(node);
    pl_report_free(node->report);
    free(node);
}

void pl_node_cache_done(struct pl_node_cache *cache)
{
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
    if (!node->uid && !node->report)
        node_free(pl_table_remove(&cache->nodes, node->name));
}

int pl_node_cache_put_node(struct pl_node_cache *cache, const char *name, const pl_json *object)
{
    struct pl_cached_node *node = find_or_add(cache, name);
    if (!node)
        return -ENOMEM;
    forget_object(node);
    return pl_json_copy_at(object, "spec.taints", &node->taints)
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

const struct pl_report *pl_cached_node_report(const struct pl_cached_node *node, int64_t now_ns)
{
    const struct pl_report *report = node->report;
    return report && now_ns <= report->expires_ns && pl_text_equal(report->node_uid, node->uid)
               ? report
               : NULL;
}
