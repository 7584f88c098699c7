#include "inspect/tables.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

#define BAR_WIDTH 12
/* In a window narrower than this, bars are half as wide. */
#define ROOMY_WIDTH 110
#define WARNING_RATIO 0.85
#define SOON_SECONDS 600

enum when {
    ALWAYS,
    WITH_NAMESPACES,
    WITH_MANY_PODS,
    WITH_BARS,
    /* A narrow window does without the columns from the first of these on. */
    WITH_ROOM,
    WITH_ALL_PODS,
    WITH_PEAKS,
    WHEN_WIDE,
};

struct column {
    const char *heading;
    enum when when;
    void (*add)(struct pl_grid *grid, const struct pl_row *row, const char *key);
    const char *key; /* in the row's item */
};

static enum pl_tone tone_of(double ratio)
{
    return ratio > 1 ? PL_TONE_BAD : ratio > WARNING_RATIO ? PL_TONE_WARNING : PL_TONE_GOOD;
}

static void add_plain(struct pl_grid *grid, const char *text)
{
    pl_grid_add(grid, PL_TONE_PLAIN, "%s", text ?: "-");
}

void pl_tables_add_place(struct pl_grid *grid, const pl_json *item, const char *kind_key,
                         const char *name_key)
{
    const char *name = pl_json_string(item, name_key);
    pl_grid_add(grid, PL_TONE_PLAIN, "%s%s%s", pl_json_string_or(item, kind_key, "-"),
                name ? "/" : "", name ?: "");
}

/* Rounded down, so that 100% is never shown too early. */
void pl_tables_add_percent(struct pl_grid *grid, double ratio)
{
    if (ratio < 0)
        add_plain(grid, NULL);
    else if (ratio >= 10)
        pl_grid_add(grid, PL_TONE_BAD, ">999%%");
    else
        pl_grid_add(grid, tone_of(ratio), "%.0f%%", floor(ratio * 100 + 1e-9));
}

void pl_tables_add_growth(struct pl_grid *grid, int64_t bytes_per_second)
{
    if (bytes_per_second == 0)
        add_plain(grid, NULL);
    else
        pl_grid_add(grid, PL_TONE_PLAIN, "%s%s/s", bytes_per_second > 0 ? "+" : "",
                    pl_size_format(bytes_per_second).text);
}

void pl_tables_add_time(struct pl_grid *grid, int64_t seconds, const char *suffix)
{
    if (seconds == PL_NEVER)
        add_plain(grid, NULL);
    else
        pl_grid_add(grid, seconds < SOON_SECONDS ? PL_TONE_WARNING : PL_TONE_PLAIN, "%s%s",
                    seconds ? pl_duration_format(seconds * PL_SECOND).text : "now", suffix);
}

struct pl_quantity_text pl_tables_amount(const pl_json *limit, const char *key)
{
    struct pl_quantity_text text = pl_size_format(pl_figure(limit, key));
    if (pl_json_string_is(limit, "cause", "inodes") ||
        pl_json_string_is(limit, "cause", "nodeInodes"))
        snprintf(text.text, sizeof(text.text), "%" PRId64, pl_figure(limit, key));
    return text;
}

/* A history has fewer figures than an agent. */
static bool is_unrecorded(const struct pl_row *row, const char *key)
{
    return !pl_json_at(row->item, key);
}

#define CELL(name)                                                                                 \
    static void name(struct pl_grid *grid, const struct pl_row *row,                               \
                     __attribute__((unused)) const char *key)

CELL(namespace)
{
    add_plain(grid, row->namespace);
}

CELL(name)
{
    add_plain(grid, row->name);
}

CELL(node)
{
    add_plain(grid, row->node);
}

CELL(text)
{
    add_plain(grid, pl_json_string(row->item, key));
}

CELL(size)
{
    add_plain(grid,
              is_unrecorded(row, key) ? NULL : pl_size_format(pl_figure(row->item, key)).text);
}

CELL(number)
{
    if (is_unrecorded(row, key))
        add_plain(grid, NULL);
    else
        pl_grid_add(grid, PL_TONE_PLAIN, "%" PRId64, pl_figure(row->item, key));
}

CELL(yes_or_no)
{
    add_plain(grid, pl_json_is_true(row->item, key) ? "yes" : "no");
}

CELL(used)
{
    add_plain(grid, pl_size_format(row->used_bytes).text);
}

