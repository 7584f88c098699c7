#include "inspect/explanation.h"

#include <string.h>

#include "api/record.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "enforce/backoff.h"
#include "enforce/limits.h"
#include "inspect/rows.h"

/* One eviction leaves up to three copies of its record. The fullest is kept. */
struct records {
    pl_json **items;
    size_t count;
    int error;
};

static void records_done(struct records *records)
{
    for (size_t i = 0; i < records->count; i++)
        pl_json_free(records->items[i]);
    free(records->items);
}

static pl_json **find_record(const struct records *records, const char *uid, bool observed)
{
    for (size_t i = 0; i < records->count; i++)
        if (pl_text_equal(pl_json_string(records->items[i], "uid"), uid) &&
            pl_json_string_is(records->items[i], "outcome", "observed") == observed)
            return &records->items[i];
    return NULL;
}

/* A revision can be late in one place. Only a report counts repeats and names who filled
 * the disk, but it may drop the files. */
static bool is_fuller(const pl_json *record, const pl_json *other)
{
    return pl_json_integer_or(record, "used", 0) > pl_json_integer_or(other, "used", 0) ||
           pl_json_at(record, PL_RECORD_GROWERS) ||
           (pl_json_at(record, "count") &&
            (pl_json_at(record, "largestFiles") || !pl_json_at(other, "largestFiles")));
}

static void keep(struct records *records, const struct pl_evidence *evidence, const pl_json *record)
{
    pl_json **slot = find_record(records, pl_json_string(record, "uid"),
                                 pl_json_string_is(record, "outcome", "observed"));
    if (!pl_json_string_is(record, "pod", evidence->name) ||
        (evidence->namespace && !pl_json_string_is(record, "namespace", evidence->namespace)) ||
        (slot && !is_fuller(record, *slot)))
        return;

    slot = slot ?: PL_APPEND(records->items, records->count);
    if (slot)
        pl_json_free(*slot);
    if (!slot || !(*slot = pl_json_copy(record)))
        records->error = -ENOMEM;
}

static const char *annotation(const pl_json *object, const char *key)
{
    return pl_json_string(pl_json_member(pl_json_at(object, "metadata.annotations"), key), "");
}

static void keep_text(struct records *records, const struct pl_evidence *evidence, const char *text)
{
    PL_AUTO(pl_json_freep) pl_json *record = NULL;
    if (text && pl_json_parse(text, strlen(text), &record, NULL) == 0)
        keep(records, evidence, record);
}

static int newest_first(const void *a, const void *b)
{
    return strcmp(pl_json_string_or(*(pl_json *const *)b, "time", ""),
                  pl_json_string_or(*(pl_json *const *)a, "time", ""));
}

static void collect(struct records *records, const struct pl_evidence *evidence)
{
    PL_JSON_FOREACH (event, evidence->events)
        keep_text(records, evidence, annotation(event, PL_RECORD_ANNOTATION));
    PL_JSON_FOREACH (record, pl_json_at(evidence->usage, "evictions"))
        keep(records, evidence, record);
    PL_JSON_FOREACH (record, pl_json_at(evidence->history, "evictions"))
        keep(records, evidence, record);
    PL_JSON_FOREACH (report, evidence->reports)
        PL_JSON_FOREACH (record, pl_json_at(report, "status.evictions"))
            keep(records, evidence, record);
    if (!find_record(records, pl_json_string(evidence->pod, "metadata.uid"), false))
        keep_text(records, evidence, annotation(evidence->pod, PL_EVICTION_ANNOTATION));

    if (records->count > 0)
        qsort(records->items, records->count, sizeof(pl_json *), newest_first);
}

static bool is_ours(const struct records *records, const char *uid)
{
    pl_json **record = find_record(records, uid, false);
    return record && !pl_json_string_is(*record, "outcome", PL_OUTCOME_BY_KUBELET);
}

/* What the kubelet said, if it evicted the pod and Plimsoll did not. */
static const char *other_eviction(const struct pl_evidence *evidence, const struct records *records)
{
    if (evidence->pod)
        return pl_json_string_is(evidence->pod, "status.reason", "Evicted") &&
                       !is_ours(records, pl_json_string(evidence->pod, "metadata.uid"))
                   ? pl_json_string_or(evidence->pod, "status.message", "")
                   : NULL;
    PL_JSON_FOREACH (event, evidence->events)
        if (pl_json_string_is(event, "reason", "Evicted") &&
            !is_ours(records, pl_json_string(event, "involvedObject.uid")))
            return pl_json_string_or(event, "message", "");
    return NULL;
}

