#include <inttypes.h>

#include "api/grower.h"
#include "api/record.h"
#include "base/clock.h"
#include "base/text.h"
#include "inspect/node.h"
#include "inspect/tables.h"
#include "report/report.h"

#define INDENT 2
#define PODS_SHOWN 5
#define EVICTIONS_SHOWN 5

static const char *text_at(const pl_json *object, const char *path)
{
    return pl_json_string_or(object, path, "");
}

static void add_size(struct pl_grid *grid, int64_t bytes)
{
    pl_grid_add(grid, PL_TONE_PLAIN, "%s", pl_size_format(bytes).text);
}

static bool is_on(const pl_json *item, const char *device)
{
    return !device || pl_json_string_is(item, "device", device);
}

static bool has_any_on(const pl_json *items, const char *device)
{
    PL_JSON_FOREACH (item, items)
        if (is_on(item, device))
            return true;
    return false;
}

static void print_outlook(struct pl_terminal *terminal, const pl_json *fs, int64_t used_bytes)
{
    int64_t room = pl_room_on(fs), pace = pl_figure(fs, "growthBytesPerSecond");
    int64_t seconds = pl_seconds_to_fill(room, pace);

    pl_say(terminal, PL_TONE_HEADING, "Disk %s (%s)", text_at(fs, "device"), text_at(fs, "roles"));
    pl_say_line(terminal, " holds %s of %s.", pl_size_format(used_bytes).text,
                pl_size_format(pl_figure(fs, "capacityBytes")).text);
    if (room <= 0)
        pl_say_line(terminal, "It is past the kubelet's eviction threshold.");
    else if (seconds == PL_NEVER)
        pl_say_line(terminal, "It can take %s more before the kubelet evicts.",
                    pl_size_format(room).text);
    else
        pl_say_line(terminal, "It can take %s more before the kubelet evicts: %s, at %s/s.",
                    pl_size_format(room).text, pl_duration_format(seconds * PL_SECOND).text,
                    pl_size_format(pace).text);
}

static void print_split(struct pl_terminal *terminal, const pl_json *fs)
{
    static const char *const titles[PL_PART_COUNT] = {
        [PL_PART_RUNNING_PODS] = "Running pods",
        [PL_PART_FINISHED_PODS] = "Finished pods",
        [PL_PART_IMAGES] = "Images in use",
        [PL_PART_UNUSED_IMAGES] = "Images that the kubelet could delete",
        [PL_PART_DELETED_OPEN] = "Deleted files that are still open",
        [PL_PART_REST] = "The rest",
    };
    const pl_json *split = pl_json_at(fs, "split");
    struct pl_grid grid = { .indent = INDENT };
    int64_t used_bytes = 0;

    PL_JSON_FOREACH (part, split)
        used_bytes += pl_figure(part, "");
    print_outlook(terminal, fs,
                  split ? used_bytes : pl_figure(fs, "podBytes") + pl_figure(fs, "otherBytes"));
    if (!split)
        return;
    pl_grid_add_headings(&grid, (const char *[]){ "PART", ">SIZE", ">SHARE", NULL });
    for (enum pl_disk_part part = 0; part < PL_PART_COUNT; part++) {
        const pl_json *size = pl_json_at(split, pl_disk_part_name(part));
        if (!size)
            continue;
        pl_grid_add(&grid, PL_TONE_PLAIN, "%s", titles[part]);
        add_size(&grid, pl_figure(size, ""));
        pl_grid_add(&grid, PL_TONE_PLAIN, "%.0f%%",
                    100 * (double)pl_figure(size, "") / (double)pl_max(used_bytes, 1));
    }
    fputc('\n', terminal->out);
    pl_grid_print(&grid, terminal);
}

static const char *place_of(const pl_json *grower)
{
    if (!pl_json_string_is(grower, "kind", "pod"))
        return pl_json_string_or(grower, "directory", "the node's files");
    if (pl_figure(grower, "outsideBytes") * 2 <= pl_figure(grower, "grownBytes"))
        return "its own storage";
    return pl_json_string_or(grower, "directory", "a hostPath or local volume");
}

void pl_growers_print(struct pl_terminal *terminal, const pl_json *growers, const char *device)
{
    struct pl_grid grid = { .indent = INDENT };

    pl_grid_add_headings(&grid,
                         (const char *[]){ "GROWER", ">GROWTH", ">IN-10M", "MOSTLY-IN", NULL });
    PL_JSON_FOREACH (grower, growers) {
        if (!is_on(grower, device))
            continue;
        pl_grid_add(&grid, PL_TONE_PLAIN, "%s", pl_grower_format(grower).text);
        pl_tables_add_growth(&grid, pl_figure(grower, "growthBytesPerSecond"));
        add_size(&grid, pl_figure(grower, "grownBytes"));
        pl_grid_add(&grid, PL_TONE_PLAIN, "%s", place_of(grower));
    }
    pl_grid_print(&grid, terminal);
}

static void print_growing_files(struct pl_terminal *terminal, const pl_json *growers,
                                const char *device)
{
    struct pl_grid grid = { .indent = INDENT };
    bool has_begun = false;

    PL_JSON_FOREACH (grower, growers) {
        PL_JSON_FOREACH (file, is_on(grower, device) ? pl_json_at(grower, "files") : NULL) {
            if (!has_begun) {
                pl_say_section(terminal, "The files that grew most, outside pods' own storage");
                pl_grid_add_headings(&grid, (const char *[]){ "GROWER", ">SIZE", "PATH", NULL });
            }
            has_begun = true;
            pl_grid_add(&grid, PL_TONE_PLAIN, "%s", pl_grower_format(grower).text);
            add_size(&grid, pl_figure(file, "bytes"));
            pl_grid_add(&grid, PL_TONE_PLAIN, "%s%s", text_at(file, "path"),
                        pl_json_is_true(file, "unlinked") ? " (deleted)" : "");
        }
    }
    if (has_begun)
        pl_grid_print(&grid, terminal);
}

