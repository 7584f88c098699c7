#include "fit/filter.h"

#include "base/clock.h"
#include "base/number.h"
#include "fit/slots.h"
#include "fit/trial.h"

static void refuse_shortage(struct pl_fit_trial *trial, enum pl_fit_cause cause,
                            const char *subject, pl_amount needed, pl_amount left, pl_amount total)
{
    /* The scheduler never calls a count of pods hopeless. */
    bool is_count = cause == PL_FIT_TOO_MANY_PODS;
    pl_fit_refuse(trial, (struct pl_fit_finding){ .cause = cause,
                                                  .unresolvable = !is_count && needed > total,
                                                  .subject = subject,
                                                  .needed = needed,
                                                  .left = left,
                                                  .total = total });
}

/* Asking for nothing passes even where the node is overcommitted. */
static inline void check_resource(struct pl_fit_trial *trial, const char *name, pl_amount request,
                                  pl_amount requested, pl_amount allocatable)
{
    if (request > 0 && request > allocatable - requested)
        refuse_shortage(trial, PL_FIT_INSUFFICIENT, name, request, allocatable - requested,
                        allocatable);
}

static void check_resources(struct pl_fit_trial *trial)
{
    const struct pl_fit_node *node = trial->node;
    const struct pl_fit_resources *pod = &trial->demand->pod->requests;
    const struct pl_fit_resources *requested = &node->totals.requested;
    const struct pl_fit_resources *allocatable = &node->facts.allocatable;

    if (node->totals.pod_count >= node->facts.max_pods)
        refuse_shortage(trial, PL_FIT_TOO_MANY_PODS, "pods", 1,
                        node->facts.max_pods - node->totals.pod_count, node->facts.max_pods);
    check_resource(trial, PL_CPU, pod->cpu, requested->cpu, allocatable->cpu);
    check_resource(trial, PL_MEMORY, pod->memory, requested->memory, allocatable->memory);
    check_resource(trial, PL_EPHEMERAL_STORAGE, pod->storage, requested->storage,
                   allocatable->storage);
    for (size_t i = 0; i < trial->demand->scalar_count; i++) {
        const struct pl_fit_scalar *scalar = &trial->demand->scalars[i];
        check_resource(trial, scalar->name->text, scalar->amount,
                       pl_fit_scalar(requested, scalar->name),
                       pl_fit_scalar(allocatable, scalar->name));
    }
}

/* A volume needs no new slot if one of `witnesses` sees it on the node. */
static int64_t count_new_volumes(const struct pl_fit_node *node,
                                 const struct pl_fit_driver_demand *wanted, unsigned witnesses)
{
    int64_t count = 0;
    for (size_t i = 0; i < wanted->count; i++)
        count += pl_fit_takes_slot(node, &wanted->volumes[i]) &&
                 !(pl_fit_witnesses(node, &wanted->volumes[i]) & witnesses);
    return count;
}

static void check_slot_count(struct pl_fit_trial *trial, enum pl_fit_cause cause,
                             const struct pl_fit_driver_demand *wanted,
                             struct pl_fit_slot_count slots, unsigned witnesses,
                             struct pl_fit_memory memory)
{
    int64_t left = slots.limit - slots.used;
    if ((int64_t)wanted->count <= left)
        return;
    int64_t needed = count_new_volumes(trial->node, wanted, witnesses);
    bool is_hopeless = cause == PL_FIT_SLOTS && needed > slots.limit;
    if (needed > 0 && needed > left)
        pl_fit_refuse(trial, (struct pl_fit_finding){ cause, is_hopeless, wanted->driver->text,
                                                      needed, left, slots.limit, memory });
}

/* The scheduler counts a pod's volume twice where only an attachment holds it, and so do we. */
static void check_volume_limits(struct pl_fit_trial *trial)
{
    for (size_t i = 0; i < trial->demand->driver_count; i++) {
        const struct pl_fit_driver_demand *wanted = &trial->demand->drivers[i];
        const struct pl_fit_slots *slots = pl_fit_slots_of(trial->node, wanted->driver);
        if (slots)
            check_slot_count(trial, PL_FIT_VOLUME_COUNT, wanted, slots->upstream, PL_FIT_BY_POD,
                             (struct pl_fit_memory){ 0 });
    }
}

static void check_upstream(struct pl_fit_trial *trial)
{
    if (trial->demand->refusal)
        pl_fit_refuse_outright(trial, PL_FIT_POD_REFUSED, trial->demand->refusal);
    else
        pl_fit_check_placement(trial);
    if (!pl_fit_is_refused(trial))
        check_resources(trial);
    if (!pl_fit_is_refused(trial))
        check_volume_limits(trial);
    if (!pl_fit_is_refused(trial))
        pl_fit_check_binding(trial);
}

