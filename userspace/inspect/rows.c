#include "inspect/rows.h"

#include <string.h>

#include "api/figures.h"
#include "base/array.h"
#include "base/table.h"

#define HORIZON_SECONDS (30 * 24 * 3600)

int64_t pl_figure(const pl_json *object, const char *key)
{
    const int64_t most = INT64_C(1) << 53;
    double value = 0;
    pl_json_number(object, key, &value);
    return value > (double)most ? most : value < (double)-most ? -most : (int64_t)value;
}

int64_t pl_seconds_to_fill(int64_t room, int64_t growth_per_second)
{
    if (growth_per_second <= 0)
        return PL_NEVER;
    int64_t seconds = (pl_max(room, 0) + growth_per_second - 1) / growth_per_second;
    return seconds > HORIZON_SECONDS ? PL_NEVER : seconds;
}

int64_t pl_limit_full_in_seconds(const pl_json *limit)
{
    int64_t full = pl_figure(limit, pl_json_at(limit, "quota") ? "quota" : "limit");
    return pl_seconds_to_fill(full - pl_figure(limit, "used"), pl_figure(limit, "growthPerSecond"));
}

bool pl_is_finished(const pl_json *pod)
{
    return pl_json_string_is(pod, "state", "finished");
}

bool pl_is_scanning(const pl_json *pod)
{
    PL_JSON_FOREACH (scope, pl_json_at(pod, "scopes"))
        if (pl_json_string_is(scope, "state", "scanning"))
            return true;
    return false;
}

size_t pl_count_scanning_pods(const pl_json *usage)
{
    size_t count = 0;
    PL_JSON_FOREACH (pod, pl_json_at(usage, "pods"))
        count += pl_is_scanning(pod);
    return count;
}

static struct pl_row *add_row(struct pl_rows *rows, const pl_json *owner, const pl_json *item,
                              const char *used_key)
{
    struct pl_row *row = PL_APPEND(rows->items, rows->count);
    if (row)
        *row = (struct pl_row){
            .namespace = pl_json_string_or(owner, "namespace", ""),
            .name = pl_json_string(owner, "name") ?: pl_json_string_or(owner, "pod", ""),
            .node = pl_json_string_or(owner, "node", ""),
            .item = item,
            .used_bytes = pl_figure(item, used_key),
            .limit = PL_UNLIMITED,
            .ratio = -1,
            .growth_bytes_per_second = pl_figure(item, "growthBytesPerSecond"),
            .full_in_seconds = PL_NEVER,
            .position = rows->count,
        };
    return row;
}

static void set_limit(struct pl_row *row, int64_t limit)
{
    row->limit = limit;
    row->ratio = pl_figures_ratio(row->used_bytes, limit);
    row->full_in_seconds =
        pl_seconds_to_fill(limit - row->used_bytes, row->growth_bytes_per_second);
}

static void weigh_limits(struct pl_row *row)
{
    if (pl_json_string_is(row->item, "state", "refusing"))
        row->full_in_seconds = 0;
    PL_JSON_FOREACH (each, pl_json_at(row->item, "limits")) {
        int64_t limit = pl_figure(each, "limit"), used = pl_figure(each, "used");
        row->full_in_seconds = pl_min(row->full_in_seconds, pl_limit_full_in_seconds(each));
        if (pl_json_is_true(each, "nearest")) {
            row->nearest = each;
            row->limit = limit;
            row->ratio = pl_figures_ratio(used, limit);
        }
    }
}

static bool is_in_memory(const pl_json *scope)
{
    return pl_json_string_is(scope, "kind", "memoryEmptyDir");
}

/* The sum of one figure over those of a pod's scopes that lie on a filesystem. */
static int64_t sum_on(const pl_json *filesystem, const pl_json *pod, const char *key)
{
    int64_t sum = 0;
    PL_JSON_FOREACH (scope, pl_json_at(pod, "scopes")) {
        bool with_images = pl_json_string_is(scope, "kind", "layer") ||
                           pl_json_string_is(scope, "kind", "imageVolume");
        const char *role = with_images                                ? "imagefs"
                           : pl_json_string_is(scope, "kind", "logs") ? "logs"
                                                                      : "nodefs";
        if (!is_in_memory(scope) && strstr(pl_json_string_or(filesystem, "roles", ""), role))
            sum = pl_min(sum + pl_figure(scope, key), INT64_MAX / 4);
    }
    return sum;
}

