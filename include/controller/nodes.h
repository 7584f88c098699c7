/* What the controller knows of each node. It does no I/O, and a zeroed cache is empty. */
#pragma once

#include "base/table.h"
#include "controller/images.h"
#include "report/report.h"

struct pl_cached_pod;

struct pl_cached_node {
    const char *name;
    char *uid; /* NULL while only a report or a pod names it */
    char *version;
    pl_json *taints;
    struct pl_report *report;
    struct pl_images images;
    struct pl_cached_pod *pods;
    int64_t deletable_bytes; /* PL_REPORT_UNKNOWN until it is asked for */
};

struct pl_node_cache {
    struct pl_table nodes; /* by name */
    struct pl_table pods;  /* by UID */
};

int pl_node_cache_put_node(struct pl_node_cache *cache, const char *name, const pl_json *object);
int pl_node_cache_put_report(struct pl_node_cache *cache, const char *name, const pl_json *object);
int pl_node_cache_put_pod(struct pl_node_cache *cache, const char *uid, const pl_json *object);
void pl_node_cache_remove_node(struct pl_node_cache *cache, const char *name);
void pl_node_cache_remove_report(struct pl_node_cache *cache, const char *name);
void pl_node_cache_remove_pod(struct pl_node_cache *cache, const char *uid);
void pl_node_cache_done(struct pl_node_cache *cache);

/* NULL if it is missing, has expired, or is that of an earlier Node of the name. */
const struct pl_report *pl_cached_node_report(const struct pl_cached_node *node, int64_t now_ns);
int64_t pl_cached_node_deletable_bytes(struct pl_cached_node *node);