CELL(limit)
{
    if (row->nearest)
        add_plain(grid, pl_tables_amount(row->nearest, "limit").text);
    else
        add_plain(grid, row->limit == PL_UNLIMITED ? NULL : pl_size_format(row->limit).text);
}

CELL(percent)
{
    pl_tables_add_percent(grid, row->ratio);
}

CELL(bar)
{
    char marks[BAR_WIDTH + 1] = "";
    if (row->ratio < 0) {
        add_plain(grid, "");
        return;
    }
    int width = grid->max_width < ROOMY_WIDTH ? BAR_WIDTH / 2 : BAR_WIDTH;
    memset(marks, '|', (size_t)lround(fmin(row->ratio, 1) * width));
    pl_grid_add(grid, tone_of(row->ratio), "[%-*s]", width, marks);
}

CELL(growth)
{
    pl_tables_add_growth(grid, row->growth_bytes_per_second);
}

CELL(full_in)
{
    pl_tables_add_time(grid, row->full_in_seconds, row->disk_fills_first ? "(disk)" : "");
}

CELL(state)
{
    const char *word = pl_json_string_or(row->item, row->grower ? "kind" : "state", "-");
    bool is_calm = pl_text_equal(word, "ok") || pl_is_finished(row->item) || row->grower;
    enum pl_tone tone = pl_text_equal(word, "warning") ? PL_TONE_WARNING : PL_TONE_BAD;
    pl_grid_add(grid, is_calm ? PL_TONE_PLAIN : tone, "%s", word);
}

CELL(limited_by)
{
    pl_tables_add_place(grid, row->nearest, "cause", "subject");
}

CELL(place)
{
    pl_tables_add_place(grid, row->item, "kind", "name");
}

CELL(mostly_in)
{
    if (pl_figure(row->item, "outsideBytes") > row->used_bytes && !row->grower)
        add_plain(grid, "hostPath");
    else
        pl_tables_add_place(grid, row->largest, "kind", "name");
}

CELL(largest_pod)
{
    pl_tables_add_place(grid, row->largest, "namespace", "name");
}

CELL(grower)
{
    const char *prefix = pl_json_at(row->grower, "namespace") ? "namespace" : "kind";
    pl_tables_add_place(grid, row->grower, prefix, "name");
}

CELL(pod_meter)
{
    bool probed = false, walked = false;
    PL_JSON_FOREACH (scope, pl_json_at(row->item, "scopes")) {
        if (pl_json_string_is(scope, "kind", "memoryEmptyDir"))
            continue;
        probed |= pl_json_string_is(scope, "meter", "bpf");
        walked |= pl_json_string_is(scope, "meter", "walk");
    }
    add_plain(grid, probed && walked ? "mixed" : probed ? "bpf" : walked ? "walk" : NULL);
}

CELL(holder)
{
    if (pl_json_at(row->item, "holder"))
        pl_grid_add(grid, PL_TONE_WARNING, "%s(%" PRId64 ")",
                    pl_json_string_or(row->item, "holder.name", ""),
                    pl_figure(row->item, "holder.pid"));
    else
        add_plain(grid, NULL);
}

// clang-format off
#define WHOSE(heading) { "~NAMESPACE", WITH_NAMESPACES, namespace, NULL },                         \
    { heading, WITH_MANY_PODS, name, NULL }
#define PACE { ">USE%", ALWAYS, percent, NULL }, { "", WITH_BARS, bar, NULL },                     \
    { ">GROWTH", ALWAYS, growth, NULL }, { ">FULL-IN", ALWAYS, full_in, NULL }
#define USE { ">USED", ALWAYS, used, NULL }, { ">LIMIT", ALWAYS, limit, NULL }, PACE
#define EXTENT { ">PEAK", WITH_PEAKS, size, "peakBytes" }, { ">INODES", WHEN_WIDE, number, "inodes" }
#define WHERE { "NODE", WHEN_WIDE, node, NULL }

