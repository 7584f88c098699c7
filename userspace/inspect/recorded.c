#include "inspect/recorded.h"

#include <inttypes.h>
#include <string.h>

#include "api/figures.h"
#include "base/text.h"
#include "enforce/limits.h"
#include "inspect/fleet.h"

/* A pod's object, and its entry in a history. */
struct recorded_pod {
    const struct pl_pod *pod;
    const struct pl_limits *limits;
    const struct pl_history *history;
    const struct pl_history_pod *entry;
};

static struct pl_history_figures figures_of(const struct recorded_pod *pod, enum pl_scope_kind kind,
                                            const char *name)
{
    const struct pl_history_scope *scope = pl_history_scope(pod->history, kind, name);
    const struct pl_history_figures *figures =
        scope ? pl_history_figures(pod->entry, (size_t)(scope - pod->history->scopes)) : NULL;
    return figures ? *figures : (struct pl_history_figures){ 0 };
}

static struct pl_history_figures figures_against(const struct recorded_pod *pod,
                                                 enum pl_cause cause, const char *subject)
{
    if (cause == PL_CAUSE_POD)
        return pod->entry->total;
    if (cause == PL_CAUSE_EMPTY_DIR)
        return figures_of(pod, PL_SCOPE_EMPTY_DIR, subject);

    struct pl_history_figures sum = figures_of(pod, PL_SCOPE_LAYER, subject);
    struct pl_history_figures logs = figures_of(pod, PL_SCOPE_LOGS, subject);
    sum.used_bytes += logs.used_bytes;
    sum.peak.bytes = pl_min(sum.peak.bytes + logs.peak.bytes, pod->entry->total.peak.bytes);
    return sum;
}

static double ratio_of(const struct recorded_pod *pod, const struct pl_limit *limit)
{
    return pl_figures_ratio(figures_against(pod, limit->cause, limit->subject).used_bytes,
                            limit->value);
}

/* A Memory emptyDir is not disk, so no history has it. */
static void add_limits(struct pl_json_builder *json, const struct recorded_pod *pod)
{
    const struct pl_limit *first = pod->limits->items, *nearest = NULL;

    for (size_t i = 0; i < pod->limits->count; i++)
        if (!first[i].capped && (!nearest || ratio_of(pod, &first[i]) > ratio_of(pod, nearest)))
            nearest = &first[i];
    pl_json_add_string(json, "state", nearest && ratio_of(pod, nearest) > 1 ? "over" : "ok");
    pl_json_open_array(json, "limits");
    for (size_t i = 0; i < pod->limits->count; i++) {
        struct pl_history_figures figures = figures_against(pod, first[i].cause, first[i].subject);
        if (first[i].capped)
            continue;
        pl_json_open_object(json, NULL);
        pl_limit_add_json(json, &first[i]);
        pl_json_add_integer(json, "used", figures.used_bytes);
        pl_json_add_integer(json, "peak", figures.peak.bytes);
        pl_json_add_bool(json, "nearest", &first[i] == nearest);
        pl_json_close(json);
    }
    pl_json_close(json);
}

static void add_figures(struct pl_json_builder *json, const char *name,
                        struct pl_history_figures figures, int64_t limit_bytes)
{
    pl_json_add_string(json, "name", name);
    pl_json_add_integer(json, "usedBytes", figures.used_bytes);
    pl_json_add_integer(json, "peakBytes", figures.peak.bytes);
    pl_add_bytes(json, "limitBytes", limit_bytes);
}

