#include "history/summary.h"

#include <string.h>

#include "base/array.h"
#include "base/text.h"

/* A rise counts once it is a fiftieth of the peak. A scope is growing while the last such rise lies
 * in the latest quarter of the time that it was watched, and it still holds half of its peak. So a
 * leak of any pace is growing, and a burst that repeats or a cache that has filled is not. */
#define RISE_DIVISOR 50
#define SMALLEST_RISE_BYTES PL_MIB
#define RECENT_DIVISOR 4
/* Less is not worth its place in a report. */
#define SMALLEST_LOGS_BYTES (256 * PL_KIB)
/* A pod that is first measured this soon was watched from its start. */
#define WATCHED_FROM_START_NS (10 * PL_SECOND)
#define COARSE_BITS 5

static const char *const role_names[] = {
    [PL_CONTAINER_SIDECAR] = "sidecar",
    [PL_CONTAINER_INIT] = "init",
};

int64_t pl_coarse_bytes(int64_t bytes)
{
    int64_t step = PL_MIB;
    while (bytes / step >> COARSE_BITS)
        step *= 2;
    return bytes / step * step;
}

void pl_summary_free(struct pl_summary *summary)
{
    if (!summary)
        return;
    for (size_t i = 0; i < summary->scope_count; i++)
        free(summary->scopes[i].allowance.name);
    free(summary->scopes);
    pl_workload_done(&summary->workload);
    free(summary->uid);
    free(summary->namespace);
    free(summary->name);
    free(summary);
}

static int put_scope(struct pl_summary *summary, struct pl_allowance allowance)
{
    struct pl_summary_scope *scope = pl_summary_scope(summary, allowance.kind, allowance.name);
    if (!scope && summary->scope_count == PL_MAX_SUMMARY_SCOPES)
        return 0;

    char *name = scope ? scope->allowance.name : strdup(allowance.name);
    scope = scope ?: name ? PL_APPEND(summary->scopes, summary->scope_count) : NULL;
    if (!scope) {
        free(name);
        return -ENOMEM;
    }
    scope->allowance = allowance;
    scope->allowance.name = name;
    return 0;
}

int pl_summary_update_scopes(struct pl_summary *summary, const struct pl_pod *pod)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < pod->container_count; i++) {
        const struct pl_pod_container *container = &pod->containers[i];
        struct pl_allowance layer = { container->name, PL_SCOPE_LAYER, container->role,
                                      pl_quantity_value(container->request),
                                      pl_quantity_value(container->limit) ?: PL_UNLIMITED };
        struct pl_allowance logs = { .name = container->name,
                                     .kind = PL_SCOPE_LOGS,
                                     .limit_bytes = PL_UNLIMITED };
        r = put_scope(summary, layer) ?: put_scope(summary, logs);
    }
    for (size_t i = 0; r == 0 && i < pod->volume_count; i++) {
        const struct pl_pod_volume *volume = &pod->volumes[i];
        struct pl_allowance empty_dir = {
            .name = volume->name,
            .kind = PL_SCOPE_EMPTY_DIR,
            .limit_bytes = pl_quantity_value(volume->size_limit) ?: PL_UNLIMITED,
        };
        if (volume->kind == PL_POD_VOLUME_DISK)
            r = put_scope(summary, empty_dir);
    }
    return r;
}

int pl_summary_new(const struct pl_pod *pod, int64_t now_ns, struct pl_summary **ret)
{
    PL_AUTO(pl_summary_freep) struct pl_summary *summary = calloc(1, sizeof(*summary));
    if (!summary)
        return -ENOMEM;
    summary->started_ns = pod->start_ns ?: now_ns;
    summary->since_ns = now_ns;
    summary->request_bytes = pod->request_bytes;
    summary->limit_bytes = PL_UNLIMITED;

    int r = pl_text_assign(&summary->uid, pod->uid);
    r = r ?: pl_text_assign(&summary->namespace, pod->namespace);
    r = r ?: pl_text_assign(&summary->name, pod->name);
    r = r ?: pl_workload_copy(&pod->workload, &summary->workload);
    r = r ?: pl_summary_update_scopes(summary, pod);
    if (r == 0)
        *ret = PL_MOVE(summary);
    return r;
}

struct pl_summary_scope *pl_summary_scope(const struct pl_summary *summary, enum pl_scope_kind kind,
                                          const char *name)
{
    for (size_t i = 0; i < summary->scope_count; i++)
        if (summary->scopes[i].allowance.kind == kind &&
            pl_text_equal(summary->scopes[i].allowance.name, name))
            return &summary->scopes[i];
    return NULL;
}

