/* The fit engine alone: CPU time for each node, over whole passes of 5,000 nodes. Its peer,
 * NodeResourcesFit, runs only inside a scheduler, and scheduler_bench.sh times it there. */
#include <string.h>

#include "base/clock.h"
#include "fit/score.h"
#include "large_cluster.h"

#define PASSES 500

/* Frees the text. */
static pl_json *parse(char *text)
{
    pl_json *object;
    CHECK(pl_json_parse(text, strlen(text), &object, NULL) == 0);
    free(text);
    return object;
}

static void fill(struct pl_fit_cluster *cluster)
{
    struct pl_error error;
    for (const struct pl_fit_kind *kind = pl_fit_kinds; kind < pl_fit_kinds + PL_FIT_KIND_COUNT;
         kind++) {
        for (size_t i = 0; i < large_count(kind); i++) {
            PL_AUTO(pl_json_freep) pl_json *object = parse(WRITTEN(large_write(out, kind, i)));
            CHECK(pl_fit_cluster_put(cluster, kind, object, &error) == 0);
        }
    }
    CHECK(pl_fit_cluster_settle(cluster) == 0);
}

struct workload {
    const char *label;
    enum pl_fit_layers layers;
    bool with_volume;
    bool with_scores;
    size_t fit_count;
};

/* One scheduling cycle, from the pod's JSON on. Returns the number of nodes that fit. */
static size_t pass(struct pl_fit_cluster *cluster, const pl_json *object, struct workload workload)
{
    PL_AUTO(pl_fit_pod_done) struct pl_fit_pod pod = { 0 };
    PL_AUTO(pl_fit_demand_done) struct pl_fit_demand demand = { 0 };
    struct pl_fit_policy policy = { .layers = workload.layers };
    struct pl_fit_scoring scoring = pl_fit_default_scoring();
    struct pl_error error;
    CHECK(pl_fit_pod_from_json(&cluster->names, object, PL_FIT_INCOMING, &pod, &error) == 0);
    CHECK(pl_fit_demand_init(cluster, &pod, NULL, &policy, &demand) == 0);

    size_t fit_count = 0;
    for (size_t i = 0; i < cluster->place_count; i++) {
        const struct pl_fit_node *node = cluster->places[i].node;
        if (pl_fit_check(&demand, node, 0, NULL).cause != PL_FIT_FITS)
            continue;
        fit_count++;
        if (workload.with_scores)
            CHECK(pl_fit_score_allocation(&pod, node, &scoring) +
                      pl_fit_score_balance(&pod, node, &scoring) +
                      pl_fit_score_headroom(&demand, node, 0) >
                  0);
    }
    return fit_count;
}

static void measure(struct pl_fit_cluster *cluster, struct workload workload)
{
    PL_AUTO(pl_json_freep)
    pl_json *object = parse(WRITTEN(large_write_incoming_pod(out, 0, workload.with_volume)));
    double samples[PASSES];
    for (size_t i = 0; i < PASSES; i++) {
        int64_t start_ns = pl_thread_cpu_ns();
        CHECK(pass(cluster, object, workload) == workload.fit_count);
        samples[i] = (double)(pl_thread_cpu_ns() - start_ns) / LARGE_NODES;
    }
    printf("%-46s median %4.0f ns a node (%.0f-%.0f), p99 %.0f\n", workload.label,
           quantile(samples, PASSES, 0.5), quantile(samples, PASSES, 0),
           quantile(samples, PASSES, 1), quantile(samples, PASSES, 0.99));
}

int main(void)
{
    PL_AUTO(pl_fit_cluster_done) struct pl_fit_cluster cluster = { 0 };
    size_t most = LARGE_NODES * 9 / 10;
    fill(&cluster);
    printf("%d nodes, %d pods, %d passes\n", LARGE_NODES, LARGE_PODS, PASSES);
    measure(&cluster, (struct workload){ "upstream filter", PL_FIT_UPSTREAM_ONLY, false, false,
                                         LARGE_NODES });
    measure(&cluster, (struct workload){ "both filters", PL_FIT_BOTH_LAYERS, false, false, most });
    measure(&cluster, (struct workload){ "both filters, with a volume", PL_FIT_BOTH_LAYERS, true,
                                         false, most });
    measure(&cluster, (struct workload){ "both filters and three scores, with a volume",
                                         PL_FIT_BOTH_LAYERS, true, true, most });
    return EXIT_SUCCESS;
}
