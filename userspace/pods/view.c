#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "pods/refusals.h"
#include "pods/tracker.h"

static void view_scopes(const struct pl_pod_usage *usage, struct pl_view_pod *pod)
{
    const struct pl_counting as_kubelet = { .count = PL_COUNT_KUBELET };

    for (size_t i = 0; i < usage->scope_count; i++) {
        const struct pl_scope_info *info = &usage->scopes[i].info;
        struct pl_usage now = pl_scope_read(usage->scopes[i].counter);
        enum pl_share share = pl_scope_share(info, PL_CAUSE_POD, NULL, usage->counting);
        struct pl_view_scope scope = {
            .info = *info,
            .usage = now,
            .enforced_bytes = pl_share_bytes(share, now),
            .kubelet_bytes =
                pl_share_bytes(pl_scope_share(info, PL_CAUSE_POD, NULL, as_kubelet), now),
            .growth_bytes_per_second = pl_trend_rate(&usage->scopes[i].bytes),
        };
        pod->scopes[pod->scope_count++] = scope;

        if (info->kind == PL_SCOPE_MEMORY_DIR) {
            pod->memory_bytes += now.bytes;
            continue;
        }
        pod->held_bytes += now.bytes;
        pod->unlinked_bytes += now.unlinked_bytes;
        pod->kubelet_bytes += scope.kubelet_bytes;
        if (share != PL_SHARE_NONE) {
            pod->used_bytes += scope.enforced_bytes;
            pod->inodes += now.inodes;
            pod->growth_bytes_per_second += scope.growth_bytes_per_second;
        }
    }
    pod->peak_bytes = pl_max(pod->used_bytes, pl_group_read(usage->total).peak_bytes);
}

static void view_limits(const struct pl_pod_usage *usage, struct pl_view_pod *pod)
{
    for (size_t i = 0; i < usage->limits->count; i++) {
        const struct pl_limit_usage *state = &usage->by_limit[i];
        const struct pl_limit *limit = &usage->limits->items[i];
        int64_t used = usage->readings[i].shown;
        int64_t peak =
            limit->cause == PL_CAUSE_INODES ? used : pl_group_read(state->group).peak_bytes;

        pod->limits[pod->limit_count++] = (struct pl_view_limit){
            .limit = limit,
            .used = used,
            .peak = pl_max(peak, used),
            .growth_per_second = pl_trend_rate(&state->trend),
            .fence = state->thresholds.fence,
            .quota = state->thresholds.quota,
            .refusals = state->refusals,
        };
    }
}

/* Its peak is the sum of its scopes' peaks, since most containers have no group. */
static struct pl_view_container view_container(const struct pl_tracked_pod *tracked,
                                               const struct pl_view_pod *pod, const char *name)
{
    struct pl_view_container container = {
        .name = name,
        .limit_bytes = pl_limits_value(&tracked->limits, PL_CAUSE_CONTAINER, name),
    };
    for (size_t i = 0; i < tracked->containers.count; i++)
        container.running |= pl_text_equal(tracked->containers.items[i]->name, name);

    for (size_t i = 0; i < pod->scope_count; i++) {
        const struct pl_view_scope *scope = &pod->scopes[i];
        enum pl_share share =
            pl_scope_share(&scope->info, PL_CAUSE_CONTAINER, name, tracked->usage->counting);
        if (share == PL_SHARE_NONE)
            continue;
        container.used_bytes += pl_share_bytes(share, scope->usage);
        container.peak_bytes += scope->usage.peak_bytes;
        container.inodes += scope->usage.inodes;
        container.growth_bytes_per_second += scope->growth_bytes_per_second;
    }
    return container;
}

static const char *state_of(const struct pl_tracked_pod *tracked, enum pl_action action,
                            const struct pl_view_pod *pod)
{
    int64_t percent = tracked->tracker->options->warn_percent;
    const char *state = "ok";

    if (pl_eviction_is_committed(&tracked->eviction) || action == PL_ACTION_EVICT)
        return "evicting";
    if (action == PL_ACTION_DEFER)
        return "deferred";
    for (size_t i = 0; i < pod->limit_count; i++) {
        int64_t used = pod->limits[i].used, limit = pod->limits[i].limit->value;
        if (used > limit && !pod->limits[i].limit->capped)
            return "over";
        if (percent > 0 && (__int128)used * 100 > (__int128)limit * percent)
            state = "warning";
    }
    return pl_refusals_are_recent(tracked->usage, pl_monotonic_ns()) ? "refusing" : state;
}

static int view_pod(struct pl_tracked_pod *tracked, struct pl_view_pod *pod)
{
    const struct pl_pod_usage *usage = tracked->usage;
    struct pl_facts facts = pl_tracked_pod_facts(tracked);
    struct pl_judgement judgement = pl_tracked_pod_judge(tracked, &facts);

    *pod = (struct pl_view_pod){
        .pod = tracked->object,
        .mode = pl_mode_name(judgement.policy.mode),
        .mode_reason = judgement.policy.reason,
        .blocker = judgement.policy.blocker,
        .refusal_errno = usage->refusal_error ? strerrorname_np(usage->refusal_error) : NULL,
        .why_no_refusal = pl_tracked_pod_why_no_refusal(tracked),
        .refusals = pl_refusals_total(usage),
        .limit_bytes = pl_limits_value(&tracked->limits, PL_CAUSE_POD, NULL),
        .scopes = calloc(usage->scope_count + 1, sizeof(*pod->scopes)),
        .limits = calloc(tracked->limits.count + 1, sizeof(*pod->limits)),
        .containers = calloc(tracked->object->container_count + 1, sizeof(*pod->containers)),
    };
    if (!pod->scopes || !pod->limits || !pod->containers)
        return -ENOMEM;

    view_scopes(usage, pod);
    view_limits(usage, pod);
    for (size_t i = 0; i < tracked->object->container_count; i++)
        pod->containers[pod->container_count++] =
            view_container(tracked, pod, tracked->object->containers[i].name);
    pod->state = state_of(tracked, judgement.verdict.action, pod);
    return 0;
}

int pl_tracker_view(struct pl_tracker *tracker, struct pl_view *view)
{
    *view = (struct pl_view){
        .node_name = tracker->options->node_name,
        .mode = pl_mode_name(pl_node_mode(&tracker->node)),
        .not_ready = pl_tracker_not_ready(tracker),
        .api_current = pl_watch_is_current(tracker->pod_watch) &&
                       pl_watch_is_current(tracker->node_watch) &&
                       pl_watch_is_current(pl_namespaces_watch(tracker->namespaces)),
        .meter = pl_meter_health(tracker->meter),
        .api = pl_kube_counters(tracker->kube),
    };

    for (struct pl_tracked_pod *each = tracker->pods; each; each = each->hh.next) {
        if (!each->usage || pl_pod_has_ended(each->object))
            continue;
        struct pl_view_pod *pod = PL_APPEND(view->pods, view->pod_count);
        if (!pod || view_pod(each, pod) < 0)
            return -ENOMEM;
    }
    return 0;
}
