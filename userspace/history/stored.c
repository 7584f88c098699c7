/* A history as the API server stores it. */
#include "history/history.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"

#define MAX_PLAIN_NAME_BYTES 200

char *pl_history_object_name(const char *kind, const char *name)
{
    PL_AUTO(pl_freep) char *whole = pl_text_format("%s/%s", kind, name);
    char plain[MAX_PLAIN_NAME_BYTES + 1];
    size_t length = 0, slash = strlen(kind);
    bool is_exact = true;
    if (!whole)
        return NULL;

    for (size_t i = 0; whole[i]; i++) {
        unsigned char letter = (unsigned char)whole[i];
        bool is_kept = length < MAX_PLAIN_NAME_BYTES &&
                       (isalnum(letter) || (length > 0 && plain[length - 1] != '-'));
        if (is_kept)
            plain[length++] = isalnum(letter) ? (char)tolower(letter) : '-';
        is_exact &=
            is_kept && (i <= slash ? i == slash || isalnum(letter) : plain[length - 1] == whole[i]);
    }
    for (; length > 0 && plain[length - 1] == '-'; length--)
        is_exact = false;
    plain[length] = '\0';
    return is_exact
               ? strdup(plain)
               : pl_text_format("%s%s%08" PRIx32, plain, length ? "." : "", pl_text_hash(whole));
}

/* ---- Writing ---- */

static void add_scope_figures(struct pl_json_builder *json, const struct pl_history_scope *scope)
{
    pl_json_add_integer(json, "peakBytes", scope->highest.bytes);
    pl_json_add_string(json, "atLeast", pl_bound_name(scope->highest.bound));
    pl_json_add_integer(json, "typicalPeakBytes", scope->typical_bytes);
    pl_add_time(json, "newestPodStartedAt", scope->source.started_ns);
    pl_peaks_add_json(json, &scope->peaks);
}

static void add_scopes(struct pl_json_builder *json, const struct pl_history *history)
{
    pl_json_open_array(json, "scopes");
    for (size_t i = 0; i < history->scope_count; i++) {
        pl_json_open_object(json, NULL);
        pl_allowance_add_json(json, &history->scopes[i].allowance);
        add_scope_figures(json, &history->scopes[i]);
        if (history->scopes[i].is_retired)
            pl_json_add_bool(json, "retired", true);
        pl_json_close(json);
    }
    pl_json_close(json);
}

/* As one string, since a cluster's pods would otherwise be millions of values for the API server
 * to check and to encode: "USED/PEAK" for each scope, with "+" if it was growing, or "-". */
static void add_pod_scopes(struct pl_json_builder *json, const struct pl_history_pod *pod)
{
    char text[PL_MAX_SUMMARY_SCOPES * sizeof(" 1125899906842624/1125899906842624+")] = "";
    char *end = text;

    for (size_t i = 0; i < pod->scope_count; i++) {
        const struct pl_history_figures *figures = pl_history_figures(pod, i);
        if (figures)
            end += sprintf(end, " %" PRId64 "/%" PRId64 "%s", figures->used_bytes,
                           figures->peak.bytes, figures->peak.bound == PL_BOUND_GROWING ? "+" : "");
        else
            end = stpcpy(end, " -");
    }
    pl_json_add_string(json, "scopes", text + (end > text));
}

static void add_pod(struct pl_json_builder *json, const struct pl_history_pod *pod)
{
    pl_json_open_object(json, NULL);
    pl_json_add_string(json, "name", pod->name);
    pl_json_add_string(json, "uid", pod->uid);
    pl_add_time(json, "startedAt", pod->started_ns);
    pl_add_time(json, pod->ended_ns ? "endedAt" : "observedAt", pod->observed_ns);
    if (pod->completed)
        pl_json_add_bool(json, "completed", true);
    pl_add_bytes(json, "usedBytes", pod->ended_ns ? 0 : pod->total.used_bytes);
    pl_json_add_integer(json, "peakBytes", pod->total.peak.bytes);
    pl_json_add_string(json, "atLeast", pl_bound_name(pod->total.peak.bound));
    add_pod_scopes(json, pod);
    pl_json_close(json);
}

static void add_owners(struct pl_json_builder *json, const struct pl_history *history)
{
    int64_t unlisted_ns =
        history->owner_count > PL_HISTORY_OWNERS ? history->owners[PL_HISTORY_OWNERS].seen_ns : 0;

    pl_add_time(json, "ownersCompleteAfter",
                pl_max(history->owners_complete_after_ns, unlisted_ns));
    if (history->owner_count == 0)
        return;
    pl_json_open_array(json, "owners");
    for (size_t i = 0; i < history->owner_count && i < PL_HISTORY_OWNERS; i++)
        pl_json_add_string(json, NULL, history->owners[i].key);
    pl_json_close(json);
}

