#include "inspect/explanation_print.h"

#include <inttypes.h>
#include <string.h>

#include "api/figures.h"
#include "api/record.h"
#include "base/clock.h"
#include "base/text.h"
#include "history/summary.h"
#include "inspect/node.h"
#include "inspect/tables.h"

#define INDENT 2
#define MAX_FILES 10

static const char *text_at(const pl_json *object, const char *path)
{
    return pl_json_string_or(object, path, "");
}

static struct pl_quantity_text size_at(const pl_json *object, const char *path)
{
    return pl_size_format(pl_figure(object, path));
}

static void print_rows(struct pl_terminal *terminal, const pl_json *source, enum pl_level level)
{
    PL_AUTO(pl_rows_done) struct pl_rows rows = { 0 };
    struct pl_table_style style = { .one_pod = true,
                                    .indent = INDENT,
                                    .max_rows = level == PL_LEVEL_FILES ? MAX_FILES : 0 };
    if (pl_rows_build(source, level, PL_ORDER_USED, &rows) < 0)
        terminal->error = -ENOMEM;
    else
        pl_tables_print(terminal, &rows, level, style);
}

static void print_files(struct pl_terminal *terminal, const char *title, const pl_json *files)
{
    if (!pl_json_first(files))
        return;
    pl_say_section(terminal, title);
    print_rows(terminal, files, PL_LEVEL_FILES);
}

/* ---- The pod as it is ---- */

static void print_opening(struct pl_terminal *terminal, const pl_json *explanation)
{
    const char *node = pl_json_string(explanation, "node");

    pl_say(terminal, PL_TONE_HEADING, "Pod %s/%s", text_at(explanation, "namespace"),
           text_at(explanation, "name"));
    if (pl_json_is_true(explanation, "exists"))
        pl_say_line(terminal, " is %s%s%s.", pl_json_string_or(explanation, "phase", "running"),
                    node ? " on node " : ", with no node yet", node ?: "");
    else if (pl_json_at(explanation, "exists"))
        pl_say_line(terminal, " is gone.");
    else
        pl_say_line(terminal, " is not running on this node.");
    if (pl_json_at(explanation, "replaceAfter"))
        pl_say_line(
            terminal,
            "Its workload keeps being evicted, so it is stopped, and is not replaced until %s.",
            text_at(explanation, "replaceAfter"));
}

static struct pl_time_text age_at(const pl_json *object, const char *path, int64_t now_ns)
{
    int64_t time_ns = now_ns;
    pl_time_parse(text_at(object, path), &time_ns);
    return pl_duration_format(pl_max(1, (now_ns - time_ns) / PL_SECOND) * PL_SECOND);
}

static void print_past(struct pl_terminal *terminal, const pl_json *explanation, int64_t now_ns)
{
    const pl_json *past = pl_json_at(explanation, "history");

    if (pl_json_at(past, "endedAt"))
        pl_say_line(terminal, "It ended %s ago, and had %s %s.",
                    age_at(past, "endedAt", now_ns).text,
                    pl_json_at(past, "atLeast") ? "reached at least" : "peaked at",
                    size_at(past, "peakBytes").text);
    if (pl_json_at(explanation, "workload"))
        pl_say_line(terminal, "`plimsoll recommend -n %s '%s/%s'` says what its workload needs.",
                    text_at(explanation, "namespace"), text_at(explanation, "workload.kind"),
                    text_at(explanation, "workload.name"));
}

static const char *meaning_of_mode(const pl_json *usage)
{
    if (pl_json_string_is(usage, "mode", "enforce"))
        return "Its limits are enforced";
    if (pl_json_string_is(usage, "mode", "observe"))
        return "Its limits are only observed";
    return "Its limits are not enforced";
}

static void print_refusals(struct pl_terminal *terminal, const pl_json *usage)
{
    if (pl_json_at(usage, "whyNoRefusal"))
        pl_say_line(terminal, "It asks for failed writes, but would be evicted instead: %s.",
                    text_at(usage, "whyNoRefusal"));
    else if (pl_json_at(usage, "errno"))
        pl_say_line(terminal,
                    "A call that would pass a quota fails with %s. %" PRId64 " %s so far.",
                    text_at(usage, "errno"), pl_figure(usage, "refusals"),
                    pl_figure(usage, "refusals") == 1 ? "has" : "have");
}