static const struct column layouts[][PL_GRID_COLUMNS] = {
    [PL_LEVEL_PODS] = {
        WHOSE("~NAME"), USE,
        { "STATE", WITH_ROOM, state, NULL },
        { "~LIMITED-BY", WITH_ROOM, limited_by, NULL },
        { "~MOSTLY-IN", WITH_ROOM, mostly_in, NULL },
        { ">ENFORCED", WHEN_WIDE, size, "usedBytes" },
        { ">KUBELET", WHEN_WIDE, size, "kubeletBytes" },
        { ">UNLINKED", WHEN_WIDE, size, "unlinkedBytes" },
        EXTENT,
        { "METER", WHEN_WIDE, pod_meter, NULL },
        { "MODE", WHEN_WIDE, text, "mode" },
        WHERE,
    },
    [PL_LEVEL_CONTAINERS] = {
        WHOSE("~POD"), { "~CONTAINER", ALWAYS, text, "name" }, USE, EXTENT,
        { "RUNNING", WHEN_WIDE, yes_or_no, "running" },
        WHERE,
    },
    [PL_LEVEL_VOLUMES] = {
        WHOSE("~POD"), { "~PLACE", ALWAYS, place, NULL }, USE,
        { ">UNLINKED", WITH_ROOM, size, "unlinkedBytes" },
        { "METER", WITH_ROOM, text, "meter" },
        { ">ENFORCED", WHEN_WIDE, size, "usedBytes" },
        { ">KUBELET", WHEN_WIDE, size, "kubeletBytes" },
        EXTENT, WHERE,
        { "WHY-WALKED", WHEN_WIDE, text, "whyWalked" },
    },
    [PL_LEVEL_FILES] = {
        WHOSE("POD"), WHERE,
        { ">SIZE", ALWAYS, used, NULL },
        { "PLACE", ALWAYS, text, "part" },
        { "UNLINKED", ALWAYS, yes_or_no, "unlinked" },
        { "HELD-BY", ALWAYS, holder, NULL },
        { "PATH", ALWAYS, text, "path" },
    },
    [PL_LEVEL_NODES] = {
        { "~NODE", ALWAYS, name, NULL },
        { ">USED", ALWAYS, used, NULL },
        { ">EVICTS-AT", ALWAYS, limit, NULL },
        PACE,
        { ">PODS", WITH_ROOM, size, "podBytes" },
        { ">OTHER", WITH_ROOM, size, "otherBytes" },
        { "DISK", WITH_ROOM, text, "roles" },
        { "~LARGEST-POD", WITH_ALL_PODS, largest_pod, NULL },
        { "~TOP-GROWER", WITH_ALL_PODS, grower, NULL },
        { ">CAPACITY", WHEN_WIDE, size, "capacityBytes" },
        { ">PROMISED", WHEN_WIDE, size, "promisedBytes" },
        { ">INODES", WHEN_WIDE, number, "inodes" },
        { "DEVICE", WHEN_WIDE, text, "device" },
        { ">RUNNING", WHEN_WIDE, size, "split.runningPods" },
        { ">FINISHED", WHEN_WIDE, size, "split.finishedPods" },
        { ">IMAGES", WHEN_WIDE, size, "split.imagesInUse" },
        { ">UNUSED-IMAGES", WHEN_WIDE, size, "split.unusedImages" },
        { ">DELETED-OPEN", WHEN_WIDE, size, "split.deletedOpen" },
        { ">REST", WHEN_WIDE, size, "split.rest" },
    },
};
// clang-format on

void pl_tables_print(struct pl_terminal *terminal, const struct pl_rows *rows, enum pl_level level,
                     struct pl_table_style style)
{
    const bool shown[] = {
        [ALWAYS] = true,
        [WITH_NAMESPACES] = style.namespaces,
        [WITH_MANY_PODS] = !style.one_pod,
        [WITH_BARS] = style.bars,
        [WITH_ROOM] = true,
        [WITH_ALL_PODS] = !style.some_pods,
        [WITH_PEAKS] = style.wide || style.peaks,
        [WHEN_WIDE] = style.wide,
    };
    size_t count = style.max_rows && style.max_rows < rows->count ? style.max_rows : rows->count;
    const struct column *layout = layouts[level == PL_LEVEL_GROWERS ? PL_LEVEL_PODS : level];
    struct pl_grid grid = { .indent = style.indent, .max_width = style.max_width };

    for (const struct column *column = layout; column->heading; column++) {
        if (shown[column->when])
            pl_grid_add_heading(&grid, column->heading);
        if (column->when < WITH_ROOM)
            grid.essential_columns = grid.column_count;
    }
    for (size_t i = 0; i < count; i++)
        for (const struct column *column = layout; column->heading; column++)
            if (shown[column->when])
                column->add(&grid, &rows->items[i], column->key);
    pl_grid_print(&grid, terminal);
}
