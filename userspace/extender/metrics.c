#include <inttypes.h>

#include "extender/extender.h"
#include "fit/ledger.h"
#include "fit/reason.h"

#define PREFIX "plimsoll_extender_"

static void describe(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name, type);
}

static void sample(FILE *out, const char *name, const char *label, const char *value, int64_t count)
{
    fprintf(out, PREFIX "%s{%s=\"%s\"} %" PRId64 "\n", name, label, value, count);
}

static void single(FILE *out, const char *name, const char *type, const char *help, int64_t value)
{
    describe(out, name, type, help);
    fprintf(out, PREFIX "%s %" PRId64 "\n", name, value);
}

static void write_counters(FILE *out, const struct pl_extender_counters *counters)
{
    static const char *const outcomes[PL_BIND_OUTCOME_COUNT] = { "bound", "vetoed", "rejected",
                                                                 "unknown" };
    describe(out, "calls_total", "counter", "Calls from the scheduler, binds apart.");
    sample(out, "calls_total", "verb", "filter", counters->filters_total);
    sample(out, "calls_total", "verb", "prioritize", counters->priorities_total);

    describe(out, "refusals_total", "counter", "Nodes refused in filter calls.");
    for (enum pl_fit_cause cause = PL_FIT_FIRST_MEASURED_CAUSE; cause < PL_FIT_CAUSE_COUNT; cause++)
        sample(out, "refusals_total", "cause", pl_fit_cause_name(cause),
               counters->refusals_total[cause]);

    describe(out, "binds_total", "counter", "Bind calls.");
    for (size_t i = 0; i < PL_BIND_OUTCOME_COUNT; i++)
        sample(out, "binds_total", "outcome", outcomes[i], counters->binds_total[i]);
    single(out, "wakes_total", "counter", "Times that a waiting pod was woken.",
           counters->wakes_total);
}

static void write_nodes(FILE *out, const struct pl_extender *extender, int64_t now_ns)
{
    int64_t counts[PL_FIT_FRESHNESS_COUNT] = { 0 };
    for (size_t i = 0; i < extender->cluster.place_count; i++) {
        const struct pl_fit_node *node = extender->cluster.places[i].node;
        if (node && node->exists)
            counts[pl_fit_freshness(node, &extender->policy, now_ns)]++;
    }
    describe(out, "nodes", "gauge", "Nodes, by the state of their report.");
    for (enum pl_fit_freshness state = 0; state < PL_FIT_FRESHNESS_COUNT; state++)
        sample(out, "nodes", "report", pl_fit_freshness_name(state), counts[state]);
}

int pl_extender_metrics(struct pl_extender *extender, bool ready, struct pl_moment now, char **ret)
{
    PL_AUTO(pl_freep) char *text = NULL;
    size_t size;
    FILE *out =
        pl_fit_cluster_settle(&extender->cluster) == 0 ? open_memstream(&text, &size) : NULL;
    if (!out)
        return -ENOMEM;

    single(out, "ready", "gauge", "1 once every cache has been filled.", ready);
    single(out, "pods", "gauge", "Pods in the cache.",
           (int64_t)pl_table_count(&extender->cluster.residents));
    single(out, "reservations", "gauge", "Pods with a place held and not yet seen bound.",
           (int64_t)pl_fit_ledger_count(&extender->cluster));
    single(out, "waiting_pods", "gauge", "Pods refused on every node that was offered.",
           (int64_t)pl_table_count(&extender->waiters.by_uid));
    write_nodes(out, extender, now.realtime_ns);
    write_counters(out, &extender->counters);
    if (fclose(out) != 0 || !text)
        return -ENOMEM;
    *ret = PL_MOVE(text);
    return 0;
}