void pl_summary_measure(const struct pl_summary *summary, struct pl_summary_scope *scope,
                        int64_t used_bytes, int64_t peak_bytes, bool is_partial, int64_t now_ns)
{
    scope->used_bytes = used_bytes;
    scope->peak_bytes = pl_max(scope->peak_bytes, peak_bytes);

    int64_t rise = scope->peak_bytes - scope->grew_from_bytes;
    if (is_partial || rise >= pl_max(SMALLEST_RISE_BYTES, scope->peak_bytes / RISE_DIVISOR)) {
        scope->grew_from_bytes = scope->peak_bytes;
        scope->grew_ns = is_partial ? scope->grew_ns : now_ns;
    }
    /* The kubelet rotates logs, so they have a ceiling. */
    scope->is_growing = scope->allowance.kind != PL_SCOPE_LOGS && scope->grew_ns &&
                        used_bytes >= scope->peak_bytes / 2 &&
                        now_ns - scope->grew_ns <= (now_ns - summary->since_ns) / RECENT_DIVISOR;
}

void pl_summary_hit_limit(struct pl_summary *summary, const struct pl_limit *limit)
{
    int64_t bytes = pl_min(limit->value, PL_MAX_HISTORY_BYTES);
    struct pl_summary_scope *scope = pl_summary_scope(
        summary, limit->cause == PL_CAUSE_EMPTY_DIR ? PL_SCOPE_EMPTY_DIR : PL_SCOPE_LAYER,
        limit->subject);
    const struct pl_summary_scope *logs =
        limit->cause == PL_CAUSE_CONTAINER
            ? pl_summary_scope(summary, PL_SCOPE_LOGS, limit->subject)
            : NULL;

    summary->cut_short = true;
    if (!scope && limit->cause != PL_CAUSE_POD)
        return;
    summary->peak_bytes = pl_max(summary->peak_bytes, bytes);
    if (scope)
        scope->peak_bytes = pl_max(scope->peak_bytes, bytes - (logs ? logs->peak_bytes : 0));
}

void pl_summary_end(struct pl_summary *summary, bool completed, int64_t now_ns)
{
    summary->ended_ns = now_ns;
    summary->completed = completed;
    summary->used_bytes = 0;
    for (size_t i = 0; i < summary->scope_count; i++) {
        summary->scopes[i].used_bytes = 0;
        summary->scopes[i].is_growing &= !completed;
    }
}

/* ---- Writing ---- */

void pl_add_bytes(struct pl_json_builder *json, const char *key, int64_t bytes)
{
    if (bytes != 0 && bytes != PL_UNLIMITED)
        pl_json_add_integer(json, key, bytes);
}

void pl_add_time(struct pl_json_builder *json, const char *key, int64_t time_ns)
{
    if (time_ns)
        pl_json_add_string(json, key, pl_time_format(time_ns).text);
}

void pl_allowance_add_json(struct pl_json_builder *json, const struct pl_allowance *allowance)
{
    pl_json_add_string(json, "kind", pl_scope_kind_name(allowance->kind));
    pl_json_add_string(json, "name", allowance->name);
    pl_json_add_string(json, "role", role_names[allowance->role]);
    pl_add_bytes(json, "requestBytes", allowance->request_bytes);
    pl_add_bytes(json, "limitBytes", allowance->limit_bytes);
}

static void add_scope_json(struct pl_json_builder *json, const struct pl_summary_scope *scope)
{
    if (scope->allowance.kind == PL_SCOPE_LOGS && scope->peak_bytes < SMALLEST_LOGS_BYTES)
        return;
    if (scope->allowance.kind == PL_SCOPE_LAYER && !scope->has_run)
        return;
    pl_json_open_object(json, NULL);
    pl_allowance_add_json(json, &scope->allowance);
    pl_add_bytes(json, "usedBytes", scope->used_bytes);
    pl_add_bytes(json, "peakBytes", scope->peak_bytes);
    pl_add_time(json, "grewAt", scope->is_growing ? scope->grew_ns : 0);
    pl_json_close(json);
}

void pl_summary_add_json(struct pl_json_builder *json, const struct pl_summary *summary)
{
    pl_json_open_object(json, NULL);
    pl_json_add_string(json, "uid", summary->uid);
    pl_json_add_string(json, "namespace", summary->namespace);
    pl_json_add_string(json, "name", summary->name);
    pl_workload_add_json(json, &summary->workload);
    pl_add_time(json, "startedAt", summary->started_ns);
    if (summary->since_ns - summary->started_ns > WATCHED_FROM_START_NS)
        pl_add_time(json, "measuredSince", summary->since_ns);
    pl_add_time(json, "endedAt", summary->ended_ns);
    if (summary->completed)
        pl_json_add_bool(json, "completed", true);
    if (summary->cut_short)
        pl_json_add_bool(json, "cutShort", true);
    pl_add_bytes(json, "usedBytes", summary->used_bytes);
    pl_add_bytes(json, "peakBytes", summary->peak_bytes);
    pl_add_bytes(json, "requestBytes", summary->request_bytes);
    pl_add_bytes(json, "limitBytes", summary->limit_bytes);
    pl_json_open_array(json, "scopes");
    for (size_t i = 0; i < summary->scope_count; i++)
        add_scope_json(json, &summary->scopes[i]);
    pl_json_close(json);
    pl_json_close(json);
}

