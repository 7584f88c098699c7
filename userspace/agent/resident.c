#include <sys/statvfs.h>

#include "agent/state.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/timer.h"
#include "node/cgroup.h"

/* Reviews come every second, so each kind of trouble is logged only when it begins. */
static void complain(struct pl_resident *resident, int error, const char *consequence)
{
    if (error < 0 && error != resident->trouble) {
        pl_warn_errno(error, "pod %s/%s: %s", resident->pod->namespace, resident->pod->name,
                      consequence);
        resident->trouble = error;
    }
}

static void locate(struct pl_resident *resident)
{
    if (resident->account)
        complain(resident,
                 pl_account_locate(resident->account, &resident->agent->layout, resident->pod,
                                   &resident->containers),
                 "some of its files are not counted");
}

static int aim_fence(struct pl_resident *resident, const char *cgroup)
{
    PL_AUTO(pl_freep) char *path = NULL;
    return pl_layout_cgroup(&resident->agent->layout, cgroup, &path)
               ?: pl_tenant_set_cgroup(resident->account->tenant, path);
}

/* A container has no cgroup of its own yet when it is found. */
static void aim_fence_at_pod(struct pl_resident *resident, const struct pl_container *container)
{
    resident->fence_is_narrow = false;
    if (resident->account)
        complain(resident, aim_fence(resident, container->pod_cgroup),
                 "no fence, since its cgroup cannot be read");
}

/* If we stall, a container that has exited stays in the fence's sums. So while one runs alone the
 * fence signals only that one, and cannot kill its successor for the layer that it left. */
static void narrow_fence(struct pl_resident *resident)
{
    const struct pl_container *only = NULL;
    size_t count = 0;

    for (size_t i = 0; i < resident->containers.count; i++) {
        if (resident->containers.items[i]->name) {
            only = resident->containers.items[i];
            count++;
        }
    }
    if (count == 1 && !resident->fence_is_narrow)
        resident->fence_is_narrow = aim_fence(resident, only->cgroup) == 0;
}

static void open_account(struct pl_resident *resident)
{
    struct pl_agent *agent = resident->agent;
    if (resident->account || !agent->discovery || pl_pod_has_ended(resident->pod) ||
        resident->eviction.accepted)
        return;

    complain(resident,
             pl_account_new(agent->meter, &resident->limits, agent->options->counting,
                            &resident->account),
             "it is not measured");
    if (resident->containers.count > 0)
        aim_fence_at_pod(resident, resident->containers.items[0]);
    locate(resident);
}

static void close_account(struct pl_resident *resident)
{
    pl_account_free(PL_MOVE(resident->account));
    resident->eviction.measurements = 0;
}

void pl_resident_rescan(struct pl_resident *resident)
{
    if (resident->account)
        pl_account_sweep(resident->account);
    locate(resident);
}

struct pl_facts pl_resident_facts(struct pl_resident *resident)
{
    struct pl_agent *agent = resident->agent;
    const char *namespace = resident->pod->namespace;
    struct pl_facts facts = {
        .pod = resident->pod,
        .namespace = pl_namespaces_labels(agent->namespaces, namespace),
        .node = &agent->node,
        .now_ns = pl_realtime_ns(),
    };

    if (facts.namespace) {
        resident->knew_namespace = true;
        resident->last_labels = (struct pl_labels){ .mode = facts.namespace->mode };
    } else if (resident->deleted && resident->knew_namespace) {
        facts.namespace = &resident->last_labels;
    }

    bool chosen = pl_text_equal(agent->relief.chosen_uid, resident->uid);
    if (resident->account && facts.namespace && (facts.namespace->honor_blockers || chosen))
        facts.budgets = pl_namespaces_budgets(agent->namespaces, namespace);
    return facts;
}

static const char *path_on(const struct pl_agent *agent, const struct pl_report_filesystem *disk)
{
    if (disk->roles & PL_ROLE_NODEFS)
        return agent->kubelet_path;
    return disk->roles & PL_ROLE_IMAGEFS ? agent->layer_path : agent->logs_path;
}

/* The tightest of the node's filesystems, as a pod may write to any of them. The report's own
 * figures are too old: a ceiling worked out from them would run ahead of a fast writer. */