static void print_standing(struct pl_terminal *terminal, const pl_json *usage)
{
    pl_say_line(terminal,
                "It holds %s of disk. %s of that counts as its usage; the kubelet would count %s.",
                size_at(usage, "heldBytes").text, size_at(usage, "usedBytes").text,
                size_at(usage, "kubeletBytes").text);
    if (pl_is_scanning(usage))
        pl_say_line(terminal, "Its files are still being scanned, so it may hold more.");
    if (pl_figure(usage, "unlinkedBytes") > 0)
        pl_say_line(terminal,
                    "%s is in files that are deleted but still open, which du does not show.",
                    size_at(usage, "unlinkedBytes").text);
    if (pl_figure(usage, "outsideBytes") > 0)
        pl_say_line(terminal,
                    "In the last ten minutes it also wrote %s to hostPaths or local volumes, which "
                    "no limit counts.",
                    size_at(usage, "outsideBytes").text);
    pl_say_line(terminal, "%s (mode %s: %s).", meaning_of_mode(usage), text_at(usage, "mode"),
                text_at(usage, "modeReason"));
    print_refusals(terminal, usage);
    if (pl_json_at(usage, "blocker"))
        pl_say_line(terminal, "%s defers its eviction, up to twice the limit.",
                    text_at(usage, "blocker"));
    if (pl_json_string_is(usage, "state", "evicting"))
        pl_say_line(terminal, "It is being evicted.");
}

static void add_if_any(struct pl_grid *grid, const pl_json *limit, const char *key)
{
    pl_grid_add(grid, PL_TONE_PLAIN, "%s",
                pl_json_at(limit, key) ? pl_tables_amount(limit, key).text : "-");
}

static void add_standing(struct pl_grid *grid, const pl_json *limit)
{
    int64_t value = pl_figure(limit, "limit"), used = pl_figure(limit, "used");

    pl_grid_add(grid, PL_TONE_PLAIN, "%s", pl_tables_amount(limit, "used").text);
    pl_tables_add_percent(grid, pl_figures_ratio(used, value));
    pl_grid_add(grid, PL_TONE_PLAIN, "%s", pl_tables_amount(limit, "peak").text);
    pl_tables_add_time(grid, pl_limit_full_in_seconds(limit), "");
    add_if_any(grid, limit, "fence");
}

static bool has_quota(const pl_json *limits)
{
    PL_JSON_FOREACH (limit, limits)
        if (pl_json_at(limit, "quota"))
            return true;
    return false;
}

static void print_limits(struct pl_terminal *terminal, const pl_json *limits, bool measured)
{
    pl_say_section(terminal, "Limits");
    if (!pl_json_first(limits)) {
        pl_say_line(
            terminal,
            "  None. Set resources.limits.ephemeral-storage, or a sizeLimit on each emptyDir.");
        return;
    }

    struct pl_grid grid = { .indent = INDENT };
    pl_grid_add_headings(&grid, (const char *[]){ "OF", ">LIMIT", NULL });
    if (measured)
        pl_grid_add_headings(
            &grid, (const char *[]){ ">USED", ">USE%", ">PEAK", ">FULL-IN", ">KILLED-AT", NULL });
    bool with_quotas = has_quota(limits);
    if (with_quotas)
        pl_grid_add_headings(&grid, (const char *[]){ ">QUOTA", ">REFUSED", NULL });
    pl_grid_add_heading(&grid, "WORKED-OUT-FROM");
    PL_JSON_FOREACH (limit, limits) {
        pl_tables_add_place(&grid, limit, "cause", "subject");
        pl_grid_add(&grid, PL_TONE_PLAIN, "%s", pl_tables_amount(limit, "limit").text);
        if (measured)
            add_standing(&grid, limit);
        if (with_quotas) {
            add_if_any(&grid, limit, "quota");
            pl_grid_add(&grid, PL_TONE_PLAIN, "%" PRId64, pl_figure(limit, "refusals"));
        }
        pl_grid_add(&grid, PL_TONE_PLAIN, "%s", text_at(limit, "derivation"));
    }
    pl_grid_print(&grid, terminal);
}