void pl_history_add_evictions_json(struct pl_json_builder *json, const struct pl_history *history)
{
    pl_json_open_array(json, "evictions");
    for (size_t i = 0; i < PL_HISTORY_EVICTIONS && history->evictions[i]; i++) {
        PL_AUTO(pl_json_freep) pl_json *record = NULL;
        const char *text = history->evictions[i];
        json->error = json->error ?: pl_json_parse(text, strlen(text), &record, NULL);
        pl_json_add_copy(json, NULL, record);
    }
    pl_json_close(json);
}

void pl_history_add_status(struct pl_json_builder *json, const struct pl_history *history)
{
    pl_workload_add_json(json, &history->workload);
    add_owners(json, history);
    pl_add_time(json, "firstSeenAt", history->first_seen_ns);
    pl_add_time(json, "lastSeenAt", history->last_seen_ns);
    pl_json_add_integer(json, "podsSeen", pl_census_total(&history->census));
    pl_json_add_integer(json, "podsRunning", history->running_pods);
    pl_json_add_integer(json, "podsOverLimit", history->pods_over_limit);
    pl_json_add_string(json, "peak", pl_size_format(history->total.highest.bytes).text);
    pl_add_bytes(json, "logRetentionBytes", history->log_retention_bytes);
    pl_add_bytes(json, "requestBytes", history->total.allowance.request_bytes);
    pl_add_bytes(json, "limitBytes", history->total.allowance.limit_bytes);
    add_scope_figures(json, &history->total);
    add_scopes(json, history);
    pl_json_open_array(json, "pods");
    for (size_t i = 0; i < history->pod_count; i++)
        if (i < PL_HISTORY_RUNNING_PODS || history->pods[i].ended_ns)
            add_pod(json, &history->pods[i]);
    pl_json_close(json);
    pl_census_add_json(json, &history->census);
    pl_history_add_evictions_json(json, history);
}

/* ---- Reading ---- */

static void read_scope_figures(struct pl_json_reader *reader, const pl_json *object,
                               struct pl_history_scope *scope)
{
    if (!pl_json_at(object, "peakBytes"))
        pl_read_complain(reader, "peakBytes", "is missing");
    scope->highest =
        (struct pl_high){ pl_read_usage_bytes(reader, object, "peakBytes"), pl_bound_read(object) };
    scope->typical_bytes = pl_read_usage_bytes(reader, object, "typicalPeakBytes");
    scope->is_retired = pl_json_is_true(object, "retired");
    scope->source.started_ns = pl_read_time(reader, object, "newestPodStartedAt");
    pl_peaks_read(reader, object, &scope->peaks);

    bool is_highest = scope->typical_bytes <= scope->highest.bytes;
    for (size_t i = 0; i < scope->peaks.count; i++)
        is_highest &= scope->peaks.items[i].high.bytes <= scope->highest.bytes;
    if (!is_highest)
        pl_read_complain(reader, "peakBytes", "is less than another of its peaks");
}

static void read_scope(struct pl_json_reader *reader, const pl_json *object,
                       struct pl_history *history)
{
    struct pl_history_scope *scope = PL_APPEND(history->scopes, history->scope_count);
    if (!pl_read_need(reader, scope))
        return;
    if (history->scope_count > PL_MAX_SUMMARY_SCOPES)
        pl_read_complain(reader, "scopes", "is too long");
    read_scope_figures(reader, object, scope);
    if (!pl_allowance_read(reader, object, &scope->allowance))
        pl_read_complain(reader, "a scope's kind", "is none of layer, logs and emptyDir");
}

static bool is_usage(long long bytes)
{
    return bytes >= 0 && bytes <= PL_MAX_HISTORY_BYTES;
}

/* Returns what follows them, or NULL. */
static const char *parse_figures(const char *text, bool cut_short, struct pl_history_figures *ret)
{
    char *end;

    *ret = (struct pl_history_figures){ .peak.bytes = PL_ABSENT };
    if (*text == '-')
        return text + 1;
    ret->used_bytes = strtoll(text, &end, 10);
    if (*end != '/')
        return NULL;
    ret->peak.bytes = strtoll(end + 1, &end, 10);
    ret->peak.bound = cut_short     ? PL_BOUND_CUT_SHORT
                      : *end == '+' ? PL_BOUND_GROWING
                                    : PL_BOUND_EXACT;
    return is_usage(ret->used_bytes) && is_usage(ret->peak.bytes) ? end + (*end == '+') : NULL;
}

static void read_pod_scopes(struct pl_json_reader *reader, const char *text, size_t most,
                            struct pl_history_pod *pod)
{
    pod->scopes = *text ? pl_read_need(reader, calloc(most ?: 1, sizeof(*pod->scopes))) : NULL;
    while (pod->scopes && text && *text && pod->scope_count < most)
        text = parse_figures(text + (*text == ' '), pod->total.peak.bound == PL_BOUND_CUT_SHORT,
                             &pod->scopes[pod->scope_count++]);
    if (!text || *text)
        pl_read_complain(reader, "a pod's scopes", "are not USED/PEAK for each of the scopes");
}