int64_t pl_room_on(const pl_json *filesystem)
{
    return pl_figure(filesystem, "availableBytes") + pl_figure(filesystem, "split.unusedImages") -
           pl_figure(filesystem, "thresholdBytes");
}

static bool lies_on(const pl_json *grower, const pl_json *filesystem)
{
    return pl_json_string_is(grower, "device", pl_json_string_or(filesystem, "device", ""));
}

/* What a pod writes outside its own scopes is taken to go to the kubelet's disk. */
static int64_t pace_on(const pl_json *filesystem, const struct pl_row *row)
{
    if (row->grower)
        return lies_on(row->grower, filesystem) ? row->growth_bytes_per_second : 0;
    bool is_nodefs = strstr(pl_json_string_or(filesystem, "roles", ""), "nodefs");
    return sum_on(filesystem, row->item, "growthBytesPerSecond") +
           (is_nodefs ? pl_figure(row->item, "outsideGrowthBytesPerSecond") : 0);
}

static void weigh_disks(struct pl_row *row, const pl_json *node)
{
    PL_JSON_FOREACH (filesystem, pl_json_at(node, "filesystems")) {
        int64_t seconds = pl_seconds_to_fill(pl_room_on(filesystem), pace_on(filesystem, row));
        if (seconds < row->full_in_seconds) {
            row->full_in_seconds = seconds;
            row->disk_fills_first = true;
        }
    }
}

static int add_pod(struct pl_rows *rows, const pl_json *pod, const pl_json *node)
{
    struct pl_row *row = add_row(rows, pod, pod, "heldBytes");
    if (!row)
        return -ENOMEM;
    PL_JSON_FOREACH (scope, pl_json_at(pod, "scopes"))
        if (!is_in_memory(scope) &&
            pl_figure(scope, "heldBytes") > pl_figure(row->largest, "heldBytes"))
            row->largest = scope;
    row->growth_bytes_per_second += pl_figure(pod, "outsideGrowthBytesPerSecond");
    weigh_limits(row);
    weigh_disks(row, node);
    return 0;
}

static void forget(struct pl_table *table)
{
    pl_table_clear(table, NULL);
}

static int add_pods(struct pl_rows *rows, const pl_json *usage)
{
    PL_AUTO(forget) struct pl_table nodes = { 0 };

    PL_JSON_FOREACH (node, pl_json_at(usage, "nodes")) {
        const char *name = pl_json_string_or(node, "name", "");
        if (!pl_table_get(&nodes, name) && !pl_table_add(&nodes, name, (void *)node))
            return -ENOMEM;
    }
    PL_JSON_FOREACH (pod, pl_json_at(usage, "pods"))
        if (add_pod(rows, pod, pl_table_get(&nodes, pl_json_string(pod, "node"))) < 0)
            return -ENOMEM;
    return 0;
}

/* An agent lists growers only when it is asked about the whole node. */
static int add_strangers(struct pl_rows *rows, const pl_json *usage)
{
    PL_JSON_FOREACH (node, pl_json_at(usage, "nodes")) {
        PL_JSON_FOREACH (grower, pl_json_at(node, "growers")) {
            if (pl_json_string_is(grower, "kind", "pod"))
                continue;
            struct pl_row *row = add_row(rows, grower, grower, "grownBytes");
            if (!row)
                return -ENOMEM;
            row->namespace = "(node)";
            row->node = pl_json_string_or(node, "name", "");
            row->grower = grower;
            weigh_disks(row, node);
        }
    }
    return 0;
}

/* Every pod has several places, such as termination logs, that stay empty. */
static bool is_idle_place(const pl_json *item)
{
    return pl_json_at(item, "kind") && !pl_json_string_is(item, "kind", "emptyDir") &&
           !is_in_memory(item) && pl_figure(item, "peakBytes") == 0;
}

static int add_members(struct pl_rows *rows, const pl_json *usage, const char *list,
                       const char *used_key)
{
    PL_JSON_FOREACH (pod, pl_json_at(usage, "pods")) {
        PL_JSON_FOREACH (item, pl_json_at(pod, list)) {
            if (is_idle_place(item))
                continue;
            struct pl_row *row = add_row(rows, pod, item, used_key);
            if (!row)
                return -ENOMEM;
            if (pl_json_at(item, "limitBytes"))
                set_limit(row, pl_figure(item, "limitBytes"));
        }
    }
    return 0;
}

