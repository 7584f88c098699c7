#include "history/history.h"

#include <string.h>

#include "base/array.h"
#include "base/text.h"

/* Several of a report's heartbeats. */
#define OWNER_RUNS_FOR_NS (5 * PL_MINUTE)

int pl_history_new(const char *namespace, const struct pl_workload *workload,
                   struct pl_history **ret)
{
    PL_AUTO(pl_history_freep) struct pl_history *history = calloc(1, sizeof(*history));
    if (!history || pl_text_assign(&history->namespace, namespace) < 0 ||
        pl_workload_copy(workload, &history->workload) < 0)
        return -ENOMEM;
    history->total.allowance.limit_bytes = PL_UNLIMITED;
    *ret = PL_MOVE(history);
    return 0;
}

void pl_history_scope_done(struct pl_history_scope *scope)
{
    free(scope->allowance.name);
    free(scope->peaks.items);
}

void pl_history_pod_done(struct pl_history_pod *pod)
{
    free(pod->uid);
    free(pod->name);
    free(pod->scopes);
}

void pl_history_free(struct pl_history *history)
{
    if (!history)
        return;
    for (size_t i = 0; i < history->scope_count; i++)
        pl_history_scope_done(&history->scopes[i]);
    for (size_t i = 0; i < history->pod_count; i++)
        pl_history_pod_done(&history->pods[i]);
    for (size_t i = 0; i < history->owner_count; i++)
        free(history->owners[i].key);
    for (size_t i = 0; i < PL_HISTORY_EVICTIONS; i++)
        free(history->evictions[i]);
    pl_history_scope_done(&history->total);
    pl_census_done(&history->census);
    pl_workload_done(&history->workload);
    free(history->scopes);
    free(history->pods);
    free(history->owners);
    free(history->namespace);
    free(history);
}

/* ---- Looking things up ---- */

bool pl_history_is_empty(const struct pl_history *history)
{
    return history->pod_count == 0 && history->total.peaks.count == 0;
}

struct pl_history_scope *pl_history_scope(const struct pl_history *history, enum pl_scope_kind kind,
                                          const char *name)
{
    for (size_t i = 0; i < history->scope_count; i++)
        if (history->scopes[i].allowance.kind == kind &&
            pl_text_equal(history->scopes[i].allowance.name, name))
            return &history->scopes[i];
    return NULL;
}

struct pl_history_pod *pl_history_pod(const struct pl_history *history, const char *uid)
{
    uint32_t hash = pl_text_hash(uid);
    for (size_t i = 0; i < history->pod_count; i++)
        if (history->pods[i].uid_hash == hash && strcmp(history->pods[i].uid, uid) == 0)
            return &history->pods[i];
    return NULL;
}

const struct pl_history_figures *pl_history_figures(const struct pl_history_pod *pod, size_t scope)
{
    return scope < pod->scope_count && pod->scopes[scope].peak.bytes != PL_ABSENT
               ? &pod->scopes[scope]
               : NULL;
}

static bool is_workload(const struct pl_history *history, const char *kind, const char *name)
{
    return pl_text_equal(history->workload.kind, kind) &&
           pl_text_equal(history->workload.name, name);
}

static struct pl_history_owner *find_owner(const struct pl_history *history, const char *kind,
                                           const char *name)
{
    for (size_t i = 0; i < history->owner_count; i++)
        if (pl_text_equal(pl_text_after(pl_text_after(history->owners[i].key, kind), "/"), name))
            return &history->owners[i];
    return NULL;
}

bool pl_history_covers(const struct pl_history *history, const char *kind, const char *name)
{
    return is_workload(history, kind, name) || find_owner(history, kind, name);
}

/* ---- Taking in a summary ---- */

struct intake {
    struct pl_history *history;
    const struct pl_summary *summary;
    int64_t time_ns;
    int64_t keep_ns;
};

static int note_owner(const struct intake *intake)
{
    struct pl_history *history = intake->history;
    const struct pl_workload *workload = &intake->summary->workload;
    if (is_workload(history, workload->kind, workload->name))
        return 0;

    struct pl_history_owner *owner = find_owner(history, workload->kind, workload->name);
    if (!owner) {
        PL_AUTO(pl_freep) char *key = pl_text_format("%s/%s", workload->kind, workload->name);
        owner = key ? PL_APPEND(history->owners, history->owner_count) : NULL;
        if (!owner)
            return -ENOMEM;
        owner->key = PL_MOVE(key);
    }
    owner->seen_ns = pl_max(owner->seen_ns, intake->time_ns);
    return 0;
}

/* The newest pod has the present template. But an operator's resource can own several at once. Its
 * peaks are then those of its largest pods, and so must be held against the largest limit. */