static void measure_room(const struct pl_agent *agent, struct pl_case *pod)
{
    const struct pl_report *report = pl_reporter_current(agent->reporter);

    for (size_t i = 0; report && i < report->filesystem_count; i++) {
        const struct pl_report_filesystem *disk = &report->filesystems[i];
        struct statvfs now;
        if (!path_on(agent, disk) || statvfs(path_on(agent, disk), &now) < 0)
            continue;
        int64_t bytes = (int64_t)(now.f_bavail * now.f_frsize) - pl_max(disk->threshold_bytes, 0);
        int64_t inodes = (int64_t)now.f_ffree - pl_max(disk->threshold_inodes, 0);
        pod->node_room_bytes = pl_min(pod->node_room_bytes, bytes);
        if (now.f_files > 0)
            pod->node_room_inodes = pl_min(pod->node_room_inodes, inodes);
    }
}

static struct pl_case case_of(const struct pl_resident *resident, const struct pl_facts *facts)
{
    const struct pl_agent *agent = resident->agent;
    struct pl_case pod = {
        .limits = &resident->limits,
        .readings = resident->account->readings,
        .policy = pl_policy_of(facts),
        .ended = pl_pod_has_ended(facts->pod) && !resident->eviction.committed,
        .warned = resident->warned,
        .slack_bytes = agent->options->slack_bytes,
        .warn_percent = agent->options->warn_percent,
        .node_room_bytes = PL_UNLIMITED,
        .node_room_inodes = PL_UNLIMITED,
    };
    if (pod.policy.blocker)
        measure_room(agent, &pod);
    return pod;
}

struct pl_decision pl_resident_decide(struct pl_resident *resident, const struct pl_facts *facts)
{
    if (!resident->account)
        return (struct pl_decision){ .policy = pl_policy_of(facts) };
    complain(resident, pl_account_read(resident->account), "its limits are not enforced");

    struct pl_case pod = case_of(resident, facts);
    struct pl_verdict verdict = pl_judge(&pod);
    struct pl_decision decision = {
        .action = verdict.action,
        .limit_index = verdict.limit,
        .used = verdict.used,
        .fired = verdict.fired,
        .past_fence = verdict.past_fence,
        .policy = pod.policy,
    };
    if (verdict.action != PL_ACTION_NONE) {
        decision.cause = resident->limits.items[verdict.limit].cause;
        decision.limit = resident->limits.items[verdict.limit].value;
    }
    if (verdict.action < PL_ACTION_OBSERVE && !pod.ended)
        pl_relief_decide(resident, facts, &decision);
    return decision;
}

void pl_resident_review(struct pl_resident *resident)
{
    open_account(resident);
    struct pl_facts facts = pl_resident_facts(resident);
    struct pl_decision decision = pl_resident_decide(resident, &facts);
    bool warn = decision.action == PL_ACTION_WARN && !resident->eviction.committed;

    resident->warned |= warn;
    if (resident->account) {
        struct pl_case pod = case_of(resident, &facts);
        complain(resident, pl_account_arm(resident->account, &pod), "its fence is not armed");
        narrow_fence(resident);
    }
    pl_evictor_advance(resident, &decision);

    if (warn)
        pl_announce_warning(resident, &decision);
    if (decision.action == PL_ACTION_DEFER && !resident->told_of_deferral) {
        resident->told_of_deferral = true;
        pl_announce_deferral(resident, &decision);
    }
    if (pl_pod_has_ended(resident->pod) && !pl_evictor_is_busy(&resident->eviction))
        close_account(resident);
}

static void review_now(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    pl_resident_review(context);
}

/* Container by container, since the pod's own cgroup can hold the runtime's monitors too. */
bool pl_resident_stop(struct pl_resident *resident)
{
    bool any = false;

    for (size_t i = 0; i < resident->containers.count; i++) {
        const struct pl_container *container = resident->containers.items[i];
        PL_AUTO(pl_freep) char *path = NULL;
        if (!container->name)
            continue;
        any = true;
        int r = pl_layout_cgroup(&resident->agent->layout, container->cgroup, &path);
        r = r ?: pl_cgroup_kill(path);
        if (r != -ENOENT)
            complain(resident, r, "cannot kill its processes, so it gets its grace period");
    }
    return any;
}

