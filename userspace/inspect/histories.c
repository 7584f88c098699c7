#include "inspect/histories.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "base/log.h"
#include "base/text.h"

static const struct {
    const char *kind, *short_name;
} built_in[] = {
    { "Deployment", "deploy" },
    { "StatefulSet", "sts" },
    { "DaemonSet", "ds" },
    { "ReplicaSet", "rs" },
    { "CronJob", "cj" },
    { "Job", "job" },
    { "Pod", "po" },
    { "ReplicationController", "rc" },
};

/* ---- Names ---- */

static bool spells_kind(const char *typed, const char *kind)
{
    size_t length = strlen(kind);
    if (strncasecmp(typed, kind, length) != 0)
        return false;
    return !typed[length] || strcasecmp(typed + length, "s") == 0 ||
           strcasecmp(typed + length, "es") == 0;
}

static const char *built_in_kind(const char *typed)
{
    for (size_t i = 0; i < PL_COUNT(built_in); i++)
        if (spells_kind(typed, built_in[i].kind) || strcasecmp(typed, built_in[i].short_name) == 0)
            return built_in[i].kind;
    return NULL;
}

int pl_workload_name_parse(const char *text, const char *name, struct pl_workload_name *ret,
                           struct pl_error *error)
{
    const char *slash = strchr(text, '/');
    size_t length = strcspn(text, "./"); /* kubectl prints deployment.apps/web */

    ret->name = name ?: slash ? slash + 1 : "";
    if (length == 0 || length >= sizeof(ret->kind) || !*ret->name || strchr(ret->name, '/') ||
        (name && slash))
        return pl_fail(error, -EINVAL,
                       "\"%s\" does not name a workload: write KIND/NAME, such as deploy/web; "
                       "its namespace goes after -n",
                       text);
    snprintf(ret->kind, sizeof(ret->kind), "%.*s", (int)length, text);
    const char *kind = built_in_kind(ret->kind);
    if (kind)
        snprintf(ret->kind, sizeof(ret->kind), "%s", kind);
    return 0;
}

bool pl_names_a_workload(char **words)
{
    struct pl_workload_name wanted;
    if (!words[0] || (words[1] && (words[2] || !built_in_kind(words[0]))) ||
        pl_workload_name_parse(words[0], words[1], &wanted, NULL) < 0)
        return false;
    if (strcmp(wanted.kind, "Pod") == 0)
        return strchr(wanted.name, '*') || words[0][0] == 'P';
    /* A custom kind has a capital or its group, as no namespace does. */
    return isupper((unsigned char)*wanted.kind) || words[0][strcspn(words[0], "./")] == '.';
}

bool pl_workload_name_is(const struct pl_workload_name *wanted, const char *kind, const char *name)
{
    return kind && spells_kind(wanted->kind, kind) && pl_text_equal(wanted->name, name);
}

static bool matches(const struct pl_history *history, const struct pl_workload_name *wanted)
{
    for (size_t i = 0; i < history->pod_count; i++)
        if (pl_workload_name_is(wanted, "Pod", history->pods[i].name))
            return true;
    return pl_workload_name_is(wanted, history->workload.kind, history->workload.name) ||
           pl_history_covers(history, wanted->kind, wanted->name);
}

/* ---- Reading ---- */

void pl_histories_done(struct pl_histories *histories)
{
    for (size_t i = 0; i < histories->count; i++)
        pl_history_free(histories->items[i]);
    for (size_t i = 0; i < histories->damaged_count; i++) {
        free(histories->damaged[i].namespace);
        free(histories->damaged[i].name);
        free(histories->damaged[i].message);
    }
    free(histories->items);
    free(histories->damaged);
    *histories = (struct pl_histories){ 0 };
}

static int note_damage(struct pl_histories *histories, const pl_json *object,
                       const struct pl_workload_name *wanted, const char *cause)
{
    const char *namespace = pl_json_string_or(object, "metadata.namespace", "");
    const char *name = pl_json_string_or(object, "metadata.name", "");
    PL_AUTO(pl_freep)
    char *wanted_name = wanted ? pl_history_object_name(wanted->kind, wanted->name) : NULL;
    if (wanted_name && strcmp(wanted_name, name) != 0)
        return 0;

    struct pl_damaged_history *damaged = PL_APPEND(histories->damaged, histories->damaged_count);
    if (!damaged)
        return -ENOMEM;
    damaged->message = pl_text_format("history %s/%s is damaged, and is left out: %s. "
                                      "`kubectl delete -n %s wsh %s` starts it afresh",
                                      namespace, name, cause, namespace, name);
    return !damaged->message ? -ENOMEM
                             : pl_text_assign(&damaged->namespace, namespace) ?: pl_text_assign(&damaged->name, name);
}

static int take(struct pl_histories *histories, const pl_json *object,
                const struct pl_workload_name *wanted)
{
    PL_AUTO(pl_history_freep) struct pl_history *history = NULL;
    struct pl_error cause;

    int r = pl_history_from_json(object, &history, &cause);
    if (r < 0)
        return r == -EBADMSG ? note_damage(histories, object, wanted, cause.text) : r;
    if (wanted && !matches(history, wanted))
        return 0;
    struct pl_history **slot =
        pl_array_append(&histories->items, &histories->count, sizeof(void *));
    if (!slot)
        return -ENOMEM;
    *slot = PL_MOVE(history);
    return 0;
}