/* A pod that needs no space may go where all is promised, but not where the kubelet is evicting. */
static void check_disk(struct pl_fit_trial *trial, const struct pl_fit_disk *disk)
{
    int64_t need = trial->demand->need_bytes[disk->roles];
    if (need > 0 ? need > pl_fit_headroom(disk) : disk->free_bytes < 0)
        refuse_shortage(trial, disk->roles & PL_ROLE_NODEFS ? PL_FIT_DISK : PL_FIT_IMAGE_DISK,
                        pl_fit_disk_name(disk), need, pl_fit_headroom(disk), disk->size_bytes);
    if (disk->inodes > 0 && disk->headroom_inodes < PL_FIT_POD_INODES)
        refuse_shortage(trial, PL_FIT_INODES, pl_fit_disk_name(disk), PL_FIT_POD_INODES,
                        disk->headroom_inodes, disk->inodes);
}

static int32_t age_seconds(int64_t then_ns, int64_t now_ns)
{
    if (then_ns == PL_ATTACH_REFUSED_UNDATED)
        return -1;
    return (int32_t)pl_min(pl_max(0, now_ns / PL_SECOND - then_ns / PL_SECOND), INT32_MAX);
}

static void check_driver(struct pl_fit_trial *trial, const struct pl_fit_driver_demand *wanted,
                         bool fresh, int64_t now_ns)
{
    const struct pl_fit_slots *slots = pl_fit_slots_of(trial->node, wanted->driver);
    struct pl_fit_slot_count count = { .limit = PL_REPORT_UNKNOWN };
    if (slots)
        count = fresh ? slots->measured : slots->api;
    if (count.limit == PL_REPORT_UNKNOWN) {
        if (wanted->driver->is_csi_driver && count_new_volumes(trial->node, wanted, 0) > 0)
            pl_fit_refuse_outright(trial, PL_FIT_DRIVER_ABSENT, wanted->driver->text);
        return;
    }

    unsigned witnesses = PL_FIT_BY_API | (fresh ? PL_FIT_BY_REPORT : 0);
    struct pl_fit_memory memory = { 0 };
    if (pl_attach_refusal_holds(slots->refused_ns, now_ns)) {
        count.limit = count.used =
            count.limit == PL_UNLIMITED ? pl_max(count.used, 1) : count.limit;
        witnesses = PL_FIT_AS_ATTACHED;
        memory =
            (struct pl_fit_memory){ PL_FIT_FAILED_ATTACH, age_seconds(slots->refused_ns, now_ns) };
    } else if (slots->limit_seen_ns) {
        memory =
            (struct pl_fit_memory){ PL_FIT_LAST_LIMIT, age_seconds(slots->limit_seen_ns, now_ns) };
    }
    check_slot_count(trial, PL_FIT_SLOTS, wanted, count, witnesses, memory);
}

static bool needs_slots(const struct pl_fit_demand *demand)
{
    for (size_t i = 0; i < demand->driver_count; i++)
        if (demand->drivers[i].driver->is_csi_driver)
            return true;
    return false;
}

static void check_measured(struct pl_fit_trial *trial, int64_t now_ns)
{
    const struct pl_fit_demand *demand = trial->demand;
    enum pl_fit_freshness freshness = pl_fit_freshness(trial->node, demand->policy, now_ns);
    const struct pl_fit_disks *disks = pl_fit_disks(trial->node, freshness);
    bool needs_disk = demand->need_bytes[PL_ROLE_NODEFS | PL_ROLE_IMAGEFS] > 0;

    if (demand->claims.count > 0)
        pl_fit_check_capacity(trial);
    if (freshness != PL_FIT_FRESH && demand->policy->on_stale == PL_FIT_REFUSE) {
        if (needs_disk || needs_slots(demand))
            pl_fit_refuse_outright(trial, PL_FIT_NO_REPORT, NULL);
        return;
    }
    if (disks->count == 0 && needs_disk)
        pl_fit_refuse_outright(trial, PL_FIT_DISK_UNKNOWN, NULL);
    for (size_t i = 0; i < disks->count; i++)
        check_disk(trial, &disks->items[i]);
    for (size_t i = 0; i < demand->driver_count; i++)
        check_driver(trial, &demand->drivers[i], freshness == PL_FIT_FRESH, now_ns);
}

struct pl_fit_verdict pl_fit_check(const struct pl_fit_demand *demand,
                                   const struct pl_fit_node *node, int64_t now_ns,
                                   struct pl_fit_findings *findings)
{
    struct pl_fit_trial trial = { .demand = demand, .node = node, .findings = findings };
    enum pl_fit_layers layers = demand->policy->layers;
    if (findings)
        findings->count = 0;

    if (layers != PL_FIT_MEASURED_ONLY)
        check_upstream(&trial);
    /* The kubelet admits critical pods under pressure, and a node's own agents are among them. */
    if (layers != PL_FIT_UPSTREAM_ONLY && !pl_fit_is_refused(&trial) && !demand->pod->critical)
        check_measured(&trial, now_ns);
    return trial.verdict;
}

enum pl_fit_freshness pl_fit_freshness(const struct pl_fit_node *node,
                                       const struct pl_fit_policy *policy, int64_t now_ns)
{
    const struct pl_fit_totals *totals = &node->totals;
    if (totals->measured.count == 0)
        return PL_FIT_MISSING;
    int64_t expires_ns = policy->stale_after_ns > 0
                             ? pl_add_saturating(totals->observed_ns, policy->stale_after_ns)
                             : totals->expires_ns;
    return now_ns > expires_ns ? PL_FIT_STALE : PL_FIT_FRESH;
}
