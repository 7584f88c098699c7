#include "controller/historian.h"

#include <event2/event.h>
#include <string.h>

#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "base/timer.h"
#include "controller/owners.h"
#include "kube/watch.h"
#include "report/report.h"

/* Both kinds are large, and a parsed page is several times its text. */
#define SMALL_PAGES "?limit=100"
#define FLUSH_ROUNDS 5

/* The pods of a workload whose topmost controller is still being looked for. */
struct unplaced {
    struct pl_historian *historian;
    const char *key;
    struct unplaced_pod {
        struct pl_summary *summary;
        struct pl_sighting sighting;
        pl_json *records;
    } * pods;
    size_t pod_count;
};

struct pl_historian {
    struct pl_kube *kube;
    struct pl_archive archive;
    struct pl_owners owners;
    struct pl_table unplaced; /* by the key that the workload would have */
    struct pl_watch *histories;
    struct pl_watch *reports; /* NULL until the histories have been listed */
};

/* ---- From the reports ---- */

static void unplaced_free(void *value)
{
    struct unplaced *unplaced = value;
    for (size_t i = 0; i < unplaced->pod_count; i++) {
        pl_summary_free(unplaced->pods[i].summary);
        pl_json_free(unplaced->pods[i].records);
    }
    free(unplaced->pods);
    free(unplaced);
}

/* What cannot be placed now comes again with the next report. */
static void on_top_found(const struct pl_workload *top, bool is_gone, void *context)
{
    struct unplaced *unplaced = context;
    struct pl_historian *historian = unplaced->historian;

    for (size_t i = 0; top && i < unplaced->pod_count; i++) {
        const struct unplaced_pod *pod = &unplaced->pods[i];
        if (is_gone && pl_archive_may_have_counted(&historian->archive, pod->summary))
            continue;
        struct pl_archive_entry *entry =
            pl_archive_ensure(&historian->archive, pod->summary->namespace, top, unplaced->key);
        if (entry)
            pl_archive_add(entry, pod->summary, &pod->sighting, pod->records);
    }
    unplaced_free(pl_table_remove(&historian->unplaced, unplaced->key));
}

static struct unplaced *start_search(struct pl_historian *historian, const char *key,
                                     const struct pl_summary *summary)
{
    PL_AUTO(pl_freep) struct unplaced *unplaced = calloc(1, sizeof(*unplaced));
    if (!unplaced || !(unplaced->key = pl_table_add(&historian->unplaced, key, unplaced)))
        return NULL;
    unplaced->historian = historian;
    if (pl_owners_find(&historian->owners, summary->namespace, &summary->workload, on_top_found,
                       unplaced) == 0)
        return PL_MOVE(unplaced);
    pl_table_remove(&historian->unplaced, key);
    return NULL;
}

/* Takes `*summary` on success. */
static int set_aside(struct unplaced *unplaced, struct pl_summary **summary,
                     const struct pl_sighting *sighting, const pl_json *records)
{
    PL_AUTO(pl_json_freep) pl_json *own_records = NULL;
    struct pl_json_builder json = { 0 };
    struct unplaced_pod *pod = NULL;

    pl_json_open_array(&json, NULL);
    PL_JSON_FOREACH (record, records)
        if (pl_json_string_is(record, "uid", (*summary)->uid))
            pl_json_add_copy(&json, NULL, record);
    if (pl_json_finish(&json, &own_records) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < unplaced->pod_count; i++)
        if (strcmp(unplaced->pods[i].summary->uid, (*summary)->uid) == 0)
            pod = &unplaced->pods[i];
    if (!pod && !(pod = PL_APPEND(unplaced->pods, unplaced->pod_count)))
        return -ENOMEM;

    pl_summary_free(pod->summary);
    pl_json_free(pod->records);
    *pod = (struct unplaced_pod){ PL_MOVE(*summary), *sighting,
                                  pl_json_first(own_records) ? PL_MOVE(own_records) : NULL };
    return 0;
}

static int take_summary(struct pl_historian *historian, const pl_json *item,
                        const struct pl_sighting *sighting, const pl_json *records)
{
    PL_AUTO(pl_summary_freep) struct pl_summary *summary = NULL;
    int r = pl_summary_from_json(item, &summary, NULL);
    if (r < 0)
        return r;

    PL_AUTO(pl_freep)
    char *key = pl_archive_key(summary->namespace, summary->workload.kind, summary->workload.name);
    if (!key)
        return -ENOMEM;
    struct pl_archive_entry *entry = pl_archive_find(&historian->archive, key);
    if (!entry && pl_text_equal(summary->workload.kind, "Pod"))
        entry =
            pl_archive_ensure(&historian->archive, summary->namespace, &summary->workload, NULL);
    if (entry)
        return pl_archive_add(entry, summary, sighting, records);

    struct unplaced *unplaced =
        pl_table_get(&historian->unplaced, key) ?: start_search(historian, key, summary);
    return unplaced ? set_aside(unplaced, &summary, sighting, records) : -ENOMEM;
}

