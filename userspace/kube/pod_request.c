#include "kube/pod_request.h"

#include <string.h>

#include "base/array.h"

struct tally {
    const pl_json *pod;
    const char *resource;
    struct pl_request_rules rules;
    struct pl_error *error;
    bool named;
};

static bool is_sidecar(const pl_json *init_container)
{
    return pl_json_string_is(init_container, "restartPolicy", "Always");
}

static const pl_json *find_by(const pl_json *items, const char *key, const char *value)
{
    PL_JSON_FOREACH (item, items)
        if (pl_json_string_is(item, key, value))
            return item;
    return NULL;
}

/* Returns whether the list at `path` names the resource. */
static int read_at(struct tally *tally, const pl_json *owner, const char *path, pl_amount *ret)
{
    int r = pl_resource_read(pl_json_at(owner, path), tally->resource, ret, tally->error);
    return r < 0 ? pl_fail(tally->error, r, "%s%s", path, tally->error->text) : r;
}

static int read_spec(struct tally *tally, const pl_json *container, pl_amount *ret)
{
    int r = read_at(tally, container, "resources.requests", ret);
    return r != 0 ? r : read_at(tally, container, "resources.limits", ret);
}

static bool resize_is_infeasible(const pl_json *pod)
{
    const pl_json *pending =
        find_by(pl_json_at(pod, "status.conditions"), "type", "PodResizePending");
    return pl_json_string_is(pending, "reason", "Infeasible");
}

static int read_resizing(struct tally *tally, const pl_json *container, const pl_json *status,
                         pl_amount *ret)
{
    pl_amount wanted = 0, enacted = 0, allocated = 0;
    int in_spec = resize_is_infeasible(tally->pod) ? 0 : read_spec(tally, container, &wanted);
    if (in_spec < 0)
        return in_spec;
    int in_status = read_at(tally, status, "resources.requests", &enacted);
    if (in_status < 0)
        return in_status;
    int in_allocation = read_at(tally, status, "allocatedResources", &allocated);
    if (in_allocation < 0)
        return in_allocation;
    *ret = pl_amount_max(wanted, pl_amount_max(enacted, allocated));
    return in_spec || in_status || in_allocation;
}

/* `statuses` is NULL for a container that cannot be resized. */
static int read_container(struct tally *tally, const pl_json *container, const pl_json *statuses,
                          pl_amount *ret)
{
    const pl_json *status =
        tally->rules.resizing ? find_by(statuses, "name", pl_json_string(container, "name")) : NULL;
    int r = pl_json_at(status, "resources") ? read_resizing(tally, container, status, ret)
                                            : read_spec(tally, container, ret);
    if (r == 0)
        *ret = tally->rules.fallback_milli;
    tally->named |= r > 0;
    return r;
}

static int sum_apps(struct tally *tally, pl_amount *sum)
{
    const pl_json *statuses = pl_json_at(tally->pod, "status.containerStatuses");
    size_t index = 0;
    PL_JSON_FOREACH (container, pl_json_at(tally->pod, "spec.containers")) {
        pl_amount amount = 0;
        int r = read_container(tally, container, statuses, &amount);
        if (r < 0)
            return pl_fail(tally->error, r, "spec.containers[%zu].%s", index, tally->error->text);
        *sum += amount;
        index++;
    }
    return 0;
}

/* An init container runs beside the sidecars listed before it; the apps run beside them all. */
static int sum_containers(struct tally *tally, pl_amount *ret)
{
    const pl_json *statuses = pl_json_at(tally->pod, "status.initContainerStatuses");
    pl_amount running = 0, peak = 0;
    size_t index = 0;
    PL_JSON_FOREACH (container, pl_json_at(tally->pod, "spec.initContainers")) {
        pl_amount amount = 0;
        int r = read_container(tally, container, is_sidecar(container) ? statuses : NULL, &amount);
        if (r < 0)
            return pl_fail(tally->error, r, "spec.initContainers[%zu].%s", index,
                           tally->error->text);
        peak = pl_amount_max(peak, running + amount);
        running += is_sidecar(container) ? amount : 0;
        index++;
    }
    int r = sum_apps(tally, &running);
    *ret = pl_amount_max(peak, running);
    return r;
}

/* Once a pod has limits of its own, the API server fills in its missing requests: from the
 * containers if they name the resource, else from the limit. Huge pages always take the limit. */
static int read_pod_level(struct tally tally, pl_amount *ret)
{
    bool huge_pages = pl_resource_is_huge_pages(tally.resource);
    if (!huge_pages && strcmp(tally.resource, PL_CPU) != 0 &&
        strcmp(tally.resource, PL_MEMORY) != 0)
        return 0;
    int r = read_at(&tally, tally.pod, "spec.resources.requests", ret);
    if (r != 0 || !pl_json_first(pl_json_at(tally.pod, "spec.resources.limits")))
        return r;

    pl_amount of_containers;
    tally.rules = (struct pl_request_rules){ 0 };
    tally.named = false;
    r = sum_containers(&tally, &of_containers);
    if (r < 0)
        return r;
    if (huge_pages || !tally.named)
        return read_at(&tally, tally.pod, "spec.resources.limits", ret);
    *ret = of_containers;
    return 1;
}

int pl_pod_request(const pl_json *pod, const char *resource, struct pl_request_rules rules,
                   pl_amount *ret, struct pl_error *error)
{
    struct pl_error unread;
    struct tally tally = { pod, resource, rules, error ?: &unread, false };
    pl_amount total = 0, overhead = 0;

    int at_pod_level = rules.containers_only ? 0 : read_pod_level(tally, &total);
    int r = at_pod_level == 0 ? sum_containers(&tally, &total) : at_pod_level;
    if (r < 0)
        return r;
    int in_overhead = read_at(&tally, pod, "spec.overhead", &overhead);
    if (in_overhead < 0)
        return in_overhead;
    *ret = pl_resource_round(resource, total + overhead);
    return at_pod_level || tally.named || in_overhead;
}

static int visit_lists(const pl_json *owner, int (*visit)(const char *name, void *context),
                       void *context)
{
    static const char *const paths[] = { "resources.requests", "resources.limits", "overhead",
                                         "allocatedResources" };
    for (size_t i = 0; i < PL_COUNT(paths); i++) {
        PL_JSON_FOREACH (entry, pl_json_at(owner, paths[i])) {
            int r = pl_json_key(entry) ? visit(pl_json_key(entry), context) : 0;
            if (r < 0)
                return r;
        }
    }
    return 0;
}

int pl_pod_visit_resources(const pl_json *pod, int (*visit)(const char *name, void *context),
                           void *context)
{
    static const char *const groups[] = { "spec.containers", "spec.initContainers",
                                          "status.containerStatuses",
                                          "status.initContainerStatuses" };
    for (size_t i = 0; i < PL_COUNT(groups); i++) {
        PL_JSON_FOREACH (container, pl_json_at(pod, groups[i])) {
            int r = visit_lists(container, visit, context);
            if (r < 0)
                return r;
        }
    }
    return visit_lists(pl_json_at(pod, "spec"), visit, context);
}

bool pl_pod_has_own_resources(const pl_json *pod)
{
    return pl_json_first(pl_json_at(pod, "spec.resources.requests")) ||
           pl_json_first(pl_json_at(pod, "spec.resources.limits"));
}

bool pl_pod_has_sidecar(const pl_json *pod)
{
    PL_JSON_FOREACH (container, pl_json_at(pod, "spec.initContainers"))
        if (is_sidecar(container))
            return true;
    return false;
}
