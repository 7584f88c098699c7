#include "agent/state.h"

#include "base/array.h"
#include "base/text.h"

static void view_parts(const struct pl_account *account, struct pl_view_pod *pod)
{
    for (size_t i = 0; i < account->holding_count; i++) {
        const struct pl_holding *holding = &account->holdings[i];
        struct pl_usage usage = pl_scope_read(holding->scope);
        enum pl_share share = pl_part_share(&holding->part, PL_CAUSE_POD, NULL, account->counting);
        enum pl_share kubelet = pl_part_share(&holding->part, PL_CAUSE_POD, NULL,
                                              (struct pl_counting){ .count = PL_COUNT_KUBELET });
        struct pl_view_part part = {
            .part = holding->part,
            .usage = usage,
            .enforced_bytes = pl_share_bytes(share, usage),
            .growth_bytes_per_second = pl_trend_rate(&holding->bytes),
        };
        pod->parts[pod->part_count++] = part;

        if (holding->part.kind == PL_PART_MEMORY_DIR) {
            pod->memory_bytes += usage.bytes;
            continue;
        }
        pod->held_bytes += usage.bytes;
        pod->unlinked_bytes += usage.unlinked_bytes;
        pod->kubelet_bytes += pl_share_bytes(kubelet, usage);
        if (share != PL_SHARE_NONE) {
            pod->used_bytes += part.enforced_bytes;
            pod->inodes += usage.inodes;
            pod->growth_bytes_per_second += part.growth_bytes_per_second;
        }
    }
    pod->peak_bytes = pl_max(pod->used_bytes, pl_gauge_read(account->total).peak_bytes);
}

static void view_limits(const struct pl_account *account, struct pl_view_pod *pod)
{
    for (size_t i = 0; i < account->limits->count; i++) {
        const struct pl_watermark *watermark = &account->watermarks[i];
        const struct pl_limit *limit = &account->limits->items[i];
        int64_t used = account->readings[i].used;
        int64_t peak =
            limit->cause == PL_CAUSE_INODES ? used : pl_gauge_read(watermark->gauge).peak_bytes;

        pod->limits[pod->limit_count++] = (struct pl_view_limit){
            .limit = limit,
            .used = used,
            .peak = pl_max(peak, used),
            .growth_per_second = pl_trend_rate(&watermark->trend),
            .fence = watermark->marks.fence,
        };
    }
}

/* Its peak is the sum of its parts' peaks, since most containers have no gauge. */
static struct pl_view_container view_container(const struct pl_resident *resident,
                                               const struct pl_view_pod *pod, const char *name)
{
    struct pl_view_container container = {
        .name = name,
        .limit_bytes = pl_limits_value(&resident->limits, PL_CAUSE_CONTAINER, name),
    };
    for (size_t i = 0; i < resident->containers.count; i++)
        container.running |= pl_text_equal(resident->containers.items[i]->name, name);

    for (size_t i = 0; i < pod->part_count; i++) {
        const struct pl_view_part *part = &pod->parts[i];
        enum pl_share share =
            pl_part_share(&part->part, PL_CAUSE_CONTAINER, name, resident->account->counting);
        if (share == PL_SHARE_NONE)
            continue;
        container.used_bytes += pl_share_bytes(share, part->usage);
        container.peak_bytes += part->usage.peak_bytes;
        container.inodes += part->usage.inodes;
        container.growth_bytes_per_second += part->growth_bytes_per_second;
    }
    return container;
}

static const char *state_of(const struct pl_resident *resident, const struct pl_decision *decision,
                            const struct pl_view_pod *pod)
{
    int64_t percent = resident->agent->options->warn_percent;
    const char *state = "ok";

    if (resident->eviction.committed || decision->action == PL_ACTION_EVICT)
        return "evicting";
    if (decision->action == PL_ACTION_DEFER)
        return "deferred";
    for (size_t i = 0; i < pod->limit_count; i++) {
        int64_t used = pod->limits[i].used, limit = pod->limits[i].limit->value;
        if (used > limit)
            return "over";
        if (percent > 0 && (__int128)used * 100 > (__int128)limit * percent)
            state = "warning";
    }
    return state;
}