static void add_parts(struct pl_json_builder *json, const struct recorded_pod *pod)
{
    pl_json_open_array(json, "containers");
    for (size_t i = 0; i < pod->pod->container_count; i++) {
        const char *name = pod->pod->containers[i].name;
        pl_json_open_object(json, NULL);
        add_figures(json, name, figures_against(pod, PL_CAUSE_CONTAINER, name),
                    pl_limits_value(pod->limits, PL_CAUSE_CONTAINER, name));
        pl_json_add_bool(json, "running", pod->pod->containers[i].running);
        pl_json_close(json);
    }
    pl_json_close(json);

    pl_json_open_array(json, "scopes");
    for (size_t i = 0; i < pod->history->scope_count; i++) {
        const struct pl_allowance *scope = &pod->history->scopes[i].allowance;
        const struct pl_history_figures *figures = pl_history_figures(pod->entry, i);
        if (!figures)
            continue;
        pl_json_open_object(json, NULL);
        pl_json_add_string(json, "kind", pl_scope_kind_name(scope->kind));
        add_figures(json, scope->name, *figures,
                    scope->kind == PL_SCOPE_EMPTY_DIR
                        ? pl_limits_value(pod->limits, PL_CAUSE_EMPTY_DIR, scope->name)
                        : PL_UNLIMITED);
        pl_json_add_integer(json, "heldBytes", figures->used_bytes);
        pl_json_close(json);
    }
    pl_json_close(json);
}

static int add_pod(struct pl_json_builder *json, const pl_json *object,
                   const struct pl_history *history, const struct pl_history_pod *entry)
{
    const struct pl_limit_defaults none = { PL_UNLIMITED, PL_UNLIMITED };
    PL_AUTO(pl_pod_freep) struct pl_pod *pod = NULL;
    PL_AUTO(pl_limits_done) struct pl_limits limits = { 0 };
    int r = pl_pod_from_json(object, &pod) ?: pl_limits_of(pod, &none, &limits);
    if (r < 0)
        return r;

    struct recorded_pod recorded = { pod, &limits, history, entry };
    pl_json_open_object(json, NULL);
    pl_json_add_string(json, "namespace", pod->namespace);
    pl_json_add_string(json, "uid", pod->uid);
    pl_json_add_string(json, "node", pl_json_string(object, "spec.nodeName"));
    pl_add_time(json, "observedAt", entry->observed_ns);
    add_figures(json, pod->name, entry->total, pl_limits_value(&limits, PL_CAUSE_POD, NULL));
    pl_json_add_integer(json, "heldBytes", entry->total.used_bytes);
    add_limits(json, &recorded);
    add_parts(json, &recorded);
    pl_json_close(json);
    return 0;
}

static const struct pl_history_pod *find_pod(const struct pl_histories *histories, const char *uid,
                                             const struct pl_history **ret_history)
{
    for (size_t i = 0; i < histories->count; i++) {
        const struct pl_history_pod *entry = pl_history_pod(histories->items[i], uid);
        *ret_history = histories->items[i];
        if (entry)
            return entry;
    }
    return NULL;
}

static int describe(const pl_json *pods, const char *only_node,
                    const struct pl_histories *histories, pl_json **ret)
{
    struct pl_json_builder json = { 0 };
    int64_t oldest_ns = 0, newest_ns = 0, unlisted = 0;

    pl_json_open_object(&json, NULL);
    pl_json_open_array(&json, "pods");
    PL_JSON_FOREACH (pod, pods) {
        const char *node = pl_json_string(pod, "spec.nodeName");
        const struct pl_history *history;
        bool has_ended = pl_json_string_is(pod, "status.phase", "Succeeded") ||
                         pl_json_string_is(pod, "status.phase", "Failed");
        if (!node || has_ended || (only_node && strcmp(node, only_node) != 0))
            continue;
        const struct pl_history_pod *entry =
            find_pod(histories, pl_json_string_or(pod, "metadata.uid", ""), &history);
        if (!entry || entry->ended_ns) {
            unlisted++;
            continue;
        }
        json.error = json.error ?: add_pod(&json, pod, history, entry);
        oldest_ns = pl_min(oldest_ns ?: INT64_MAX, entry->observed_ns);
        newest_ns = pl_max(newest_ns, entry->observed_ns);
    }
    pl_json_close(&json);
    for (const char *const *key = (const char *const[]){ "nodes", "problems", NULL }; *key; key++) {
        pl_json_open_array(&json, *key);
        pl_json_close(&json);
    }
    pl_json_open_object(&json, "recorded");
    pl_add_time(&json, "oldest", oldest_ns);
    pl_add_time(&json, "newest", newest_ns);
    pl_json_add_integer(&json, "unlistedPods", unlisted);
    return pl_json_finish(&json, ret);
}

