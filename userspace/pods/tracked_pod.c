#include "pods/tracked_pod.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "pods/refusals.h"
#include "pods/tracker.h"

struct pl_task_failure pl_pod_task_failure(enum pl_pod_task task)
{
    static const struct pl_task_failure failures[PL_TASK_COUNT] = {
        [PL_TASK_MEASURE] = { PL_GAP_UNMEASURED, "it is not measured" },
        [PL_TASK_FOLLOW_CONTAINER] = { PL_GAP_UNMEASURED, "one of its containers is not measured" },
        [PL_TASK_LOCATE] = { PL_GAP_UNMEASURED, "some of its files are not counted" },
        [PL_TASK_READ] = { PL_GAP_UNMEASURED, "its limits are not enforced" },
        [PL_TASK_AIM_FENCE] = { PL_GAP_UNFENCED, "no fence, since its cgroup cannot be read" },
        [PL_TASK_ARM_FENCE] = { PL_GAP_UNFENCED, "its fence is not armed" },
        [PL_TASK_EVICT] = { PL_GAP_UNSTOPPABLE, "a step of its eviction failed" },
        [PL_TASK_KILL] = { PL_GAP_UNSTOPPABLE,
                           "cannot kill its processes, so it gets its grace period" },
    };
    return failures[task];
}

void pl_tracked_pod_note(struct pl_tracked_pod *pod, enum pl_pod_task task, int result)
{
    if (result < 0 && result != pod->errors[task])
        pl_warn_errno(result, "pod %s/%s: %s", PL_POD_NAME(pod),
                      pl_pod_task_failure(task).consequence);
    pod->errors[task] = result < 0 ? result : 0;
}

static void locate(struct pl_tracked_pod *pod)
{
    if (pod->usage)
        pl_tracked_pod_note(pod, PL_TASK_LOCATE,
                            pl_pod_usage_locate(pod->usage, &pod->tracker->view->layout,
                                                pod->object, &pod->containers));
}

static int aim_fence(struct pl_tracked_pod *pod, const char *cgroup)
{
    PL_AUTO(pl_freep) char *path = NULL;
    return pl_layout_cgroup(&pod->tracker->view->layout, cgroup, &path)
               ?: pl_tenant_set_cgroup(pod->usage->tenant, path);
}

static int aim_fence_at_processes(struct pl_tracked_pod *pod, const struct pl_container *container)
{
    PL_AUTO(pl_freep) char *path = NULL;
    return pl_layout_cgroup_of_processes(&pod->tracker->view->layout, container, &path)
               ?: pl_tenant_set_cgroup(pod->usage->tenant, path);
}

/* A container has no cgroup of its own yet when it is found. */
static void aim_fence_at_pod(struct pl_tracked_pod *pod, const struct pl_container *container)
{
    pod->fence_is_narrow = false;
    if (pod->usage)
        pl_tracked_pod_note(pod, PL_TASK_AIM_FENCE, aim_fence(pod, container->pod_cgroup));
}

/* Where the kubelet makes no cgroup for each pod, a container that runs alone still gets a fence.
 */
static void narrow_fence(struct pl_tracked_pod *pod)
{
    const struct pl_container *only = NULL;
    size_t count = 0;

    for (size_t i = 0; i < pod->containers.count; i++) {
        if (pod->containers.items[i]->name) {
            only = pod->containers.items[i];
            count++;
        }
    }
    if (count == 1 && !only->pod_cgroup && !pod->fence_is_narrow &&
        aim_fence_at_processes(pod, only) == 0) {
        pod->fence_is_narrow = true;
        pl_tracked_pod_note(pod, PL_TASK_AIM_FENCE, 0);
    }
}

static void open_usage(struct pl_tracked_pod *pod)
{
    struct pl_tracker *tracker = pod->tracker;
    if (pod->usage || !tracker->discovery || pl_pod_has_ended(pod->object))
        return;

    pl_tracked_pod_note(
        pod, PL_TASK_MEASURE,
        pl_pod_usage_new(tracker->meter, &pod->limits, tracker->options->counting, &pod->usage));
    if (pod->containers.count > 0)
        aim_fence_at_pod(pod, pod->containers.items[0]);
    locate(pod);
}

void pl_tracked_pod_rescan(struct pl_tracked_pod *pod)
{
    if (pod->usage)
        pl_pod_usage_sweep(pod->usage);
    locate(pod);
}

struct pl_facts pl_tracked_pod_facts(struct pl_tracked_pod *pod)
{
    struct pl_tracker *tracker = pod->tracker;
    const char *namespace = pod->object->namespace;
    struct pl_facts facts = {
        .pod = pod->object,
        .namespace = pl_namespaces_labels(tracker->namespaces, namespace),
        .node = &tracker->node,
        .now_ns = pl_realtime_ns(),
    };

    if (facts.namespace) {
        pod->knew_namespace = true;
        pod->last_labels = (struct pl_labels){ .mode = facts.namespace->mode,
                                               .on_limit = facts.namespace->on_limit };
    } else if (pod->deleted && pod->knew_namespace) {
        facts.namespace = &pod->last_labels;
    }

    if (pod->usage && facts.namespace && facts.namespace->honor_blockers)
        facts.budgets = pl_namespaces_budgets(tracker->namespaces, namespace);
    return facts;
}