static void print_deleted_files(struct pl_terminal *terminal, const pl_json *files,
                                const char *device)
{
    struct pl_grid grid = { .indent = INDENT };

    pl_say_section(terminal, "Deleted files that are still open, outside pods' own storage");
    pl_grid_add_headings(&grid, (const char *[]){ "HELD-BY", ">SIZE", "PATH", NULL });
    PL_JSON_FOREACH (file, files) {
        if (!is_on(file, device))
            continue;
        pl_grid_add(&grid, PL_TONE_PLAIN, "%s(%" PRId64 ")", text_at(file, "holder.name"),
                    pl_figure(file, "holder.pid"));
        add_size(&grid, pl_figure(file, "bytes"));
        pl_grid_add(&grid, PL_TONE_PLAIN, "%s", text_at(file, "path"));
    }
    pl_grid_print(&grid, terminal);
}

static void print_disk(struct pl_terminal *terminal, const pl_json *explanation, const pl_json *fs)
{
    const pl_json *growers = pl_json_at(explanation, "growers");
    const pl_json *deleted = pl_json_at(explanation, "deletedFiles");
    const char *device = text_at(fs, "device");

    fputc('\n', terminal->out);
    print_split(terminal, fs);
    pl_say_section(terminal, "Who made it grow");
    if (has_any_on(growers, device))
        pl_growers_print(terminal, growers, device);
    else
        pl_say_line(terminal, "  Nobody was seen to add 1Mi in the last ten minutes.");
    print_growing_files(terminal, growers, device);
    if (has_any_on(deleted, device))
        print_deleted_files(terminal, deleted, device);
}

static void print_pods(struct pl_terminal *terminal, const pl_json *explanation)
{
    PL_AUTO(pl_rows_done) struct pl_rows rows = { 0 };
    struct pl_table_style style = { .namespaces = true, .indent = INDENT, .max_rows = PODS_SHOWN };
    PL_AUTO(pl_json_freep) pl_json *usage = NULL;
    struct pl_json_builder json = { 0 };

    pl_json_open_object(&json, NULL);
    pl_json_add_copy(&json, "pods", pl_json_at(explanation, "pods"));
    pl_json_open_array(&json, "nodes");
    pl_json_add_copy(&json, NULL, explanation);
    if (pl_json_finish(&json, &usage) < 0 ||
        pl_rows_build(usage, PL_LEVEL_PODS, PL_ORDER_USED, &rows) < 0) {
        terminal->error = -ENOMEM;
    } else if (rows.count > 0) {
        pl_say_section(terminal, "Its largest pods");
        pl_tables_print(terminal, &rows, PL_LEVEL_PODS, style);
    }
}

static const char *evictor_of(const pl_json *record)
{
    if (pl_json_string_is(record, "outcome", PL_OUTCOME_BY_KUBELET))
        return "the kubelet";
    return pl_json_string_is(record, "outcome", "observed") ? "nobody (observed)" : "Plimsoll";
}

static void print_evictions(struct pl_terminal *terminal, const pl_json *records, int64_t now_ns)
{
    struct pl_grid grid = { .indent = INDENT };
    int count = 0;

    pl_say_section(terminal, "Its latest evictions");
    pl_grid_add_headings(
        &grid, (const char *[]){ ">AGO", "POD", "BY", "CAUSE", ">HELD", "FILLED-BY", NULL });
    for (const pl_json *record = pl_json_first(records); record && count++ < EVICTIONS_SHOWN;
         record = record->next) {
        const pl_json *grower = pl_json_first(pl_json_at(record, PL_RECORD_GROWERS));
        int64_t time_ns = now_ns;
        pl_time_parse(text_at(record, "time"), &time_ns);
        pl_grid_add(&grid, PL_TONE_PLAIN, "%s",
                    pl_duration_format(pl_max(now_ns - pl_max(time_ns, 0), 0)).text);
        pl_grid_add(&grid, PL_TONE_PLAIN, "%s/%s", text_at(record, "namespace"),
                    text_at(record, "pod"));
        pl_grid_add(&grid, PL_TONE_PLAIN, "%s", evictor_of(record));
        pl_tables_add_place(&grid, record, "cause", "subject");
        add_size(&grid, pl_figure(record, "totalBytes"));
        pl_grid_add(&grid, PL_TONE_PLAIN, "%s", grower ? pl_grower_format(grower).text : "-");
    }
    pl_grid_print(&grid, terminal);
}

void pl_node_explanation_print(struct pl_terminal *terminal, const pl_json *explanation,
                               int64_t now_ns)
{
    const pl_json *evictions = pl_json_at(explanation, "evictions");
    const pl_json *notes = pl_json_at(explanation, "notes");

    pl_say(terminal, PL_TONE_HEADING, "Node %s", text_at(explanation, "name"));
    pl_say_line(terminal, " is in mode %s.", text_at(explanation, "mode"));
    PL_JSON_FOREACH (fs, pl_json_at(explanation, "filesystems"))
        print_disk(terminal, explanation, fs);
    print_pods(terminal, explanation);
    if (pl_json_first(evictions))
        print_evictions(terminal, evictions, now_ns);
    if (pl_json_first(notes))
        pl_say_section(terminal, "Missing from this account");
    PL_JSON_FOREACH (note, notes)
        pl_say_line(terminal, "  %s", text_at(note, ""));
}