static void print_places(struct pl_terminal *terminal, const pl_json *usage)
{
    PL_AUTO(pl_json_freep) pl_json *source = NULL;
    struct pl_json_builder json = { 0 };
    pl_json_open_object(&json, NULL);
    pl_json_open_array(&json, "pods");
    pl_json_add_copy(&json, NULL, usage);
    if (pl_json_finish(&json, &source) < 0)
        terminal->error = -ENOMEM;

    pl_say_section(terminal, "Where it is");
    print_rows(terminal, source, PL_LEVEL_VOLUMES);
    PL_JSON_FOREACH (scope, pl_json_at(usage, "scopes"))
        if (pl_json_at(scope, "whyWalked") && !pl_json_string_is(scope, "kind", "memoryEmptyDir"))
            pl_say_line(terminal, "  %s/%s is walked: %s.", text_at(scope, "kind"),
                        text_at(scope, "name"), text_at(scope, "whyWalked"));
}

/* ---- Evictions ---- */

static bool is_by_kubelet(const pl_json *record)
{
    return pl_json_string_is(record, "outcome", PL_OUTCOME_BY_KUBELET);
}

static void print_verdict(struct pl_terminal *terminal, const pl_json *record, const char *who,
                          int64_t now_ns)
{
    bool observed = pl_json_string_is(record, "outcome", "observed");
    const char *message = text_at(record, "message");
    int64_t time_ns = now_ns;
    pl_time_parse(text_at(record, "time"), &time_ns);

    fputc('\n', terminal->out);
    pl_say(terminal, observed ? PL_TONE_WARNING : PL_TONE_BAD, "%s %s", who,
           observed ? "would have been evicted" : "was evicted");
    pl_say_line(terminal,
                "%s from node %s at %s, %s ago:", is_by_kubelet(record) ? " by the kubelet" : "",
                text_at(record, "node"), pl_time_format(time_ns).text,
                pl_duration_format(pl_max(now_ns - pl_max(time_ns, 0), 0)).text);
    pl_say_line(terminal, "  %.*s", (int)strlen(message) - pl_text_ends_with(message, " "),
                message);
}

/* The bytes of its logs, if they are most of what passed the limit. Otherwise 0. */
static int64_t logs_to_blame(const pl_json *record)
{
    bool is_of_pod = pl_json_string_is(record, "cause", "pod");
    int64_t bytes = 0;

    if (!is_of_pod && !pl_json_string_is(record, "cause", "container"))
        return 0;
    PL_JSON_FOREACH (part, pl_json_at(record, "parts"))
        if (pl_json_string_is(part, "kind", "logs") &&
            (is_of_pod || pl_json_string_is(part, "name", text_at(record, "subject"))))
            bytes += pl_max(pl_figure(part, "bytes"), pl_figure(part, "peakBytes"));
    return bytes > pl_figure(record, "used") / 2 ? pl_min(bytes, pl_figure(record, "used")) : 0;
}

static void print_log_retention(struct pl_terminal *terminal, const pl_json *record,
                                int64_t known_bytes)
{
    int64_t logs_bytes = logs_to_blame(record);
    int64_t retention_bytes = known_bytes ?: PL_DEFAULT_LOG_RETENTION_BYTES;
    int64_t room_bytes = pl_figure(record, "limit") - (pl_figure(record, "used") - logs_bytes);

    if (logs_bytes == 0)
        return;
    pl_say_line(terminal, "  %s of that was its logs, which count against the limit.",
                pl_size_format(logs_bytes).text);
    if (room_bytes < retention_bytes)
        pl_say_line(terminal,
                    "  The limit %s the node's log retention, %s%s for each container, so a pod "
                    "that keeps logging is evicted.",
                    pl_figure(record, "limit") < retention_bytes ? "is below" : "leaves less than",
                    known_bytes ? "" : "by default ", pl_size_format(retention_bytes).text);
    else
        pl_say_line(terminal, "  It logged faster than the kubelet rotates logs down to %s.",
                    pl_size_format(retention_bytes).text);
}