static int add_files(struct pl_rows *rows, const pl_json *files)
{
    PL_JSON_FOREACH (file, files)
        if (!add_row(rows, file, file, "bytes"))
            return -ENOMEM;
    return 0;
}

static int add_filesystems(struct pl_rows *rows, const pl_json *usage)
{
    /* The pods come node by node, in the order of the nodes. */
    const pl_json *first = pl_json_first(pl_json_at(usage, "pods"));

    PL_JSON_FOREACH (node, pl_json_at(usage, "nodes")) {
        const pl_json *end = first;
        while (end && pl_json_string_is(end, "node", pl_json_string_or(node, "name", "")))
            end = end->next;

        PL_JSON_FOREACH (filesystem, pl_json_at(node, "filesystems")) {
            struct pl_row *row = add_row(rows, node, filesystem, "podBytes");
            if (!row)
                return -ENOMEM;
            row->used_bytes += pl_figure(filesystem, "otherBytes");
            set_limit(row, row->used_bytes + pl_room_on(filesystem));
            PL_JSON_FOREACH (grower, pl_json_at(node, "growers"))
                if (!row->grower && lies_on(grower, filesystem))
                    row->grower = grower;
            for (const pl_json *pod = first; pod && pod != end; pod = pod->next)
                if (sum_on(filesystem, pod, "heldBytes") >
                    sum_on(filesystem, row->largest, "heldBytes"))
                    row->largest = pod;
        }
        first = end;
    }
    return 0;
}

static int compare_by(enum pl_order order, const struct pl_row *a, const struct pl_row *b)
{
    switch (order) {
    case PL_ORDER_LIMIT:
        return PL_COMPARE(b->limit, a->limit);
    case PL_ORDER_PERCENT:
        return PL_COMPARE(b->ratio, a->ratio);
    case PL_ORDER_GROWTH:
        return PL_COMPARE(b->growth_bytes_per_second, a->growth_bytes_per_second);
    case PL_ORDER_FULL:
        return PL_COMPARE(a->full_in_seconds, b->full_in_seconds);
    case PL_ORDER_INODES:
        return PL_COMPARE(pl_figure(b->item, "inodes"), pl_figure(a->item, "inodes"));
    case PL_ORDER_PEAK:
        return PL_COMPARE(pl_figure(b->item, "peakBytes"), pl_figure(a->item, "peakBytes"));
    case PL_ORDER_NAME:
        return strcmp(a->namespace, b->namespace) ?: strcmp(a->name, b->name);
    default:
        return PL_COMPARE(b->used_bytes, a->used_bytes);
    }
}

/* Ties fall the same way each time, so that a live view holds still. */
static int compare(const void *left, const void *right, void *order)
{
    const struct pl_row *a = left, *b = right;
    return compare_by(*(enum pl_order *)order, a, b) ?: compare_by(PL_ORDER_USED, a, b)
           ?: compare_by(PL_ORDER_NAME, a, b) ?: PL_COMPARE(a->position, b->position);
}

static int add_level(struct pl_rows *rows, const pl_json *source, enum pl_level level)
{
    switch (level) {
    case PL_LEVEL_CONTAINERS:
        return add_members(rows, source, "containers", "usedBytes");
    case PL_LEVEL_VOLUMES:
        return add_members(rows, source, "scopes", "heldBytes");
    case PL_LEVEL_FILES:
        return add_files(rows, source);
    case PL_LEVEL_NODES:
        return add_filesystems(rows, source);
    case PL_LEVEL_GROWERS:
        return add_pods(rows, source) ?: add_strangers(rows, source);
    default:
        return add_pods(rows, source);
    }
}

int pl_rows_build(const pl_json *source, enum pl_level level, enum pl_order order,
                  struct pl_rows *rows)
{
    int r = add_level(rows, source, level);
    if (r == 0 && rows->count > 0)
        qsort_r(rows->items, rows->count, sizeof(*rows->items), compare, &order);
    return r;
}

void pl_rows_done(struct pl_rows *rows)
{
    free(rows->items);
    *rows = (struct pl_rows){ 0 };
}
