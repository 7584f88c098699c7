#include "base/prometheus.h"
#include "extender/extender.h"
#include "fit/ledger.h"
#include "fit/reason.h"

static void write_counters(struct pl_prometheus *text, const struct pl_extender_counters *counters)
{
    static const char *const outcomes[PL_BIND_OUTCOME_COUNT] = { "bound", "vetoed", "rejected",
                                                                 "unknown" };
    pl_prometheus_family(text, "calls_total", "Calls from the scheduler, binds apart.");
    pl_prometheus_integer(text, PL_LABELS("verb", "filter"), counters->filters_total);
    pl_prometheus_integer(text, PL_LABELS("verb", "prioritize"), counters->priorities_total);
    pl_prometheus_integer(text, PL_LABELS("verb", "preempt"), counters->preemptions_total);

    pl_prometheus_family(text, "refusals_total", "Nodes refused in filter calls.");
    for (enum pl_fit_cause cause = PL_FIT_FIRST_MEASURED_CAUSE; cause < PL_FIT_CAUSE_COUNT; cause++)
        pl_prometheus_integer(text, PL_LABELS("cause", pl_fit_cause_name(cause)),
                              counters->verdicts_total[cause]);

    pl_prometheus_family(text, "binds_total", "Bind calls.");
    for (size_t i = 0; i < PL_BIND_OUTCOME_COUNT; i++)
        pl_prometheus_integer(text, PL_LABELS("outcome", outcomes[i]), counters->binds_total[i]);
    pl_prometheus_single(text, "wakes_total", "Times that a waiting pod was woken.",
                         counters->wakes_total);
}

static void write_nodes(struct pl_prometheus *text, const struct pl_extender *extender,
                        int64_t now_ns)
{
    int64_t counts[PL_FIT_FRESHNESS_COUNT] = { 0 };
    for (size_t i = 0; i < extender->cluster.place_count; i++) {
        const struct pl_fit_node *node = extender->cluster.places[i].node;
        if (node && node->exists)
            counts[pl_fit_freshness(node, &extender->policy, now_ns)]++;
    }
    pl_prometheus_family(text, "nodes", "Nodes, by the state of their report.");
    for (enum pl_fit_freshness state = 0; state < PL_FIT_FRESHNESS_COUNT; state++)
        pl_prometheus_integer(text, PL_LABELS("report", pl_fit_freshness_name(state)),
                              counts[state]);
}

static void write_pods(struct pl_prometheus *text, struct pl_extender *extender)
{
    pl_prometheus_single(text, "pods", "Pods in the cache.",
                         (int64_t)pl_table_count(&extender->cluster.residents));
    pl_prometheus_single(text, "reservations", "Pods with a place held and not yet seen bound.",
                         (int64_t)pl_fit_ledger_count(&extender->cluster));
    pl_prometheus_single(text, "waiting_pods", "Pods refused on every node that was offered.",
                         (int64_t)pl_table_count(&extender->waiters.by_uid));
}

int pl_extender_metrics(struct pl_extender *extender, bool ready, struct pl_moment now, char **ret)
{
    struct pl_prometheus text = { .prefix = "plimsoll_extender_" };
    if (pl_fit_cluster_settle(&extender->cluster) < 0 || pl_prometheus_begin(&text) < 0)
        return -ENOMEM;

    pl_prometheus_single(&text, "ready", "1 once every cache has been filled.", ready);
    pl_prometheus_single(&text, "leader", "1 while this replica may bind pods.",
                         pl_leadership_may_bind(&extender->leadership, now.monotonic_ns));
    write_pods(&text, extender);
    write_nodes(&text, extender, now.realtime_ns);
    write_counters(&text, &extender->counters);
    return pl_prometheus_finish(&text, ret);
}