static void take_allowance(const struct intake *intake, struct pl_history_scope *scope,
                           const struct pl_allowance *allowance)
{
    const struct pl_summary *summary = intake->summary;
    struct pl_allowance_source *source = &scope->source;
    /* Jobs follow one another. */
    uint32_t owner =
        pl_text_equal(summary->workload.kind, "Job") ? 0 : pl_text_hash(summary->workload.name);
    bool is_larger = allowance->limit_bytes >= scope->allowance.limit_bytes;
    bool is_newer = summary->started_ns > source->started_ns ||
                    (summary->started_ns == source->started_ns && is_larger);
    bool has_rival = source->owner && source->owner != owner &&
                     intake->time_ns - source->running_ns < OWNER_RUNS_FOR_NS;

    if (has_rival ? is_larger && !summary->ended_ns : is_newer) {
        scope->allowance.role = allowance->role;
        scope->allowance.request_bytes = allowance->request_bytes;
        scope->allowance.limit_bytes = allowance->limit_bytes;
        source->started_ns = summary->started_ns;
        source->owner = owner;
    }
    if (source->owner == owner && !summary->ended_ns)
        source->running_ns = intake->time_ns;
}

static int take_figures(const struct intake *intake, struct pl_history_scope *scope,
                        const struct pl_summary_scope *reported, struct pl_history_figures *figures)
{
    const struct pl_summary *summary = intake->summary;
    struct pl_high peak = { pl_max(reported->peak_bytes, figures->peak.bytes), PL_BOUND_EXACT };

    if (summary->cut_short || figures->peak.bound == PL_BOUND_CUT_SHORT)
        peak.bound = PL_BOUND_CUT_SHORT;
    else if (reported->is_growing)
        peak.bound = PL_BOUND_GROWING;
    *figures = (struct pl_history_figures){ reported->used_bytes, peak };
    take_allowance(intake, scope, &reported->allowance);

    /* It may yet stop growing, and then that was its peak. */
    if (peak.bound == PL_BOUND_GROWING && !summary->ended_ns)
        return 0;
    return pl_peaks_add(&scope->peaks, peak, intake->time_ns, intake->keep_ns);
}

static struct pl_history_scope *add_scope(struct pl_history *history,
                                          const struct pl_allowance *allowance)
{
    PL_AUTO(pl_freep) char *name = strdup(allowance->name);
    struct pl_history_scope *scope = name ? PL_APPEND(history->scopes, history->scope_count) : NULL;
    if (scope)
        scope->allowance = (struct pl_allowance){ .name = PL_MOVE(name), .kind = allowance->kind };
    return scope;
}

static int widen(struct pl_history_pod *pod, size_t count)
{
    if (count <= pod->scope_count)
        return 0;
    struct pl_history_figures *wider = reallocarray(pod->scopes, count, sizeof(*wider));
    if (!wider)
        return -ENOMEM;
    pod->scopes = wider;
    while (pod->scope_count < count)
        wider[pod->scope_count++] = (struct pl_history_figures){ .peak.bytes = PL_ABSENT };
    return 0;
}

static int take_scope(const struct intake *intake, struct pl_history_pod *pod,
                      const struct pl_summary_scope *reported)
{
    struct pl_history *history = intake->history;
    struct pl_history_scope *scope =
        pl_history_scope(history, reported->allowance.kind, reported->allowance.name);
    if (!scope && history->scope_count >= PL_MAX_SUMMARY_SCOPES)
        return 0; /* it still counts in the total */

    scope = scope ?: add_scope(history, &reported->allowance);
    if (!scope)
        return -ENOMEM;
    size_t index = (size_t)(scope - history->scopes);
    return widen(pod, index + 1) ?: take_figures(intake, scope, reported, &pod->scopes[index]);
}

static struct pl_history_pod *add_pod(struct pl_history *history, const struct pl_summary *summary)
{
    struct pl_history_pod pod = { .uid = strdup(summary->uid),
                                  .name = strdup(summary->name),
                                  .uid_hash = pl_text_hash(summary->uid) };
    struct pl_history_pod *slot =
        pod.uid && pod.name ? PL_APPEND(history->pods, history->pod_count) : NULL;
    if (slot)
        *slot = pod;
    else
        pl_history_pod_done(&pod);
    return slot;
}

static int take_pod(const struct intake *intake, struct pl_history_pod *pod)
{
    const struct pl_summary *summary = intake->summary;
    struct pl_summary_scope total = {
        .allowance = { .request_bytes = summary->request_bytes,
                       .limit_bytes = summary->limit_bytes },
        .used_bytes = summary->used_bytes,
        .peak_bytes = summary->peak_bytes,
    };

    pod->started_ns = summary->started_ns;
    pod->observed_ns = intake->time_ns;
    pod->ended_ns = summary->ended_ns ? intake->time_ns : 0;
    pod->completed = summary->completed;
    pod->is_over = summary->peak_bytes > summary->limit_bytes;
    for (size_t i = 0; i < summary->scope_count; i++) {
        const struct pl_summary_scope *scope = &summary->scopes[i];
        total.is_growing |= scope->is_growing;
        pod->is_over |= scope->allowance.role != PL_CONTAINER_INIT &&
                        scope->peak_bytes > scope->allowance.limit_bytes;
        if (take_scope(intake, pod, scope) < 0)
            return -ENOMEM;
    }
    return take_figures(intake, &intake->history->total, &total, &pod->total);
}

