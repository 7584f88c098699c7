#include "extender/extender.h"

#include <string.h>

#include "base/text.h"
#include "fit/capacity.h"
#include "fit/ledger.h"
#include "fit/preemption.h"
#include "fit/reason.h"
#include "fit/score.h"

/* For a pod that is probably on its way to a node. */
#define LIKELY_TTL_NS (30 * PL_SECOND)
/* For one that is: the watch ends it, and the time is only a backstop. */
#define CERTAIN_TTL_NS (10 * PL_MINUTE)
#define WAKES_PER_TICK 32
/* With fewer nodes than this, the scheduler offers all that pass its own filters. */
#define SMALLEST_SAMPLE 100
#define EXTENDER_MAX_SCORE 10
/* Nodes looked up at a time: enough for prefetching to pay, and few more than a shortlist needs. */
#define LOOKUP_BATCH 128

void pl_extender_init(struct pl_extender *extender, const struct pl_fit_policy *policy)
{
    *extender = (struct pl_extender){ .cluster.catalog.storage_only = true, .policy = *policy };
    extender->policy.layers = PL_FIT_MEASURED_ONLY;
}

void pl_extender_done(struct pl_extender *extender)
{
    pl_roster_done(&extender->roster);
    pl_waiters_done(&extender->waiters);
    pl_fit_cluster_done(&extender->cluster);
}

static bool was_refused_by_us(const pl_json *pod)
{
    PL_JSON_FOREACH (condition, pl_json_at(pod, "status.conditions")) {
        if (!pl_json_string_is(condition, "reason", "Unschedulable"))
            continue;
        const char *message = pl_json_string_or(condition, "message", "");
        for (enum pl_fit_cause cause = PL_FIT_FIRST_MEASURED_CAUSE; cause < PL_FIT_CAUSE_COUNT;
             cause++)
            if (strstr(message, pl_fit_cause_reason(cause)))
                return true;
    }
    return false;
}

/* Otherwise another pod could take the disk while the victims go, and they would go in vain. */
static int hold_nominated_node(struct pl_extender *extender, struct pl_fit_resident *resident,
                               struct pl_moment now)
{
    struct pl_fit_node *node =
        resident ? pl_fit_cluster_node(&extender->cluster, resident->nominated_node) : NULL;
    if (!node || resident->node)
        return 0;
    return pl_fit_ledger_reserve(&extender->cluster, resident, node,
                                 now.monotonic_ns + CERTAIN_TTL_NS);
}

static int follow_nomination(struct pl_extender *extender, const pl_json *pod, struct pl_moment now)
{
    const char *nominated = pl_json_string(pod, "status.nominatedNodeName");
    struct pl_fit_resident *resident =
        pl_table_get(&extender->cluster.residents, pl_json_string(pod, "metadata.uid"));
    if (!resident || pl_fit_is_bound(resident) ||
        pl_text_equal(resident->nominated_node, nominated))
        return 0;
    if (resident->node && !resident->is_binding)
        pl_fit_ledger_release(&extender->cluster, resident);
    return pl_text_assign(&resident->nominated_node, nominated)
               ?: hold_nominated_node(extender, resident, now);
}

int pl_extender_observe(struct pl_extender *extender, const struct pl_fit_kind *kind,
                        const pl_json *object, bool catching_up, struct pl_moment now,
                        struct pl_error *error)
{
    int r = pl_fit_cluster_put(&extender->cluster, kind, object, error);
    if (r == 0 && strcmp(kind->name, "Pod") == 0 && follow_nomination(extender, object, now) < 0)
        r = pl_fail(error, -ENOMEM, "%m");
    if (r < 0 || !catching_up || !was_refused_by_us(object))
        return r;
    struct pl_waiter *waiter =
        pl_waiters_enrol(&extender->waiters, object, &extender->cluster, now);
    if (waiter)
        pl_waiter_retry(waiter);
    return 0;
}

/* For a loop over the candidates: it starts fetching those that come soon. A node that the watch
 * has not shown yet is one of which nothing is known. */
static const struct pl_fit_node *node_at(const struct pl_offer *offer, size_t index)
{
    static const struct pl_fit_node blank = { .name = "" };
    const struct pl_fit_node *far =
        index + 16 < offer->count ? offer->candidates[index + 16].node : NULL;
    const struct pl_fit_node *near =
        index + 8 < offer->count ? offer->candidates[index + 8].node : NULL;
    if (far) {
        __builtin_prefetch(&far->totals);
        __builtin_prefetch(&far->totals.measured.items[1]);
    }
    if (near)
        __builtin_prefetch(near->totals.slots);
    return offer->candidates[index].node ?: &blank;
}