int pl_histories_read(struct pl_kube *kube, const char *namespace,
                      const struct pl_workload_name *wanted, struct pl_histories *histories,
                      struct pl_error *error)
{
    PL_AUTO(pl_freep)
    char *path =
        namespace ? pl_kube_path(PL_HISTORIES_IN_PATH, namespace) : strdup(PL_HISTORIES_PATH);
    PL_AUTO(pl_json_freep) pl_json *page = NULL;
    int r;

    if (!path)
        return pl_fail(error, -ENOMEM, "%m");
    while ((r = pl_kube_next_page(kube, path, &page, error)) > 0)
        PL_JSON_FOREACH (object, pl_json_at(page, "items"))
            if (take(histories, object, wanted) < 0)
                return pl_fail(error, -ENOMEM, "%m");
    if (r == -ENOENT)
        return pl_fail(error, r,
                       "the cluster keeps no histories: apply Plimsoll's CRDs and manifest");
    return r;
}

void pl_histories_read_limit_ranges(struct pl_kube *kube, const char *namespace,
                                    struct pl_histories *histories)
{
    PL_AUTO(pl_freep)
    char *path = namespace ? pl_kube_path("/api/v1/namespaces/%s/limitranges", namespace)
                           : strdup("/api/v1/limitranges");
    PL_AUTO(pl_json_freep) pl_json *ranges = NULL;
    struct pl_error error = { "out of memory" };

    if (histories->count > 0 && (!path || pl_kube_list(kube, path, &ranges, &error) < 0))
        pl_warn("suggestions take no account of LimitRanges: %s", error.text);
    PL_JSON_FOREACH (range, ranges) {
        const char *own = pl_json_string(range, "metadata.namespace");
        for (size_t i = 0; i < histories->count; i++)
            if (pl_text_equal(own, histories->items[i]->namespace))
                pl_limit_range_narrow(&histories->items[i]->limit_range, range);
    }
}

void pl_warn_of_no_history(const char *namespace, const struct pl_workload_name *wanted)
{
    pl_warn("no history of %s/%s%s%s: %s", wanted->kind, wanted->name,
            namespace ? " in namespace " : "", namespace ?: "",
            built_in_kind(wanted->kind)
                ? "`plimsoll recommend` lists the workloads whose pods have run"
                : "write KIND/NAME; a namespace goes after -n");
}

/* ---- Pods ---- */

static int belongs(const pl_json *pod, const struct pl_workload_name *wanted,
                   const struct pl_histories *histories)
{
    const pl_json *owner = pl_controller_reference(pod);
    PL_AUTO(pl_workload_done) struct pl_workload workload = { 0 };
    if (pl_workload_of_pod(pod, &workload) < 0)
        return -ENOMEM;

    for (size_t i = 0; i < histories->count; i++) {
        const struct pl_history *history = histories->items[i];
        if (pl_workload_name_is(wanted, history->workload.kind, history->workload.name) &&
            pl_json_string_is(pod, "metadata.namespace", history->namespace) &&
            pl_history_covers(history, workload.kind, workload.name))
            return 1;
    }
    return pl_workload_name_is(wanted, workload.kind, workload.name) ||
           pl_workload_name_is(wanted, pl_json_string(owner, "kind"),
                               pl_json_string(owner, "name"));
}

int pl_select_workloads_pods(struct pl_kube *kube, const char *namespace,
                             const struct pl_workload_name *wanted, pl_json **pods)
{
    PL_AUTO(pl_histories_done) struct pl_histories histories = { 0 };
    PL_AUTO(pl_json_freep) pl_json *all = PL_MOVE(*pods);
    struct pl_json_builder json = { 0 };
    struct pl_error ignored;

    /* Only they know what is above a pod's own controller. The rest works without them. */
    pl_histories_read(kube, namespace, wanted, &histories, &ignored);
    pl_json_open_array(&json, NULL);
    PL_JSON_FOREACH (pod, all) {
        int r = belongs(pod, wanted, &histories);
        json.error = r < 0 ? r : json.error;
        pl_json_add_copy(&json, NULL, r > 0 ? pod : NULL);
    }
    return pl_json_finish(&json, pods);
}

void pl_history_pod_add_json(struct pl_json_builder *json, const struct pl_history_pod *pod)
{
    pl_json_add_string(json, "name", pod->name);
    pl_json_add_string(json, "uid", pod->uid);
    pl_add_time(json, "startedAt", pod->started_ns);
    pl_add_time(json, pod->ended_ns ? "endedAt" : "observedAt", pod->observed_ns);
    if (!pod->ended_ns)
        pl_json_add_integer(json, "usedBytes", pod->total.used_bytes);
    pl_json_add_integer(json, "peakBytes", pod->total.peak.bytes);
    pl_json_add_string(json, "atLeast", pl_bound_name(pod->total.peak.bound));
}