int pl_history_add(struct pl_history *history, const struct pl_summary *summary,
                   const struct pl_sighting *sighting)
{
    struct intake intake = {
        .history = history,
        .summary = summary,
        .time_ns = pl_min(summary->ended_ns ?: INT64_MAX, sighting->observed_ns),
        .keep_ns = sighting->keep_ns,
    };
    struct pl_history_pod *pod = pl_history_pod(history, summary->uid);
    int r = pod ? 0
                : pl_census_add(&history->census, pl_text_hash(summary->uid), summary->started_ns,
                                intake.time_ns, intake.keep_ns);
    pod = pod ?: add_pod(history, summary);
    if (r < 0 || !pod)
        return -ENOMEM;

    history->first_seen_ns =
        pl_min(history->first_seen_ns ?: INT64_MAX, pl_min(summary->since_ns, intake.time_ns));
    history->last_seen_ns = pl_max(history->last_seen_ns, intake.time_ns);
    history->log_retention_bytes =
        pl_max(history->log_retention_bytes, sighting->log_retention_bytes);
    return take_pod(&intake, pod) ?: note_owner(&intake);
}

void pl_history_end_silent_pods(struct pl_history *history, int64_t time_ns, int64_t keep_ns)
{
    for (size_t i = 0; i < history->pod_count; i++) {
        struct pl_history_pod *pod = &history->pods[i];
        if (pod->ended_ns || pod->observed_ns >= time_ns)
            continue;
        /* Only a figure that was growing is not among the peaks yet. */
        int r = pl_peaks_add(&history->total.peaks, pod->total.peak, pod->observed_ns, keep_ns);
        for (size_t j = 0; r == 0 && j < pod->scope_count; j++)
            if (pl_history_figures(pod, j))
                r = pl_peaks_add(&history->scopes[j].peaks, pod->scopes[j].peak, pod->observed_ns,
                                 keep_ns);
        pod->ended_ns = r == 0 ? pod->observed_ns : 0;
    }
}

/* ---- Evictions ---- */

static void remove_eviction(struct pl_history *history, size_t index)
{
    free(history->evictions[index]);
    for (; index + 1 < PL_HISTORY_EVICTIONS; index++)
        history->evictions[index] = history->evictions[index + 1];
    history->evictions[index] = NULL;
}

/* A report's record may also name who else filled the node's disk, from any namespace. */
static int print_own_fields(const pl_json *record, char **ret)
{
    static const char *const fields[] = {
        "id",     "outcome",   "time",         "node",          "namespace",     "pod",
        "uid",    "workload",  "cause",        "subject",       "message",       "limit",
        "used",   "callBytes", "totalBytes",   "unlinkedBytes", "inodes",        "fenced",
        "writer", "parts",     "largestFiles", "outsideBytes",  "whyNotRefused",
    };
    struct pl_json_builder json = { 0 };

    pl_json_open_object(&json, NULL);
    for (size_t i = 0; i < PL_COUNT(fields); i++)
        pl_json_add_copy(&json, fields[i], pl_json_member(record, fields[i]));
    return pl_json_finish_text(&json, ret);
}

int pl_history_add_eviction(struct pl_history *history, const pl_json *record)
{
    char **records = history->evictions;
    size_t at = 0;

    for (size_t i = 0; i < PL_HISTORY_EVICTIONS && records[i]; i++) {
        PL_AUTO(pl_json_freep) pl_json *known = NULL;
        if (pl_json_parse(records[i], strlen(records[i]), &known, NULL) < 0)
            return -ENOMEM;
        bool is_same = pl_json_string_is(known, "id", pl_json_string_or(record, "id", ""));
        /* A full report drops a record's files, which is no news. */
        if (is_same &&
            pl_json_integer_or(record, "used", 0) <= pl_json_integer_or(known, "used", 0) &&
            (pl_json_at(known, "largestFiles") || !pl_json_at(record, "largestFiles")))
            return 0;
        if (is_same)
            remove_eviction(history, i--);
        else if (strcmp(pl_json_string_or(known, "time", ""),
                        pl_json_string_or(record, "time", "")) >= 0)
            at = i + 1;
    }
    if (at == PL_HISTORY_EVICTIONS)
        return 0;

    char *text;
    if (print_own_fields(record, &text) < 0)
        return -ENOMEM;
    free(records[PL_HISTORY_EVICTIONS - 1]);
    memmove(records + at + 1, records + at, (PL_HISTORY_EVICTIONS - 1 - at) * sizeof(*records));
    records[at] = text;
    return 0;
}

int pl_history_age_evictions(struct pl_history *history, int64_t since_ns)
{
    for (size_t i = PL_HISTORY_EVICTIONS; i-- > 0;) {
        PL_AUTO(pl_json_freep) pl_json *record = NULL;
        const char *text = history->evictions[i];
        int64_t time_ns = 0;
        if (!text)
            continue;
        if (pl_json_parse(text, strlen(text), &record, NULL) < 0)
            return -ENOMEM;
        pl_time_parse(pl_json_string_or(record, "time", ""), &time_ns);
        if (time_ns >= since_ns)
            break;
        remove_eviction(history, i);
    }
    return 0;
}