static int demand_of(struct pl_extender *extender, const struct pl_fit_pod *pod,
                     struct pl_fit_demand *ret, struct pl_error *error)
{
    if (pl_fit_cluster_settle(&extender->cluster) < 0 ||
        pl_fit_demand_init(&extender->cluster, pod, NULL, &extender->policy, ret) < 0)
        return pl_fail(error, -ENOMEM, "%m");
    return 0;
}

static int prepare(struct pl_extender *extender, const pl_json *object, struct pl_fit_pod *pod,
                   struct pl_fit_demand *demand, struct pl_error *error)
{
    return pl_fit_pod_from_json(&extender->cluster.names, object, PL_FIT_STORAGE, pod, error)
               ?: demand_of(extender, pod, demand, error);
}

/* The scheduler offers a large cluster's nodes a sample at a time, and gives up on the pod if the
 * whole sample is refused. It is called back for as long as new nodes keep coming. */
static void enrol_waiter(struct pl_extender *extender, const struct pl_offer *offer,
                         struct pl_moment now)
{
    struct pl_waiter *waiter =
        pl_waiters_enrol(&extender->waiters, offer->pod, &extender->cluster, now);
    bool may_be_sample =
        offer->count >= SMALLEST_SAMPLE && offer->count < pl_table_count(&extender->cluster.nodes);
    for (size_t i = 0; waiter && i < offer->count; i++) {
        const struct pl_fit_node *node = offer->candidates[i].node;
        if (!node || (pl_waiter_refused_by(waiter, node) && may_be_sample))
            pl_waiter_retry(waiter);
    }
}

/* With one node left the scheduler has no choice to make, so the place can be held before its
 * volumes are provisioned there, and without our being the binder. */
static int hold_only_choice(struct pl_extender *extender, const char *uid, struct pl_fit_node *node,
                            struct pl_moment now)
{
    struct pl_fit_resident *resident = pl_table_get(&extender->cluster.residents, uid);
    if (!node || !resident || resident->known_until_ns || pl_fit_is_bound(resident))
        return 0;
    return pl_fit_ledger_reserve(&extender->cluster, resident, node,
                                 now.monotonic_ns + LIKELY_TTL_NS);
}

static bool prefers_nodes(const pl_json *pod)
{
    return pl_json_at(
               pod, "spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution") ||
           pl_json_at(pod,
                      "spec.affinity.podAffinity.preferredDuringSchedulingIgnoredDuringExecution");
}

/* Each node that passes is decoded twice and scored, which is most of a pod's cost to the
 * scheduler. Its own cure is to sample, but it samples before this filter, and may miss the only
 * nodes with room. So the sample is taken here: the check stops once the shortlist is full. */
static int check_nodes(struct pl_extender *extender, struct pl_offer *offer,
                       const struct pl_fit_demand *demand, struct pl_moment now)
{
    size_t wanted =
        extender->shortlist && !prefers_nodes(offer->pod) ? extender->shortlist : SIZE_MAX;
    size_t index = extender->shortlist_start;
    for (size_t step = 0; step < offer->count; step++, index++) {
        index = index < offer->count ? index : 0;
        struct pl_candidate *candidate = &offer->candidates[index];
        if (wanted == 0) {
            candidate->is_left_out = offer->is_shortlisted = true;
            continue;
        }
        if ((step == 0 || index % LOOKUP_BATCH == 0) &&
            pl_roster_resolve(&extender->roster, &extender->cluster, offer, index,
                              LOOKUP_BATCH - index % LOOKUP_BATCH) < 0)
            return -ENOMEM;
        candidate->verdict = pl_fit_check(demand, node_at(offer, index), now.realtime_ns, NULL);
        extender->counters.verdicts_total[candidate->verdict.cause]++;
        if (candidate->verdict.cause == PL_FIT_FITS && --wanted == 0)
            extender->shortlist_start = index + 1;
    }
    return 0;
}

static int follow_up(struct pl_extender *extender, struct pl_offer *offer,
                     const struct pl_fit_demand *demand, const char *uid, struct pl_moment now)
{
    struct pl_fit_node *last_passed = NULL;
    size_t passed = 0;
    for (size_t i = 0; i < offer->count; i++) {
        if (pl_candidate_passes(&offer->candidates[i])) {
            last_passed = offer->candidates[i].node;
            passed++;
        }
    }
    if (passed == 0) {
        enrol_waiter(extender, offer, now);
        return hold_nominated_node(extender, pl_table_get(&extender->cluster.residents, uid), now);
    }
    pl_waiters_remove(&extender->waiters, uid);
    if (uid && pl_fit_capacity_assume(&extender->cluster, &demand->claims, now.monotonic_ns) < 0)
        return -ENOMEM;
    return passed == 1 ? hold_only_choice(extender, uid, last_passed, now) : 0;
}

