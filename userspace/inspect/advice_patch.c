#include "inspect/advice.h"

#include <inttypes.h>
#include <string.h>

#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "kube/resources.h"

/* The kinds that a strategic merge patch works on, and where each keeps its pods' spec. */
static const struct patchable {
    const char *api_version, *kind, *resource, *spec_path;
} patchables[] = {
    { "apps/v1", "Deployment", "deployments", "spec.template.spec" },
    { "apps/v1", "StatefulSet", "statefulsets", "spec.template.spec" },
    { "apps/v1", "DaemonSet", "daemonsets", "spec.template.spec" },
    { "apps/v1", "ReplicaSet", "replicasets", "spec.template.spec" },
    { "v1", "ReplicationController", "replicationcontrollers", "spec.template.spec" },
    { "batch/v1", "CronJob", "cronjobs", "spec.jobTemplate.spec.template.spec" },
    { "batch/v1", "Job", "jobs", "spec.template.spec" },
};

static const char *const lists[] = { "initContainers", "containers", "volumes" };

static const struct patchable *patchable_of(const struct pl_workload *workload)
{
    for (size_t i = 0; i < PL_COUNT(patchables); i++)
        if (pl_text_equal(workload->api_version, patchables[i].api_version) &&
            pl_text_equal(workload->kind, patchables[i].kind))
            return &patchables[i];
    return NULL;
}

static struct pl_quantity_text quantity(int64_t bytes)
{
    return pl_quantity_format(pl_quantity_from_bytes(bytes));
}

static void print_comment(struct pl_terminal *terminal, const struct pl_history *history,
                          const struct pl_recommendation *advice)
{
    int64_t pods = pl_census_total(&history->census);
    pl_say_line(terminal, "# %s %s/%s: %s. Highest peak %s, of %" PRId64 " pod%s.",
                history->workload.kind, history->namespace, history->workload.name,
                pl_advice_verdict_name(advice->verdict), pl_high_format(advice->pod.peak).text,
                pods, pods == 1 ? "" : "s");
    if (advice->pod.peak.bound != PL_BOUND_EXACT)
        pl_say_line(terminal, "# Its usage %s, so it may pass these limits too.",
                    advice->pod.peak.bound == PL_BOUND_GROWING ? "is still growing"
                                                               : "was cut short");
    else if (!advice->has_enough_evidence)
        pl_say_line(terminal, "# It has not been watched for long, so it may need more.");
}

static void print_figures(struct pl_terminal *terminal, const struct pl_suggestion *each,
                          const char *remark)
{
    if (each->present->kind == PL_SCOPE_EMPTY_DIR)
        pl_say_line(terminal, "#   emptyDir %s%s: sizeLimit %s", each->present->name, remark,
                    quantity(each->limit_bytes).text);
    else
        pl_say_line(terminal, "#   container %s%s: request %s, limit %s", each->present->name,
                    remark, quantity(each->request_bytes).text, quantity(each->limit_bytes).text);
}

/* Returns the indent of the spec's members. The names are an API object's, so quotes keep them
 * text. */
static int print_head(struct pl_terminal *terminal, const struct pl_history *history,
                      const struct patchable *kind)
{
    int indent = 0;

    pl_say_line(terminal, "apiVersion: %s", kind->api_version);
    pl_say_line(terminal, "kind: %s", kind->kind);
    pl_say_line(terminal, "metadata:");
    pl_say_line(terminal, "  name: \"%s\"", history->workload.name);
    pl_say_line(terminal, "  namespace: \"%s\"", history->namespace);
    for (const char *key = kind->spec_path; *key; indent += 2) {
        int length = (int)strcspn(key, ".");
        pl_say_line(terminal, "%*s%.*s:", indent, "", length, key);
        key += length + (key[length] == '.');
    }
    return indent;
}

static void print_entry(struct pl_terminal *terminal, const struct pl_suggestion *each, int indent)
{
    pl_say_line(terminal, "%*s- name: \"%s\"", indent, "", each->present->name);
    if (each->present->kind == PL_SCOPE_EMPTY_DIR) {
        pl_say_line(terminal, "%*s  emptyDir: {sizeLimit: \"%s\"}", indent, "",
                    quantity(each->limit_bytes).text);
        return;
    }
    pl_say_line(terminal, "%*s  resources:", indent, "");
    pl_say_line(terminal, "%*s    requests: {" PL_EPHEMERAL_STORAGE ": \"%s\"}", indent, "",
                quantity(each->request_bytes).text);
    pl_say_line(terminal, "%*s    limits: {" PL_EPHEMERAL_STORAGE ": \"%s\"}", indent, "",
                quantity(each->limit_bytes).text);
}

/* In the template's order, since a merge reorders a list to suit the patch. */
static void print_list(struct pl_terminal *terminal, const struct pl_recommendation *advice,
                       const pl_json *template, const char *list, int indent)
{
    bool is_open = false;

    PL_JSON_FOREACH (item, pl_json_at(template, list)) {
        for (size_t i = 0; i < advice->scope_count; i++) {
            if (pl_allowance_find(advice->scopes[i].present, template) != item)
                continue;
            if (!is_open)
                pl_say_line(terminal, "%*s%s:", indent, "", list);
            is_open = true;
            print_entry(terminal, &advice->scopes[i], indent);
        }
    }
}