static int on_report(const struct pl_object_key *key, const pl_json *object, void *context)
{
    struct pl_historian *historian = context;
    const pl_json *status = pl_json_member(object, "status");
    struct pl_json_reader reader = { 0 };
    struct pl_sighting sighting = {
        .observed_ns = pl_min(pl_read_time(&reader, status, "observedAt"), pl_realtime_ns()),
        .log_retention_bytes = pl_read_usage_bytes(&reader, status, "logRetentionBytes"),
        .keep_ns = historian->archive.keep_ns,
    };

    (void)key;
    if (sighting.observed_ns < pl_realtime_ns() - sighting.keep_ns)
        return 0;
    PL_JSON_FOREACH (item, pl_read_list(&reader, status, "podSummaries"))
        if (take_summary(historian, item, &sighting, pl_json_at(status, "evictions")) == -ENOMEM)
            return -ENOMEM;
    pl_owners_start(&historian->owners);
    return 0;
}

/* ---- From the stored histories ---- */

static int on_history(const struct pl_object_key *key, const pl_json *object, void *context)
{
    struct pl_historian *historian = context;
    PL_AUTO(pl_freep) char *name = pl_text_format("%s/%s", key->namespace, key->name);
    return name ? pl_archive_take_stored(&historian->archive, name, object, pl_realtime_ns())
                : -ENOMEM;
}

static void on_history_removed(const struct pl_object_key *key, void *context)
{
    struct pl_historian *historian = context;
    PL_AUTO(pl_freep) char *name = pl_text_format("%s/%s", key->namespace, key->name);
    struct pl_archive_entry *entry = pl_table_get(&historian->archive.entries, name);
    if (entry && entry->is_stored)
        pl_archive_forget(entry, pl_realtime_ns());
}

static void follow_reports(void *context)
{
    struct pl_historian *historian = context;
    struct pl_watch_spec spec = { .path = PL_REPORTS_PATH SMALL_PAGES,
                                  .is_custom = true,
                                  .changed = on_report,
                                  .context = historian };
    if (!historian->reports && pl_watch_has_synced(historian->histories))
        pl_watch_new(historian->kube, &spec, &historian->reports);
}

/* ---- The interface ---- */

static size_t write_due(struct pl_historian *historian, size_t writes, bool at_once)
{
    struct pl_archive_entry *due[PL_HISTORY_WRITES_PER_ROUND];
    struct pl_archive_round round = {
        .now_ns = pl_realtime_ns(),
        .reports_are_current = historian->reports && pl_watch_is_current(historian->reports),
        .at_once = at_once,
    };

    /* Until every report is in, a history has only some of its pods. */
    if (!historian->reports || !pl_watch_has_synced(historian->reports) ||
        !pl_watch_is_current(historian->histories))
        return 0;
    size_t count = pl_archive_due(&historian->archive, round, due, writes);
    for (size_t i = 0; i < count; i++)
        pl_archive_write(historian->kube, due[i]);
    return count;
}

void pl_historian_round(struct pl_historian *historian, size_t writes)
{
    follow_reports(historian);
    write_due(historian, writes, false);
}

void pl_historian_flush(struct pl_historian *historian)
{
    struct event_base *base = pl_kube_base(historian->kube);
    struct timeval second = pl_timeval(PL_SECOND);

    /* Each pause lets the writes before it finish, and keeps to the pace of the rounds. */
    for (int round = 0; event_base_loopexit(base, &second) == 0 && event_base_dispatch(base) >= 0;
         round++)
        if (round == FLUSH_ROUNDS || write_due(historian, PL_HISTORY_WRITES_PER_ROUND, true) == 0)
            return;
}

void pl_historian_write_metrics(struct pl_historian *historian, struct pl_prometheus *text)
{
    pl_archive_write_metrics(&historian->archive, text);
}

int pl_historian_new(struct pl_kube *kube, int64_t keep_ns, struct pl_historian **ret)
{
    PL_AUTO(pl_freep) struct pl_historian *historian = calloc(1, sizeof(*historian));
    if (!historian)
        return -ENOMEM;
    historian->kube = historian->owners.kube = kube;
    historian->archive.keep_ns = keep_ns;

    struct pl_watch_spec spec = { .path = PL_HISTORIES_PATH SMALL_PAGES,
                                  .is_custom = true,
                                  .changed = on_history,
                                  .removed = on_history_removed,
                                  .synced = follow_reports,
                                  .context = historian };
    int r = pl_watch_new(kube, &spec, &historian->histories);
    if (r == 0)
        *ret = PL_MOVE(historian);
    return r;
}

static void cancel_write(void *entry, void *context)
{
    (void)context;
    pl_kube_cancel(&((struct pl_archive_entry *)entry)->call);
}

void pl_historian_free(struct pl_historian *historian)
{
    if (!historian)
        return;
    pl_watch_free(historian->reports);
    pl_watch_free(historian->histories);
    pl_owners_done(&historian->owners);
    pl_table_clear(&historian->unplaced, unplaced_free);
    pl_table_visit(&historian->archive.entries, cancel_write, NULL);
    pl_archive_done(&historian->archive);
    free(historian);
}