int pl_recorded_usage(struct pl_kube *kube, const struct pl_question *question, pl_json **ret,
                      struct pl_error *error)
{
    PL_AUTO(pl_histories_done) struct pl_histories histories = { 0 };
    PL_AUTO(pl_json_freep) pl_json *pods = NULL;

    int r = pl_histories_read(kube, question->namespace, NULL, &histories, error)
                ?: pl_list_asked_pods(kube, question, &pods, error);
    if (r < 0)
        return r;
    r = describe(pods, question->node, &histories, ret);
    return r < 0 ? pl_fail(error, r, "%m") : 0;
}

static struct pl_time_text age_of(const pl_json *recorded, const char *key, int64_t now_ns)
{
    int64_t time_ns = now_ns;
    pl_time_parse(pl_json_string_or(recorded, key, ""), &time_ns);
    return pl_duration_format(pl_max(1, (now_ns - time_ns) / PL_SECOND) * PL_SECOND);
}

struct pl_error pl_recorded_freshness(const pl_json *usage, int64_t now_ns)
{
    const pl_json *recorded = pl_json_at(usage, "recorded");
    int64_t unlisted = pl_json_integer_or(recorded, "unlistedPods", 0);
    struct pl_time_text oldest = age_of(recorded, "oldest", now_ns);
    struct pl_time_text newest = age_of(recorded, "newest", now_ns);
    bool differ = strcmp(oldest.text, newest.text) != 0;
    struct pl_error sentence = { "" };

    if (pl_json_at(recorded, "oldest"))
        pl_error_set(&sentence, 0, "figures from the workloads' histories, measured %s%s%s ago",
                     differ ? newest.text : "", differ ? " to " : "", oldest.text);
    if (unlisted > 0)
        pl_error_set(&sentence, 0,
                     "%s%spods that no history lists: %" PRId64
                     " (new, or not among a workload's %d largest)",
                     sentence.text, *sentence.text ? "; " : "", unlisted, PL_HISTORY_RUNNING_PODS);
    return sentence;
}

/* ---- One pod ---- */

static const struct pl_history_pod *find_named(const struct pl_history *history, const char *name,
                                               const char *uid)
{
    for (size_t i = 0; i < history->pod_count; i++)
        if (uid ? pl_text_equal(history->pods[i].uid, uid)
                : pl_text_equal(history->pods[i].name, name))
            return &history->pods[i];
    return NULL;
}

static int describe_past(const struct pl_history *history, const struct pl_history_pod *entry,
                         pl_json **ret)
{
    struct pl_json_builder json = { 0 };

    pl_json_open_object(&json, NULL);
    pl_workload_add_json(&json, &history->workload);
    pl_add_bytes(&json, "logRetentionBytes", history->log_retention_bytes);
    pl_history_add_evictions_json(&json, history);
    if (entry) {
        pl_json_open_object(&json, "pod");
        pl_history_pod_add_json(&json, entry);
    }
    return pl_json_finish(&json, ret);
}

static bool has_evicted(const pl_json *past, const char *name)
{
    PL_JSON_FOREACH (record, pl_json_at(past, "evictions"))
        if (pl_json_string_is(record, "pod", name))
            return true;
    return false;
}

int pl_recorded_pod(struct pl_kube *kube, const char *namespace, const char *name, const char *uid,
                    pl_json **ret, struct pl_error *error)
{
    PL_AUTO(pl_histories_done) struct pl_histories histories = { 0 };
    int r = pl_histories_read(kube, namespace, NULL, &histories, error);

    *ret = NULL;
    for (size_t i = 0; r == 0 && i < histories.count; i++) {
        const struct pl_history_pod *entry = find_named(histories.items[i], name, uid);
        PL_AUTO(pl_json_freep) pl_json *past = NULL;
        if (describe_past(histories.items[i], entry, &past) < 0)
            return pl_fail(error, -ENOMEM, "%m");
        if (entry || has_evicted(past, name)) {
            *ret = PL_MOVE(past);
            break;
        }
    }
    return r;
}