/* In a new attempt the pod must not stand in its own way. NULL if it is not known. */
static struct pl_fit_resident *start_over(struct pl_extender *extender, const pl_json *pod)
{
    struct pl_fit_resident *resident =
        pl_table_get(&extender->cluster.residents, pl_json_string(pod, "metadata.uid"));
    if (resident)
        pl_fit_ledger_release(&extender->cluster, resident);
    return resident;
}

/* The scheduler has seen every claim of the pod. Our watch may be a moment behind, and a claim that
 * passed unseen would pass unreserved. An error makes the scheduler try again soon. */
static int check_claims_are_known(struct pl_extender *extender, const struct pl_fit_pod *pod,
                                  struct pl_error *error)
{
    for (size_t i = 0; i < pod->mount_count; i++) {
        const char *key = pod->mounts[i].claim;
        if (key && !pl_fit_catalog_get(&extender->cluster.catalog, PL_FIT_CLAIMS, key, 0))
            return pl_fail(error, -EAGAIN, "the watch has not shown claim %s yet", key);
    }
    return 0;
}

int pl_extender_filter(struct pl_extender *extender, struct pl_offer *offer, bool may_bind,
                       struct pl_moment now, struct pl_error *error)
{
    PL_AUTO(pl_fit_pod_done) struct pl_fit_pod pod = { 0 };
    PL_AUTO(pl_fit_demand_done) struct pl_fit_demand demand = { 0 };
    const char *uid = pl_json_string(offer->pod, "metadata.uid");
    extender->counters.filters_total++;

    struct pl_fit_resident *resident = start_over(extender, offer->pod);
    int r = prepare(extender, offer->pod, &pod, &demand, error);
    if (r == 0 && uid)
        r = check_claims_are_known(extender, &pod, error);
    if (r == 0 && may_bind && uid)
        r = pl_fit_ledger_admit(&extender->cluster, offer->pod, now.monotonic_ns, &resident, error);
    if (r < 0)
        return r;
    r = check_nodes(extender, offer, &demand, now) ?: follow_up(extender, offer, &demand, uid, now);
    return r < 0 ? pl_fail(error, r, "%m") : 0;
}

int pl_extender_prioritize(struct pl_extender *extender, struct pl_offer *offer,
                           struct pl_moment now, struct pl_error *error)
{
    PL_AUTO(pl_fit_pod_done) struct pl_fit_pod pod = { 0 };
    PL_AUTO(pl_fit_demand_done) struct pl_fit_demand demand = { 0 };
    extender->counters.priorities_total++;
    int r = prepare(extender, offer->pod, &pod, &demand, error);
    if (r < 0)
        return r;
    if (pl_roster_resolve(&extender->roster, &extender->cluster, offer, 0, offer->count) < 0)
        return pl_fail(error, -ENOMEM, "%m");
    for (size_t i = 0; i < offer->count; i++) {
        int64_t score = pl_fit_score_headroom(&demand, node_at(offer, i), now.realtime_ns);
        offer->candidates[i].score =
            (int)((score * EXTENDER_MAX_SCORE + PL_FIT_MAX_SCORE / 2) / PL_FIT_MAX_SCORE);
    }
    return 0;
}

/* Returns 1 if the node stays a candidate. */
static int judge_victims(struct pl_extender *extender, const pl_json *pod,
                         const struct pl_fit_demand *demand, const struct pl_victims *victims,
                         struct pl_moment now)
{
    struct pl_fit_node *node = pl_fit_cluster_node(&extender->cluster, victims->node);
    if (!node)
        return 0;
    int fits = pl_fit_check_without(&extender->cluster, demand, node, victims->uids, victims->count,
                                    now.realtime_ns);
    struct pl_waiter *waiter =
        fits == 0 ? pl_waiters_enrol(&extender->waiters, pod, &extender->cluster, now) : NULL;
    if (waiter)
        pl_waiter_refused_by(waiter, node);
    return fits;
}