static void read_pod(struct pl_json_reader *reader, const pl_json *object,
                     struct pl_history *history)
{
    struct pl_history_pod *pod = PL_APPEND(history->pods, history->pod_count);
    if (!pl_read_need(reader, pod))
        return;
    pod->name = pl_read_text(reader, object, "name");
    pod->uid = pl_read_text(reader, object, "uid");
    pod->uid_hash = pl_text_hash(pod->uid ?: "");
    pod->started_ns = pl_read_time(reader, object, "startedAt");
    pod->ended_ns = pl_read_time(reader, object, "endedAt");
    pod->observed_ns = pod->ended_ns ?: pl_read_time(reader, object, "observedAt");
    pod->completed = pl_json_is_true(object, "completed");
    pod->written_used_bytes = pl_read_usage_bytes(reader, object, "usedBytes");
    pod->total = (struct pl_history_figures){
        pod->written_used_bytes,
        { pl_read_usage_bytes(reader, object, "peakBytes"), pl_bound_read(object) },
    };
    if (pod->observed_ns <= 0)
        pl_read_complain(reader, "a pod's observedAt", "is missing");
    read_pod_scopes(reader, pl_json_string_or(object, "scopes", ""), history->scope_count, pod);
    history->used_bytes = pl_max(history->used_bytes, pod->total.used_bytes);
}

static void read_lists(struct pl_json_reader *reader, const pl_json *status,
                       struct pl_history *history)
{
    size_t records = 0;

    PL_JSON_FOREACH (item, pl_read_list(reader, status, "scopes"))
        read_scope(reader, item, history);
    PL_JSON_FOREACH (item, pl_read_list(reader, status, "pods"))
        read_pod(reader, item, history);
    PL_JSON_FOREACH (item, pl_read_list(reader, status, "owners")) {
        struct pl_history_owner *owner = PL_APPEND(history->owners, history->owner_count);
        if (pl_read_need(reader, owner))
            *owner =
                (struct pl_history_owner){ pl_read_text(reader, item, ""), history->last_seen_ns };
    }
    PL_JSON_FOREACH (item, pl_read_list(reader, status, "evictions"))
        if (records < PL_HISTORY_EVICTIONS)
            history->evictions[records++] = pl_read_need(reader, pl_json_print(item));
    pl_census_read(reader, status, &history->census);
}

/* Or a copy could stand for another workload's history. */
static void check_name(struct pl_json_reader *reader, const pl_json *object,
                       const struct pl_workload *workload)
{
    PL_AUTO(pl_freep)
    char *name = pl_read_need(reader, pl_history_object_name(workload->kind, workload->name));
    if (!pl_json_string_is(object, "metadata.name", name))
        pl_read_complain(reader, "workload", "is not the one that the object is named after");
}

int pl_history_from_json(const pl_json *object, struct pl_history **ret, struct pl_error *error)
{
    struct pl_json_reader reader = { .error = error };
    const pl_json *status = pl_json_member(object, "status");
    PL_AUTO(pl_history_freep)
    struct pl_history *history = pl_read_need(&reader, calloc(1, sizeof(*history)));
    if (!history)
        return -ENOMEM;

    history->namespace = pl_read_text(&reader, object, "metadata.namespace");
    pl_workload_read(&reader, status, &history->workload);
    if (reader.result == 0)
        check_name(&reader, object, &history->workload);
    history->first_seen_ns = pl_read_time(&reader, status, "firstSeenAt");
    history->last_seen_ns = pl_read_time(&reader, status, "lastSeenAt");
    if (history->first_seen_ns <= 0 || history->first_seen_ns > history->last_seen_ns)
        pl_read_complain(&reader, "firstSeenAt", "is missing, or is after lastSeenAt");
    history->owners_complete_after_ns =
        pl_min(pl_read_time(&reader, status, "ownersCompleteAfter"), history->last_seen_ns);
    history->running_pods = pl_read_amount(&reader, status, "podsRunning", 0);
    history->pods_over_limit = pl_read_amount(&reader, status, "podsOverLimit", 0);
    history->log_retention_bytes = pl_read_usage_bytes(&reader, status, "logRetentionBytes");
    history->total.allowance.request_bytes = pl_read_amount(&reader, status, "requestBytes", 0);
    history->total.allowance.limit_bytes =
        pl_read_amount(&reader, status, "limitBytes", PL_UNLIMITED);
    read_scope_figures(&reader, status, &history->total);
    read_lists(&reader, status, history);
    if (reader.result == 0)
        *ret = PL_MOVE(history);
    return reader.result;
}
