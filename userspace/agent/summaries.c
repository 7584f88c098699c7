#include "agent/summaries.h"

#include "pods/refusals.h"

#define SHORTEST_PAUSE_NS (500 * PL_MILLISECOND)

struct figures {
    int64_t used_bytes;
    int64_t peak_bytes;
};

static bool is_cut_short(const struct pl_tracked_pod *pod)
{
    return pl_eviction_is_committed(&pod->eviction) || pod->object->has_evicted_condition ||
           pod->object->evicted_by_kubelet || (pod->usage && pl_refusals_total(pod->usage) > 0);
}

/* All of a container but its logs goes with its layer. */
static enum pl_scope_kind summarized_kind(const struct pl_scope_info *info)
{
    return pl_scope_is_of_container(info) && info->kind != PL_SCOPE_LOGS ? PL_SCOPE_LAYER
                                                                         : info->kind;
}

static struct figures read_scope(const struct pl_pod_usage *usage, const struct pl_pod_scope *scope,
                                 int64_t pod_peak_bytes)
{
    struct pl_scope_info running = scope->info;
    running.exited = false;
    enum pl_share share = pl_scope_share(&running, PL_CAUSE_POD, NULL, usage->counting);
    struct pl_usage now = pl_scope_read(scope->counter);
    int64_t bytes = pl_share_bytes(share, now);

    if (share == PL_SHARE_NONE)
        return (struct figures){ 0 };
    /* A scope's own peak has its unlinked files in it. */
    int64_t peak = share == PL_SHARE_ALL ? now.peak_bytes : pl_min(now.peak_bytes, pod_peak_bytes);
    return (struct figures){ scope->info.exited ? 0 : bytes, peak };
}

static void measure(struct pl_summary *summary, const struct pl_pod_usage *usage, int64_t now_ns)
{
    struct figures sums[PL_MAX_SUMMARY_SCOPES] = { 0 };
    struct pl_group_reading total = pl_group_read(usage->total);
    /* The first figures of a pod that was running before are what was there already. */
    bool is_partial = !summary->measured_ns || pl_pod_usage_is_partial(usage);

    for (size_t i = 0; i < usage->scope_count; i++) {
        const struct pl_scope_info *info = &usage->scopes[i].info;
        struct pl_summary_scope *layer = pl_summary_scope(summary, PL_SCOPE_LAYER, info->name);
        if (layer && pl_scope_is_of_container(info))
            layer->has_run = true;
        const struct pl_summary_scope *scope =
            pl_summary_scope(summary, summarized_kind(info), info->name);
        if (!scope)
            continue;
        struct figures now = read_scope(usage, &usage->scopes[i], total.peak_bytes);
        struct figures *sum = &sums[scope - summary->scopes];
        sum->used_bytes += now.used_bytes;
        /* The layers of a container's runs never count together. */
        sum->peak_bytes = pl_max(sum->peak_bytes, now.peak_bytes);
        if (info->kind == PL_SCOPE_IMAGE_VOLUME && usage->counting.image_volumes)
            sum->peak_bytes = pl_max(sum->peak_bytes, sum->used_bytes);
    }
    summary->used_bytes = total.shown_bytes;
    summary->peak_bytes = pl_max(summary->peak_bytes, total.peak_bytes);
    for (size_t i = 0; i < summary->scope_count; i++) {
        pl_summary_measure(summary, &summary->scopes[i], sums[i].used_bytes, sums[i].peak_bytes,
                           is_partial, now_ns);
        summary->peak_bytes = pl_max(summary->peak_bytes, sums[i].peak_bytes);
    }
    for (size_t i = 0; i < usage->limits->count; i++)
        if (usage->by_limit[i].refusals > 0 || usage->readings[i].fired)
            pl_summary_hit_limit(summary, &usage->limits->items[i]);
    summary->measured_ns = now_ns;
}

static bool has_run(const struct pl_pod_usage *usage)
{
    for (size_t i = 0; usage && i < usage->scope_count; i++)
        if (pl_scope_is_of_container(&usage->scopes[i].info))
            return true;
    return false;
}

