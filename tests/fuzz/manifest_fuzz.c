/* The input is both the manifest and the saved cluster of `plimsoll fit`. */
#include "base/yaml.h"
#include "fit/manifest.h"
#include "fit/ranking.h"

static void rank(struct pl_fit_cluster *cluster, const struct pl_fit_manifest *manifest)
{
    PL_AUTO(pl_fit_demand_done) struct pl_fit_demand demand = { 0 };
    PL_AUTO(pl_fit_ranking_done) struct pl_fit_ranking ranking = { 0 };
    struct pl_fit_policy policy = { 0 };
    struct pl_fit_scoring scoring = pl_fit_default_scoring();

    if (pl_fit_cluster_settle(cluster) < 0 ||
        pl_fit_demand_init(cluster, &manifest->pod, manifest->uid, &policy, &demand) < 0 ||
        pl_fit_rank_nodes(cluster, &demand, &scoring, 0, &ranking) < 0)
        abort();
    for (size_t i = 0; i < ranking.count; i++) {
        const struct pl_fit_rank *it = &ranking.ranks[i];
        if (it->fits == (it->refusal_count > 0) || it->score < 0 ||
            it->score > (2 + PL_FIT_HEADROOM_WEIGHT) * PL_FIT_MAX_SCORE)
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    PL_AUTO(pl_json_freep) pl_json *documents = NULL;
    PL_AUTO(pl_fit_cluster_done) struct pl_fit_cluster cluster = { 0 };
    PL_AUTO(pl_fit_manifest_done) struct pl_fit_manifest manifest = { 0 };
    struct pl_fit_manifest_choice choice = { .name = "web" };
    struct pl_error error;

    if (pl_yaml_parse_all((const char *)data, size, &documents, NULL, &error) == 0 &&
        pl_fit_manifest_read(documents, &choice, &cluster.names, &manifest, &error) == 0 &&
        pl_fit_documents_load(documents, &cluster, &error) == 0 &&
        pl_fit_manifest_apply(&manifest, documents, &cluster, &error) == 0)
        rank(&cluster, &manifest);
    return 0;
}
