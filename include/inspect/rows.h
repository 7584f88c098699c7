/* From what the agents said to the rows of a table. No I/O. */
#pragma once

#include "base/json.h"
#include "base/number.h"

enum pl_level {
    PL_LEVEL_PODS,
    PL_LEVEL_CONTAINERS,
    PL_LEVEL_VOLUMES, /* every scope: volumes, layers, logs */
    PL_LEVEL_FILES,
    PL_LEVEL_NODES,   /* their filesystems */
    PL_LEVEL_GROWERS, /* pods, and the units and processes that make a disk grow */
};

/* The worst comes first, and names in the order of the alphabet. */
enum pl_order {
    PL_ORDER_USED,
    PL_ORDER_LIMIT,
    PL_ORDER_PERCENT,
    PL_ORDER_GROWTH,
    PL_ORDER_FULL,
    PL_ORDER_INODES,
    PL_ORDER_NAME,
    PL_ORDER_PEAK,
};

#define PL_NEVER INT64_MAX

/* It points into the JSON that it was made from. */
struct pl_row {
    const char *namespace;
    const char *name; /* the pod's or the node's */
    const char *node;
    const pl_json *item;    /* the pod, container, scope, file or filesystem */
    const pl_json *nearest; /* a pod's nearest limit, or NULL */
    const pl_json *largest; /* a pod's largest scope or a node's largest pod, or NULL */
    const pl_json *grower;  /* a filesystem's fastest, or a row's own unit or process, or NULL */

    int64_t used_bytes;
    int64_t limit; /* PL_UNLIMITED without one. A filesystem's is where the kubelet evicts */
    double ratio;  /* negative without a limit */
    int64_t growth_bytes_per_second;
    int64_t full_in_seconds; /* or PL_NEVER */
    bool disk_fills_first;
    size_t position; /* before sorting */
};

struct pl_rows {
    struct pl_row *items;
    size_t count;
};

/* `source` is from pl_agents_usage() or, for PL_LEVEL_FILES, an array of files. */
int pl_rows_build(const pl_json *source, enum pl_level level, enum pl_order order,
                  struct pl_rows *rows);
void pl_rows_done(struct pl_rows *rows);

/* It runs no more, and still holds space. */
bool pl_is_finished(const pl_json *pod);
/* What a filesystem can take before the kubelet evicts, which first deletes the unused images. */
int64_t pl_room_on(const pl_json *filesystem);

/* While a pod's existing files are being scanned, its figures may be too low. */
bool pl_is_scanning(const pl_json *pod);
size_t pl_count_scanning_pods(const pl_json *usage);

/* A figure of an agent's or a record's, kept in a range that is safe to add and subtract. */
int64_t pl_figure(const pl_json *object, const char *key);
/* At this pace. PL_NEVER if it does not grow, or would take more than a month. */
int64_t pl_seconds_to_fill(int64_t room, int64_t growth_per_second);
/* Until a limit is passed or, where it has a quota, until calls fail. */
int64_t pl_limit_full_in_seconds(const pl_json *limit);
