/* What the controller knows of each node. It does no I/O, and a zeroed cache is empty. */
#pragma once

#include "base/table.h"
#include "report/report.h"

struct pl_cached_node {
    const char *name;
    char *uid; /* NULL while only a report names it */
    char *version;
    pl_json *taints;
    struct pl_report *report;
};

struct pl_node_cache {
    struct pl_table nodes; /* by name */
};

int pl_node_cache_put_node(struct pl_node_cache *cache, const char *name, const pl_json *object);
int pl_node_cache_put_report(struct pl_node_cache *cache, const char *name, const pl_json *object);
void pl_node_cache_remove_node(struct pl_node_cache *cache, const char *name);
void pl_node_cache_remove_report(struct pl_node_cache *cache, const char *name);
void pl_node_cache_done(struct pl_node_cache *cache);

/* NULL if it is missing, has expired, or is that of an earlier Node of the name. */
const struct pl_report *pl_cached_node_report(const struct pl_cached_node *node, int64_t now_ns);