static struct pl_judge_input input_of(const struct pl_tracked_pod *pod,
                                      const struct pl_facts *facts)
{
    const struct pl_tracker *tracker = pod->tracker;
    struct pl_judge_input input = {
        .limits = &pod->limits,
        .readings = pod->usage->readings,
        .policy = pl_policy_of(facts),
        .ended = pl_pod_has_ended(facts->pod) && !pl_eviction_is_committed(&pod->eviction),
        .warned = pod->warned,
        .slack_bytes = tracker->options->slack_bytes,
        .warn_percent = tracker->options->warn_percent,
        .node_room_bytes = PL_UNLIMITED,
        .node_room_inodes = PL_UNLIMITED,
    };
    if (input.policy.blocker)
        tracker->listener.measure_room(&input, tracker->listener.context);

    pod->usage->lacks_cgroup = pod->errors[PL_TASK_AIM_FENCE] < 0;
    for (size_t i = 0; input.policy.refusal_error && i < pod->limits.count; i++)
        pod->usage->readings[i].can_refuse = !pl_refusals_why_none(pod->usage, i);
    return input;
}

static struct pl_judgement judge(struct pl_tracked_pod *pod, const struct pl_facts *facts,
                                 struct pl_judge_input *ret_input)
{
    if (!pod->usage)
        return (struct pl_judgement){ .policy = pl_policy_of(facts) };
    pl_tracked_pod_note(pod, PL_TASK_READ, pl_pod_usage_read(pod->usage));

    *ret_input = input_of(pod, facts);
    return (struct pl_judgement){ pl_judge(ret_input), ret_input->policy };
}

struct pl_judgement pl_tracked_pod_judge(struct pl_tracked_pod *pod, const struct pl_facts *facts)
{
    return judge(pod, facts, &(struct pl_judge_input){ 0 });
}

const char *pl_tracked_pod_why_no_refusal(const struct pl_tracked_pod *pod)
{
    const char *why = NULL;
    for (size_t i = 0; !why && pod->usage && pod->usage->refusal_error && i < pod->limits.count;
         i++)
        why = pl_refusals_why_none(pod->usage, i);
    return why;
}

static void arm(struct pl_tracked_pod *pod, const struct pl_judge_input *input)
{
    pl_tracked_pod_note(pod, PL_TASK_ARM_FENCE, pl_pod_usage_arm(pod->usage, input));
    narrow_fence(pod);
}

void pl_tracked_pod_review(struct pl_tracked_pod *pod)
{
    const struct pl_tracker_listener *listener = &pod->tracker->listener;

    open_usage(pod);
    struct pl_facts facts = pl_tracked_pod_facts(pod);
    struct pl_judge_input input = { 0 };
    struct pl_judgement judgement = judge(pod, &facts, &input);
    if (pod->usage)
        arm(pod, &input);
    listener->reviewed(pod, &facts, &judgement, listener->context);
    if (pl_pod_has_ended(pod->object) && !pl_eviction_is_busy(&pod->eviction))
        pl_pod_usage_free(PL_MOVE(pod->usage));
}

void pl_tracked_pod_add_container(struct pl_tracked_pod *pod, const struct pl_container *container)
{
    for (size_t i = 0; i < pod->containers.count; i++)
        if (pod->containers.items[i] == container)
            return;

    const struct pl_container **slot = PL_APPEND(pod->containers.items, pod->containers.count);
    if (!slot) {
        pl_tracked_pod_note(pod, PL_TASK_FOLLOW_CONTAINER, -ENOMEM);
        return;
    }
    *slot = container;
    pod->container_found_ns = pl_monotonic_ns();
    aim_fence_at_pod(pod, container);
    locate(pod);
    pl_tracked_pod_review(pod);
    if (container->name)
        pl_debug("pod %s/%s: following container %s", PL_POD_NAME(pod), container->name);
}

void pl_tracked_pod_remove_container(struct pl_tracked_pod *pod,
                                     const struct pl_container *container)
{
    struct pl_containers *running = &pod->containers;

    for (size_t i = 0; i < running->count; i++)
        if (running->items[i] == container)
            running->items[i] = running->items[--running->count];
    locate(pod);
    pl_tracked_pod_review(pod);
}

bool pl_tracked_pod_is_running(const struct pl_tracked_pod *pod)
{
    for (size_t i = 0; i < pod->containers.count; i++)
        if (pod->containers.items[i]->name)
            return true;
    return false;
}

int pl_tracked_pod_update(struct pl_tracked_pod *pod, struct pl_pod *object)
{
    struct pl_limits limits;
    int r = pl_limits_of(object, &pod->tracker->options->defaults, &limits);
    if (r < 0)
        return r;

    /* The usage has a scope group for each limit. The next review opens another. */
    if (!pl_limits_correspond(&pod->limits, &limits))
        pl_pod_usage_free(PL_MOVE(pod->usage));
    pl_limits_done(&pod->limits);
    pod->limits = limits;
    pl_pod_free(pod->object);
    pod->object = object;
    pod->deleted = false;
    return 0;
}

int pl_tracked_pod_new(struct pl_tracker *tracker, const char *uid, struct pl_tracked_pod **ret)
{
    PL_AUTO(pl_tracked_pod_freep) struct pl_tracked_pod *pod = calloc(1, sizeof(*pod));
    if (!pod || pl_text_assign(&pod->uid, uid) < 0)
        return -ENOMEM;
    pod->tracker = tracker;
    *ret = PL_MOVE(pod);
    return 0;
}

void pl_tracked_pod_free(struct pl_tracked_pod *pod)
{
    if (!pod)
        return;
    pl_pod_usage_free(pod->usage);
    pl_limits_done(&pod->limits);
    pl_pod_free(pod->object);
    free(pod->containers.items);
    free(pod->uid);
    free(pod);
}