void pl_resident_add_container(struct pl_resident *resident, const struct pl_container *container)
{
    for (size_t i = 0; i < resident->containers.count; i++)
        if (resident->containers.items[i] == container)
            return;

    const struct pl_container **slot =
        PL_APPEND(resident->containers.items, resident->containers.count);
    if (!slot) {
        complain(resident, -ENOMEM, "one of its containers is not measured");
        return;
    }
    *slot = container;
    resident->container_found_ns = pl_monotonic_ns();
    aim_fence_at_pod(resident, container);
    locate(resident);
    pl_resident_review(resident);
    if (container->name)
        pl_debug("pod %s/%s: following container %s", resident->pod->namespace, resident->pod->name,
                 container->name);
}

void pl_resident_remove_container(struct pl_resident *resident,
                                  const struct pl_container *container)
{
    struct pl_containers *running = &resident->containers;

    for (size_t i = 0; i < running->count; i++)
        if (running->items[i] == container)
            running->items[i] = running->items[--running->count];
    locate(resident);
    pl_resident_review(resident);
}

static void resident_free(struct pl_resident *resident)
{
    close_account(resident);
    pl_evictor_done(&resident->eviction);
    pl_event_free(resident->timer);
    pl_limits_done(&resident->limits);
    pl_pod_free(resident->pod);
    free(resident->containers.items);
    free(resident->uid);
    free(resident);
}
PL_DEFINE_CLEANUP(struct pl_resident *, resident_free)

/* Limits are worked out once: the API server lets none of their terms change. */
static struct pl_resident *add_resident(struct pl_agent *agent, const struct pl_pod *pod)
{
    PL_AUTO(resident_freep) struct pl_resident *resident = calloc(1, sizeof(*resident));
    if (!resident)
        return NULL;
    resident->agent = agent;
    resident->eviction.method = agent->options->method;
    resident->timer = evtimer_new(pl_kube_base(agent->kube), review_now, resident);
    if (!resident->timer || pl_text_assign(&resident->uid, pod->uid) < 0 ||
        pl_limits_of(pod, &agent->options->defaults, &resident->limits) < 0)
        return NULL;
    HASH_ADD_STR(agent->residents, uid, resident);
    return resident->hh.tbl ? PL_MOVE(resident) : NULL;
}

struct pl_resident *pl_resident_find(const struct pl_agent *agent, const char *uid)
{
    struct pl_resident *resident;
    HASH_FIND_STR(agent->residents, uid, resident);
    return resident;
}

int pl_resident_put(struct pl_agent *agent, const pl_json *object)
{
    PL_AUTO(pl_pod_freep) struct pl_pod *pod = NULL;
    int r = pl_pod_from_json(object, &pod);
    if (r < 0)
        return r;

    struct pl_resident *resident = pl_resident_find(agent, pod->uid) ?: add_resident(agent, pod);
    if (!resident)
        return -ENOMEM;
    bool is_new = !resident->pod;
    pl_pod_free(resident->pod);
    resident->pod = PL_MOVE(pod);
    resident->deleted = false;

    r = pl_evictor_inherit(resident);
    if (is_new && agent->discovery)
        pl_discovery_replay(agent->discovery, resident->pod->node_uid);
    pl_resident_review(resident);
    return r;
}

void pl_resident_remove(struct pl_resident *resident)
{
    HASH_DEL(resident->agent->residents, resident);
    resident_free(resident);
}

static bool is_running(const struct pl_resident *resident)
{
    for (size_t i = 0; i < resident->containers.count; i++)
        if (resident->containers.items[i]->name)
            return true;
    return false;
}

/* A forced deletion does not cut short a grace period that has begun, and the kubelet checks no
 * limit of a pod that it has lost. A static pod, though, comes back under a new mirror. */
void pl_resident_delete(struct pl_resident *resident)
{
    pl_evictor_pod_gone(resident);
    resident->deleted = resident->pod->terminating = true;
    if (resident->pod->is_static || !is_running(resident))
        pl_resident_remove(resident);
}