static int view_pod(struct pl_resident *resident, struct pl_view_pod *pod)
{
    const struct pl_account *account = resident->account;
    struct pl_facts facts = pl_resident_facts(resident);
    struct pl_decision decision = pl_resident_decide(resident, &facts);

    *pod = (struct pl_view_pod){
        .pod = resident->pod,
        .mode = pl_mode_name(decision.policy.mode),
        .mode_reason = decision.policy.reason,
        .blocker = decision.policy.blocker,
        .limit_bytes = pl_limits_value(&resident->limits, PL_CAUSE_POD, NULL),
        .parts = calloc(account->holding_count + 1, sizeof(*pod->parts)),
        .limits = calloc(resident->limits.count + 1, sizeof(*pod->limits)),
        .containers = calloc(resident->pod->container_count + 1, sizeof(*pod->containers)),
    };
    if (!pod->parts || !pod->limits || !pod->containers)
        return -ENOMEM;

    view_parts(account, pod);
    view_limits(account, pod);
    for (size_t i = 0; i < resident->pod->container_count; i++)
        pod->containers[pod->container_count++] =
            view_container(resident, pod, resident->pod->containers[i].name);
    pod->state = state_of(resident, &decision, pod);
    return 0;
}

int pl_agent_view(struct pl_agent *agent, struct pl_view *ret)
{
    PL_AUTO(pl_view_done)
    struct pl_view view = {
        .node_name = agent->options->node_name,
        .mode = pl_mode_name(pl_node_mode(&agent->node)),
        .not_ready = pl_agent_not_ready(agent),
        .api_current = pl_watch_is_current(agent->pod_watch) &&
                       pl_watch_is_current(agent->node_watch) &&
                       pl_watch_is_current(pl_namespaces_watch(agent->namespaces)),
        .meter = pl_meter_health(agent->meter),
        .counters = agent->counters,
        .api = pl_kube_counters(agent->kube),
        .reporter = pl_reporter_counters(agent->reporter),
        .report = pl_reporter_current(agent->reporter),
    };

    for (struct pl_resident *each = agent->residents; each; each = each->hh.next) {
        if (!each->account || pl_pod_has_ended(each->pod))
            continue;
        struct pl_view_pod *pod = PL_APPEND(view.pods, view.pod_count);
        if (!pod || view_pod(each, pod) < 0)
            return -ENOMEM;
    }
    *ret = view;
    view.pods = NULL;
    view.pod_count = 0;
    return 0;
}

void pl_view_done(struct pl_view *view)
{
    for (size_t i = 0; i < view->pod_count; i++) {
        free(view->pods[i].parts);
        free(view->pods[i].limits);
        free(view->pods[i].containers);
    }
    free(view->pods);
    *view = (struct pl_view){ 0 };
}

/* An outage of the API server does not make it unready: the fence holds meanwhile. */
const char *pl_agent_not_ready(const struct pl_agent *agent)
{
    if (*agent->blind.text)
        return agent->blind.text;
    if (!agent->node.known)
        return "its Node has not been read from the API server";
    if (!pl_watch_has_synced(agent->pod_watch))
        return "the node's pods have not been read from the API server";
    if (!pl_watch_has_synced(pl_namespaces_watch(agent->namespaces)))
        return "the namespaces have not been read from the API server";
    return NULL;
}

int pl_agent_survey(struct pl_agent *agent, const char *uid, pl_survey_done *done, void *context)
{
    struct pl_resident *resident = pl_resident_find(agent, uid);
    if (!resident || !resident->account)
        return -ENOENT;
    return pl_account_survey(resident->account, done, context);
}