void pl_agent_summarize_now(struct pl_summaries *summaries, const struct pl_tracked_pod *pod,
                            int64_t now_ns)
{
    struct pl_summary *summary = pl_summaries_find(summaries, pod->uid);

    /* Without memory for it, the next review tries again. */
    if (!summary && (!has_run(pod->usage) || pl_pod_has_ended(pod->object) ||
                     pl_summary_new(pod->object, now_ns, &summary) < 0 ||
                     pl_summaries_add(summaries, summary) < 0))
        return;
    if (summary->ended_ns)
        return;
    summary->cut_short |= is_cut_short(pod);
    summary->limit_bytes = pl_limits_value(&pod->limits, PL_CAUSE_POD, NULL);
    if (pod->usage && pl_summary_update_scopes(summary, pod->object) == 0)
        measure(summary, pod->usage, now_ns);
    /* One that ended while no agent ran may have gone on growing. */
    bool completed =
        pod->object->phase == PL_POD_SUCCEEDED && !pod->object->terminating && summary->measured_ns;
    if (pl_pod_has_ended(pod->object))
        pl_summary_end(summary, completed, now_ns);
}

void pl_agent_summarize(struct pl_summaries *summaries, const struct pl_tracked_pod *pod,
                        int64_t now_ns)
{
    const struct pl_summary *summary = pl_summaries_find(summaries, pod->uid);
    if (!summary || pl_pod_has_ended(pod->object) || !pl_tracked_pod_is_running(pod) ||
        llabs(now_ns - summary->measured_ns) >= SHORTEST_PAUSE_NS)
        pl_agent_summarize_now(summaries, pod, now_ns);
}

void pl_agent_end_summaries(struct pl_summaries *summaries, const struct pl_tracker *tracker,
                            int64_t now_ns)
{
    for (size_t i = 0; pl_watch_has_synced(tracker->pod_watch) && i < summaries->count; i++)
        if (!summaries->items[i]->ended_ns && !pl_tracker_find(tracker, summaries->items[i]->uid))
            pl_summary_end(summaries->items[i], false, now_ns);
}

static void raise_to(int64_t *peak_bytes, const struct pl_summary *summary, enum pl_scope_kind kind,
                     const char *name)
{
    const struct pl_summary_scope *scope = pl_summary_scope(summary, kind, name);
    if (scope)
        *peak_bytes = pl_max(*peak_bytes, scope->peak_bytes);
}

static void restore_peaks(const struct pl_summary *summary, struct pl_view_pod *pod)
{
    pod->peak_bytes = pl_max(pod->peak_bytes, summary->peak_bytes);
    for (size_t i = 0; i < pod->container_count; i++)
        raise_to(&pod->containers[i].peak_bytes, summary, PL_SCOPE_LAYER, pod->containers[i].name);
    for (size_t i = 0; i < pod->scope_count; i++)
        raise_to(&pod->scopes[i].usage.peak_bytes, summary, pod->scopes[i].info.kind,
                 pod->scopes[i].info.name);
    for (size_t i = 0; i < pod->limit_count; i++) {
        struct pl_view_limit *each = &pod->limits[i];
        if (each->limit->cause == PL_CAUSE_POD)
            each->peak = pl_max(each->peak, summary->peak_bytes);
        else
            raise_to(&each->peak, summary,
                     each->limit->cause == PL_CAUSE_EMPTY_DIR ? PL_SCOPE_EMPTY_DIR : PL_SCOPE_LAYER,
                     each->limit->subject);
    }
}

void pl_agent_restore_peaks(const struct pl_summaries *summaries, struct pl_view *view)
{
    for (size_t i = 0; i < view->pod_count; i++) {
        const struct pl_summary *summary = pl_summaries_find(summaries, view->pods[i].pod->uid);
        /* One that was cut short also has what it asked for, and never held. */
        if (summary && !summary->cut_short)
            restore_peaks(summary, &view->pods[i]);
    }
}