/* ---- Reading ---- */

int64_t pl_read_usage_bytes(struct pl_json_reader *reader, const pl_json *object, const char *path)
{
    int64_t bytes = pl_read_amount(reader, object, path, 0);
    if (bytes <= PL_MAX_HISTORY_BYTES)
        return bytes;
    pl_read_complain(reader, path, "is more than any disk holds");
    return 0;
}

bool pl_allowance_read(struct pl_json_reader *reader, const pl_json *object,
                       struct pl_allowance *allowance)
{
    static const enum pl_scope_kind kinds[] = { PL_SCOPE_LAYER, PL_SCOPE_LOGS, PL_SCOPE_EMPTY_DIR };

    allowance->name = pl_read_text(reader, object, "name");
    allowance->request_bytes = pl_read_amount(reader, object, "requestBytes", 0);
    allowance->limit_bytes = pl_read_amount(reader, object, "limitBytes", PL_UNLIMITED);
    for (enum pl_container_role role = PL_CONTAINER_SIDECAR; role <= PL_CONTAINER_INIT; role++)
        if (pl_json_string_is(object, "role", role_names[role]))
            allowance->role = role;
    allowance->kind = PL_SCOPE_KIND_COUNT;
    for (size_t i = 0; i < PL_COUNT(kinds); i++)
        if (pl_json_string_is(object, "kind", pl_scope_kind_name(kinds[i])))
            allowance->kind = kinds[i];
    return allowance->kind != PL_SCOPE_KIND_COUNT;
}

static void read_scope(struct pl_json_reader *reader, const pl_json *object,
                       struct pl_summary *summary)
{
    struct pl_summary_scope scope = {
        .used_bytes = pl_read_usage_bytes(reader, object, "usedBytes"),
        .peak_bytes = pl_read_usage_bytes(reader, object, "peakBytes"),
        .grew_ns = pl_max(0, pl_read_time(reader, object, "grewAt")),
    };
    struct pl_summary_scope *slot = NULL;

    scope.has_run = true;
    scope.is_growing = scope.grew_ns != 0;
    scope.grew_from_bytes = scope.peak_bytes;
    if (pl_allowance_read(reader, object, &scope.allowance) &&
        summary->scope_count < PL_MAX_SUMMARY_SCOPES)
        slot = pl_read_need(reader, PL_APPEND(summary->scopes, summary->scope_count));
    if (slot)
        *slot = scope;
    else
        free(scope.allowance.name);
}

int pl_summary_from_json(const pl_json *object, struct pl_summary **ret, struct pl_error *error)
{
    struct pl_json_reader reader = { .error = error };
    PL_AUTO(pl_summary_freep)
    struct pl_summary *summary = pl_read_need(&reader, calloc(1, sizeof(*summary)));
    if (!summary)
        return -ENOMEM;

    summary->uid = pl_read_text(&reader, object, "uid");
    summary->namespace = pl_read_text(&reader, object, "namespace");
    summary->name = pl_read_text(&reader, object, "name");
    pl_workload_read(&reader, object, &summary->workload);
    summary->started_ns = pl_read_time(&reader, object, "startedAt");
    summary->since_ns = pl_max(summary->started_ns, pl_read_time(&reader, object, "measuredSince"));
    summary->ended_ns = pl_max(0, pl_read_time(&reader, object, "endedAt"));
    summary->completed = pl_json_is_true(object, "completed");
    summary->cut_short = pl_json_is_true(object, "cutShort");
    summary->used_bytes = pl_read_usage_bytes(&reader, object, "usedBytes");
    summary->peak_bytes = pl_read_usage_bytes(&reader, object, "peakBytes");
    summary->request_bytes = pl_read_amount(&reader, object, "requestBytes", 0);
    summary->limit_bytes = pl_read_amount(&reader, object, "limitBytes", PL_UNLIMITED);
    PL_JSON_FOREACH (item, pl_read_list(&reader, object, "scopes"))
        read_scope(&reader, item, summary);
    if (summary->started_ns <= 0)
        pl_read_complain(&reader, "startedAt", "is missing");
    if (reader.result == 0)
        *ret = PL_MOVE(summary);
    return reader.result;
}