/* Without its agent, only the limits that the spec sets are known, and not the node's defaults. */
static int add_spec_limits(struct pl_json_builder *json, const pl_json *object)
{
    const struct pl_limit_defaults none = { PL_UNLIMITED, PL_UNLIMITED };
    PL_AUTO(pl_pod_freep) struct pl_pod *pod = NULL;
    PL_AUTO(pl_limits_done) struct pl_limits limits = { 0 };
    int r = pl_pod_from_json(object, &pod) ?: pl_limits_of(pod, &none, &limits);

    pl_json_open_array(json, "limits");
    for (size_t i = 0; i < limits.count; i++) {
        pl_json_open_object(json, NULL);
        pl_limit_add_json(json, &limits.items[i]);
        pl_json_close(json);
    }
    pl_json_close(json);
    return r;
}

static void add_identity(struct pl_json_builder *json, const struct pl_evidence *evidence,
                         const pl_json *usage, const pl_json *record)
{
    const pl_json *pod = evidence->pod;
    pl_json_add_string(json, "namespace",
                       evidence->namespace ?: pl_json_string(usage ?: record, "namespace"));
    pl_json_add_string(json, "name", evidence->name);
    if (usage || !evidence->from_node)
        pl_json_add_bool(json, "exists", pod || usage);
    pl_json_add_string(json, "uid",
                       pl_json_string(pod, "metadata.uid") ?: pl_json_string(usage, "uid"));
    pl_json_add_string(json, "node",
                       pl_json_string(pod, "spec.nodeName") ?: pl_json_string(usage, "node"));
    pl_json_add_string(json, "phase", pl_json_string(pod, "status.phase"));
}

static void add_wait(struct pl_json_builder *json, const pl_json *object)
{
    PL_AUTO(pl_pod_freep) struct pl_pod *pod = NULL;

    if (object && pl_pod_from_json(object, &pod) == 0 && pod->has_evicted_condition &&
        !pl_pod_has_ended(pod) && pl_backoff_due_ns(pod) > 0)
        pl_json_add_string(json, "replaceAfter", pl_time_format(pl_backoff_due_ns(pod)).text);
}

static void add_past(struct pl_json_builder *json, const struct pl_evidence *evidence,
                     const pl_json *record)
{
    const pl_json *node = pl_json_first(pl_json_at(evidence->usage, "nodes"));

    PL_JSON_FOREACH (report, evidence->reports)
        if (pl_json_string_is(report, "metadata.name", pl_json_string_or(record, "node", "")))
            node = pl_json_at(report, "status");
    pl_json_add_copy(json, "logRetentionBytes",
                     pl_json_at(node, "logRetentionBytes")
                         ?: pl_json_at(evidence->history, "logRetentionBytes"));
    pl_json_add_copy(json, "workload", pl_json_at(evidence->history, "workload"));
    pl_json_add_copy(json, "history", pl_json_at(evidence->history, "pod"));
}

int pl_explanation_compile(const struct pl_evidence *evidence, pl_json **ret)
{
    const pl_json *usage = pl_evidence_usage(evidence);
    PL_AUTO(records_done) struct records records = { 0 };
    PL_AUTO(pl_json_discard) struct pl_json_builder json = { 0 };

    collect(&records, evidence);
    const char *other = other_eviction(evidence, &records);
    if (records.error < 0 ||
        (!evidence->pod && !usage && !other && !evidence->history && records.count == 0))
        return records.error ?: -ENOENT;

    pl_json_open_object(&json, NULL);
    add_identity(&json, evidence, usage, records.count ? records.items[0] : NULL);
    add_wait(&json, evidence->pod);
    bool is_running = usage && !pl_is_finished(usage);
    pl_json_add_copy(&json, "limits", is_running ? pl_json_at(usage, "limits") : NULL);
    int r = evidence->pod && !is_running ? add_spec_limits(&json, evidence->pod) : 0;
    pl_json_add_copy(&json, "usage", usage);
    pl_json_add_copy(&json, "files", evidence->files);
    pl_json_open_array(&json, "evictions");
    for (size_t i = 0; i < records.count; i++)
        pl_json_add_copy(&json, NULL, records.items[i]);
    pl_json_close(&json);
    add_past(&json, evidence, records.count ? records.items[0] : NULL);
    pl_json_add_string(&json, "otherEviction", other);
    pl_json_add_copy(&json, "notes", evidence->notes);
    return r ?: pl_json_finish(&json, ret);
}