struct printer {
    struct pl_terminal *terminal;
    struct pl_kube *kube;
    struct pl_advice_style style;
    size_t patches;
};

static int print_patch(struct printer *printer, const struct pl_history *history,
                       const struct patchable *kind, const pl_json *template,
                       struct pl_error *error)
{
    struct pl_terminal *terminal = printer->terminal;
    struct pl_recommendation advice;

    pl_recommend(history, printer->style.min_history_ns, template, &advice);
    if (*advice.refusal.text)
        return pl_fail(error, -ERANGE, "%s", advice.refusal.text);
    if (printer->patches++ > 0)
        pl_say_line(terminal, "---");
    print_comment(terminal, history, &advice);
    if (strcmp(kind->kind, "Job") == 0)
        pl_say_line(terminal, "# A Job cannot be changed in place: patch its manifest.");
    for (size_t i = 0; i < advice.scope_count; i++)
        if (advice.scopes[i].is_injected && advice.scopes[i].would_evict)
            print_figures(terminal, &advice.scopes[i], " is not in the template, and needs");
    int indent = print_head(terminal, history, kind);
    for (size_t i = 0; i < PL_COUNT(lists); i++)
        print_list(terminal, &advice, template, lists[i], indent);
    return 0;
}

static void print_by_hand(struct pl_terminal *terminal, const struct pl_history *history,
                          const struct pl_recommendation *advice, const char *why)
{
    print_comment(terminal, history, advice);
    pl_say_line(terminal, "# %s, so set these wherever its pods are defined:", why);
    for (size_t i = 0; i < advice->scope_count; i++)
        print_figures(terminal, &advice->scopes[i], "");
    if (*advice->refusal.text)
        pl_say_line(terminal, "# But %s.", advice->refusal.text);
}

/* A container or disk emptyDir of the template that the new limits would leave no room for. */
static const char *find_unmeasured(const struct pl_recommendation *advice, const pl_json *template)
{
    for (size_t list = 0; list < PL_COUNT(lists); list++) {
        PL_JSON_FOREACH (item, pl_json_at(template, lists[list])) {
            bool is_covered =
                strcmp(lists[list], "volumes") == 0 &&
                (!pl_json_at(item, "emptyDir") || *pl_json_string_or(item, "emptyDir.medium", ""));
            for (size_t i = 0; i < advice->scope_count; i++)
                is_covered |= pl_allowance_find(advice->scopes[i].present, template) == item;
            if (!is_covered)
                return pl_json_string_or(item, "name", "");
        }
    }
    return NULL;
}

static int print_workload(struct printer *printer, const struct pl_history *history,
                          const struct pl_recommendation *advice, struct pl_error *error)
{
    const struct patchable *kind = patchable_of(&history->workload);
    PL_AUTO(pl_json_freep) pl_json *object = NULL;

    if (!kind || (!printer->style.is_asked_for && strcmp(kind->kind, "Job") == 0)) {
        print_by_hand(printer->terminal, history, advice, "It has no template that can be patched");
        return 0;
    }
    PL_AUTO(pl_freep)
    char *path = pl_workload_path(&history->workload, history->namespace, kind->resource);
    int r = pl_kube_get(printer->kube, path, &object, error);
    const pl_json *template = pl_json_at(object, kind->spec_path);
    const char *unmeasured = find_unmeasured(advice, template);
    if (unmeasured)
        return pl_fail(error, -EAGAIN,
                       "its template has \"%s\", which none of its pods has run with yet",
                       unmeasured);
    if (r == -ENOENT)
        print_by_hand(printer->terminal, history, advice, "It no longer exists");
    else if (r == 0)
        r = print_patch(printer, history, kind, template, error);
    return r == -ENOENT ? 0 : r;
}

size_t pl_advice_print_patches(struct pl_terminal *terminal, struct pl_kube *kube,
                               const struct pl_histories *histories, struct pl_advice_style style)
{
    struct printer printer = { terminal, kube, style, 0 };
    size_t failures = 0, young = 0;

    for (size_t i = 0; i < histories->count; i++) {
        const struct pl_history *history = histories->items[i];
        struct pl_recommendation advice;
        struct pl_error error;

        pl_recommend(history, style.min_history_ns, NULL, &advice);
        bool needs_change = advice.verdict < PL_FINE || advice.pod.is_below_log_retention;
        young += !style.is_asked_for && !advice.has_enough_evidence;
        if (!style.is_asked_for && !(needs_change && advice.has_enough_evidence))
            continue;
        if (print_workload(&printer, history, &advice, &error) < 0) {
            pl_warn("no patch for %s %s/%s: %s", history->workload.kind, history->namespace,
                    history->workload.name, error.text);
            failures++;
        }
    }
    if (young > 0)
        pl_info("workloads left out for too little evidence: %zu; name one, or lower --min-history",
                young);
    return failures;
}
