#include "pods/gaps.h"

#include <linux/capability.h>
#include <string.h>

#include "base/text.h"
#include "node/capabilities.h"

#define ADD_GAP(gaps, kind, pod, ...) pl_gaps_add(gaps, kind, PL_POD_NAME(pod), __VA_ARGS__)

static bool has_scope(const struct pl_tracked_pod *pod, enum pl_scope_kind kind, const char *name,
                      const char *container_id)
{
    for (size_t i = 0; i < pod->usage->scope_count; i++) {
        const struct pl_pod_scope *scope = &pod->usage->scopes[i];
        if (scope->info.kind == kind && pl_text_equal(scope->info.name, name) &&
            (!container_id || pl_text_equal(scope->container_id, container_id)))
            return true;
    }
    return false;
}

/* The pod's status lags behind an exit, so a container that has left its files counts too. */
static bool was_found(const struct pl_tracked_pod *pod, const char *name)
{
    for (size_t i = 0; i < pod->containers.count; i++)
        if (pl_text_equal(pod->containers.items[i]->name, name))
            return true;
    return has_scope(pod, PL_SCOPE_LAYER, name, NULL) ||
           has_scope(pod, PL_SCOPE_TERMINATION_LOG, name, NULL);
}

static int add_missing_containers(const struct pl_tracked_pod *pod, struct pl_gaps *gaps)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < pod->object->container_count; i++) {
        const struct pl_pod_container *container = &pod->object->containers[i];
        if (container->running && !was_found(pod, container->name))
            r = ADD_GAP(gaps, PL_GAP_UNSTOPPABLE, pod,
                        "container %s is not among the node's mounts, so it cannot be killed and "
                        "its layer is not counted",
                        container->name);
    }
    return r;
}

static int add_missing_scopes(const struct pl_tracked_pod *pod,
                              const struct pl_container *container, struct pl_gaps *gaps)
{
    int r = 0;

    if (!container->upperdir)
        r = ADD_GAP(gaps, PL_GAP_UNMEASURED, pod,
                    "the root of container %s is not an overlay whose layer can be found",
                    container->name);
    else if (!has_scope(pod, PL_SCOPE_LAYER, container->name, container->id))
        r = ADD_GAP(gaps, PL_GAP_UNMEASURED, pod, "the layer of container %s cannot be read at %s",
                    container->name, container->upperdir);
    if (r == 0 && !has_scope(pod, PL_SCOPE_LOGS, container->name, NULL))
        r = ADD_GAP(gaps, PL_GAP_UNMEASURED, pod,
                    "the logs of container %s are not below %s; check --pod-logs-root",
                    container->name, pod->tracker->view->layout.pod_logs_root);
    return r;
}

/* If it is asked to. */
static const char *why_node_cannot_refuse(const struct pl_tracker *tracker)
{
    return tracker->options->refuses ? pl_meter_why_no_refusal(tracker->meter) : NULL;
}

static int add_pod(const struct pl_tracked_pod *pod, struct pl_gaps *gaps)
{
    int r = 0;

    for (enum pl_pod_task task = 0; r == 0 && task < PL_TASK_COUNT; task++)
        if (pod->errors[task] < 0)
            r = ADD_GAP(gaps, pl_pod_task_failure(task).kind, pod, "%s: %s",
                        pl_pod_task_failure(task).consequence, strerror(-pod->errors[task]));
    if (r < 0 || !pod->usage || pl_pod_has_ended(pod->object))
        return r;

    const char *why_no_refusal = pl_tracked_pod_why_no_refusal(pod);
    if (why_no_refusal && !why_node_cannot_refuse(pod->tracker))
        r = ADD_GAP(gaps, PL_GAP_UNREFUSED, pod, "its writes cannot be refused: %s",
                    why_no_refusal);
    for (size_t i = 0; r == 0 && i < pod->containers.count; i++)
        if (pod->containers.items[i]->name)
            r = add_missing_scopes(pod, pod->containers.items[i], gaps);
    /* The status of a pod that is being stopped is the last to hear of it. */
    return r ?: pod->object->terminating ? 0 : add_missing_containers(pod, gaps);
}

int pl_tracker_gaps(const struct pl_tracker *tracker, struct pl_gaps *gaps)
{
    const struct pl_node_view *view = tracker->view;
    int r = 0;

    if (*view->blind.text)
        return pl_gaps_add(gaps, PL_GAP_UNMEASURED, NULL, NULL, "%s", view->blind.text);
    if (!view->layout.cgroup_root)
        r = pl_gaps_add(gaps, PL_GAP_UNSTOPPABLE, NULL, NULL,
                        "no cgroup hierarchy is mounted at /sys/fs/cgroup");
    /* A walk passes over a directory that it may not open. */
    if (r == 0 && !pl_capability_is_held(CAP_DAC_READ_SEARCH))
        r = pl_gaps_add(
            gaps, PL_GAP_UNMEASURED, NULL, NULL,
            "the agent lacks CAP_DAC_READ_SEARCH, so it misses other users' directories");
    if (r == 0 && why_node_cannot_refuse(tracker))
        r = pl_gaps_add(gaps, PL_GAP_UNREFUSED, NULL, NULL, "no write can be refused: %s",
                        why_node_cannot_refuse(tracker));
    for (const struct pl_tracked_pod *pod = tracker->pods; r == 0 && pod; pod = pod->hh.next)
        if (!pl_pod_has_ended(pod->object) || pl_tracked_pod_is_running(pod))
            r = add_pod(pod, gaps);
    return r;
}