static void print_circumstances(struct pl_terminal *terminal, const pl_json *record)
{
    bool observed = pl_json_string_is(record, "outcome", "observed");

    if (pl_json_at(record, "callBytes"))
        pl_say_line(
            terminal,
            "  One call asked for %s more, against a limit of %s. None of it reached the disk.",
            size_at(record, "callBytes").text, size_at(record, "limit").text);
    else if (!pl_text_after(text_at(record, "cause"), "node"))
        pl_say_line(terminal, "  It had reached %s, against a limit of %s.",
                    pl_tables_amount(record, "used").text, pl_tables_amount(record, "limit").text);
    else if (is_by_kubelet(record))
        pl_say_line(terminal, "  By Plimsoll's last count, it held %s in %" PRId64 " inodes.",
                    size_at(record, "totalBytes").text, pl_figure(record, "inodes"));
    if (pl_json_at(record, "outsideBytes"))
        pl_say_line(
            terminal,
            "  It had lately written %s to hostPaths or local volumes, which stays on the node.",
            size_at(record, "outsideBytes").text);
    /* The runtime writes logs, and is not to blame for them. */
    if (pl_json_at(record, "writer") && !logs_to_blame(record))
        pl_say_line(terminal, "  The writer was %s (PID %" PRId64 " on the node)%s.",
                    text_at(record, "writer.name"), pl_figure(record, "writer.pid"),
                    pl_json_is_true(record, "fenced") && !observed ? ", and the fence stopped it"
                                                                   : "");
    if (pl_json_at(record, "whyNotRefused"))
        pl_say_line(terminal, "  Its writes were not refused: %s.",
                    text_at(record, "whyNotRefused"));
    if (pl_figure(record, "unlinkedBytes") > 0)
        pl_say_line(terminal,
                    "  %s was in files that were deleted but still open, which du and the kubelet "
                    "do not see.",
                    size_at(record, "unlinkedBytes").text);
    if (observed)
        pl_say_line(terminal, "  It was left running, because the mode is observe.");
    if (pl_json_at(record, "count"))
        pl_say_line(terminal, "  That makes %" PRId64 " pods of %s on this node since %s.",
                    pl_figure(record, "count"), text_at(record, "workload"),
                    text_at(record, "firstTime"));
}

static void print_remedy(struct pl_terminal *terminal, const pl_json *record)
{
    const char *cause = text_at(record, "cause"), *subject = text_at(record, "subject");

    if (pl_text_equal(cause, "emptyDir"))
        pl_say_line(terminal, "  If it needs that much, raise the sizeLimit of volume %s.",
                    subject);
    else if (pl_text_equal(cause, "container"))
        pl_say_line(terminal,
                    "  If it needs that much, raise the ephemeral-storage limit of container %s.",
                    subject);
    else if (pl_text_equal(cause, "pod"))
        pl_say_line(terminal, "  If it needs that much, raise its containers' ephemeral-storage "
                              "limits, which cover emptyDirs too.");
    else if (pl_text_equal(cause, "inodes"))
        pl_say_line(terminal, "  If it needs that many, raise the agent's --pod-inode-limit.");
    else
        pl_say_line(terminal, "  If it needs that much, request it as ephemeral-storage, so that "
                              "it goes to a node with room.");
}

static void print_scopes(struct pl_terminal *terminal, const pl_json *parts)
{
    struct pl_grid grid = { .indent = INDENT };

    pl_say_section(terminal, "Where it was");
    pl_grid_add_headings(&grid, (const char *[]){ "PLACE", ">USED", ">PEAK", ">UNLINKED", ">INODES",
                                                  "COUNTED", NULL });
    PL_JSON_FOREACH (part, parts) {
        if (pl_figure(part, "peakBytes") == 0 && pl_figure(part, "inodes") <= 1)
            continue;
        pl_tables_add_place(&grid, part, "kind", "name");
        pl_grid_add(&grid, PL_TONE_PLAIN, "%s", size_at(part, "bytes").text);
        pl_grid_add(&grid, PL_TONE_PLAIN, "%s", size_at(part, "peakBytes").text);
        pl_grid_add(&grid, PL_TONE_PLAIN, "%s", size_at(part, "unlinkedBytes").text);
        pl_grid_add(&grid, PL_TONE_PLAIN, "%" PRId64, pl_figure(part, "inodes"));
        pl_grid_add(&grid, PL_TONE_PLAIN, "%s", pl_json_is_true(part, "enforced") ? "yes" : "no");
    }
    pl_grid_print(&grid, terminal);
}