int pl_extender_preempt(struct pl_extender *extender, const pl_json *arguments,
                        struct pl_moment now, struct pl_json_builder *reply, struct pl_error *error)
{
    PL_AUTO(pl_fit_pod_done) struct pl_fit_pod pod = { 0 };
    PL_AUTO(pl_fit_demand_done) struct pl_fit_demand demand = { 0 };
    const pl_json *object, *nodes;
    extender->counters.preemptions_total++;
    int r = pl_preemption_from_json(arguments, &object, &nodes, error);
    if (r < 0)
        return r;

    struct pl_fit_resident *resident = start_over(extender, object);
    r = prepare(extender, object, &pod, &demand, error);
    if (r < 0)
        return r;
    pl_json_open_object(reply, NULL);
    pl_json_open_object(reply, "NodeNameToMetaVictims");
    PL_JSON_FOREACH (member, nodes) {
        struct pl_victims victims = { 0 };
        r = pl_victims_from_json(member, &victims)
                ?: judge_victims(extender, object, &demand, &victims, now);
        if (r > 0)
            pl_victims_add(reply, &victims);
        free(victims.uids);
        if (r < 0)
            return pl_fail(error, r, "%m");
    }
    return hold_nominated_node(extender, resident, now);
}

static int reserve(struct pl_extender *extender, const struct pl_bind_request *request,
                   struct pl_moment now, struct pl_error *error)
{
    struct pl_fit_cluster *cluster = &extender->cluster;
    struct pl_fit_resident *resident = pl_table_get(&cluster->residents, request->pod.uid);
    if (!pl_leadership_may_bind(&extender->leadership, now.monotonic_ns))
        return pl_fail(error, -EAGAIN, "this replica does not lead, or has only just begun to");
    if (!resident)
        return pl_fail(error, -ENOENT, "no pending pod has the UID %s", request->pod.uid);
    if (pl_fit_is_bound(resident))
        return pl_fail(error, -EEXIST, "the pod is bound to %s already", resident->node->name);

    PL_AUTO(pl_fit_demand_done) struct pl_fit_demand demand = { 0 };
    pl_fit_ledger_release(cluster, resident);
    int r = demand_of(extender, &resident->pod, &demand, error);
    if (r < 0)
        return r;
    pl_fit_claims_done(&demand.claims); /* they have their volumes, even if the watch is behind */
    struct pl_fit_node *node = pl_fit_cluster_node(cluster, request->node);
    if (!node)
        return pl_fail(error, -ENOENT, "no node is named %s", request->node);
    enum pl_fit_cause cause = pl_fit_check(&demand, node, now.realtime_ns, NULL).cause;
    if (cause != PL_FIT_FITS)
        return pl_fail(error, -ENOSPC, "the pod no longer fits %s: %s", request->node,
                       pl_fit_cause_reason(cause));
    r = pl_fit_ledger_reserve(cluster, resident, node, now.monotonic_ns + CERTAIN_TTL_NS);
    resident->is_binding = r == 0;
    return r < 0 ? pl_fail(error, r, "%m") : 0;
}

int pl_extender_begin_bind(struct pl_extender *extender, const struct pl_bind_request *request,
                           struct pl_moment now, struct pl_error *error)
{
    int r = reserve(extender, request, now, error);
    extender->counters.binds_total[PL_BIND_VETOED] += r < 0;
    return r;
}

void pl_extender_end_bind(struct pl_extender *extender, const char *uid,
                          enum pl_bind_outcome outcome, struct pl_moment now)
{
    struct pl_fit_resident *resident = pl_table_get(&extender->cluster.residents, uid);
    extender->counters.binds_total[outcome]++;
    if (!resident || !resident->reserved_until_ns)
        return;
    if (outcome == PL_BIND_REJECTED)
        pl_fit_ledger_release(&extender->cluster, resident);
    else if (outcome == PL_BIND_UNKNOWN)
        resident->reserved_until_ns = now.monotonic_ns + LIKELY_TTL_NS;
}

void pl_extender_tick(struct pl_extender *extender, struct pl_moment now, pl_wake *wake,
                      void *context)
{
    pl_fit_ledger_expire(&extender->cluster, now.monotonic_ns);
    pl_fit_capacity_expire(&extender->cluster, now.monotonic_ns);
    if (pl_fit_cluster_review(&extender->cluster, now.realtime_ns) < 0 ||
        pl_fit_cluster_settle(&extender->cluster) < 0)
        return;
    pl_waiters_wake(&extender->waiters,
                    (struct pl_wake_round){ &extender->cluster, &extender->policy, now,
                                            WAKES_PER_TICK, wake, context });
}