static void print_evictions(struct pl_terminal *terminal, const pl_json *explanation,
                            int64_t now_ns)
{
    const pl_json *records = pl_json_at(explanation, "evictions");
    const char *uid = pl_json_string(explanation, "uid") ?: text_at(pl_json_first(records), "uid");

    /* A StatefulSet's pod can be evicted over and over. Only the last time is told in full. */
    PL_JSON_FOREACH (record, records) {
        print_verdict(terminal, record,
                      pl_json_string_is(record, "uid", uid) ? "It" : "An earlier pod of this name",
                      now_ns);
        if (record != pl_json_first(records))
            continue;
        print_circumstances(terminal, record);
        print_log_retention(terminal, record, pl_figure(explanation, "logRetentionBytes"));
        print_remedy(terminal, record);
        print_scopes(terminal, pl_json_at(record, "parts"));
        print_files(terminal, "Its largest files then", pl_json_at(record, "largestFiles"));
        if (pl_json_first(pl_json_at(record, PL_RECORD_GROWERS))) {
            pl_say_section(terminal, "Who filled the disk");
            pl_growers_print(terminal, pl_json_at(record, PL_RECORD_GROWERS), NULL);
        }
    }
    bool is_told = is_by_kubelet(pl_json_first(records)) &&
                   pl_json_string_is(pl_json_first(records), "uid", uid);
    if (pl_json_at(explanation, "otherEviction") && !is_told) {
        pl_say_section(terminal, "It was evicted, but not by Plimsoll:");
        pl_say_line(terminal, "  %s", text_at(explanation, "otherEviction"));
    }
}

void pl_workload_evictions_print(struct pl_terminal *terminal, const pl_json *story, int64_t now_ns)
{
    PL_JSON_FOREACH (record, pl_json_at(story, "evictions")) {
        struct pl_error who;
        pl_error_set(&who, 0, "Pod %s", text_at(record, "pod"));
        print_verdict(terminal, record, who.text, now_ns);
        print_circumstances(terminal, record);
        print_log_retention(terminal, record, pl_figure(story, "logRetentionBytes"));
    }
}

void pl_explanation_print(struct pl_terminal *terminal, const pl_json *explanation, int64_t now_ns)
{
    const pl_json *usage = pl_json_at(explanation, "usage"),
                  *limits = pl_json_at(explanation, "limits");

    print_opening(terminal, explanation);
    print_past(terminal, explanation, now_ns);
    bool is_running = usage && !pl_is_finished(usage);
    if (usage && !is_running) {
        pl_say_line(terminal, "It has finished, and holds %s of disk until it is deleted.",
                    size_at(usage, "heldBytes").text);
        print_places(terminal, usage);
    } else if (usage) {
        if (pl_json_at(usage, "observedAt"))
            pl_say_line(terminal, "By its workload's history, it held %s of disk %s ago.",
                        size_at(usage, "usedBytes").text, age_at(usage, "observedAt", now_ns).text);
        else
            print_standing(terminal, usage);
        print_limits(terminal, limits, true);
        print_places(terminal, usage);
        print_files(terminal, "Its largest files", pl_json_at(explanation, "files"));
    }
    print_evictions(terminal, explanation, now_ns);
    if (limits && !is_running)
        print_limits(terminal, limits, false);

    if (pl_json_first(pl_json_at(explanation, "notes")))
        pl_say_section(terminal, "Missing from this account");
    PL_JSON_FOREACH (note, pl_json_at(explanation, "notes"))
        pl_say_line(terminal, "  %s", text_at(note, ""));
}
