#include "fixture.h"

#include "base/yaml.h"
#include "fit/manifest.h"

pl_json *parse_yaml(const char *text)
{
    pl_json *document;
    struct pl_error error;
    if (pl_yaml_parse(text, strlen(text), &document, NULL, &error) < 0)
        fail_msg("%s in: %s", error.text, text);
    return document;
}

static int load_text(struct pl_fit_cluster *cluster, const char *text, struct pl_error *error)
{
    PL_AUTO(pl_json_freep) pl_json *documents = NULL;
    int r = pl_yaml_parse_all(text, strlen(text), &documents, NULL, error);
    return r < 0 ? r : pl_fit_documents_load(documents, cluster, error);
}

void load(struct pl_fit_cluster *cluster, const char *format, ...)
{
    char text[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);

    struct pl_error error;
    if (load_text(cluster, text, &error) < 0)
        fail_msg("%s in: %s", error.text, text);
}

void unload(struct pl_fit_cluster *cluster, const char *kind, const char *name)
{
    pl_fit_kind_named(kind)->remove(cluster, &(struct pl_fit_key){ "default", name, name });
}

static void describe(const struct pl_fit_rank *rank, struct outcome *outcome)
{
    *outcome = (struct outcome){ .text = "fits", .rank = *rank };
    snprintf(outcome->node, sizeof(outcome->node), "%s", rank->node->name);
    int length = 0;
    for (size_t i = 0; i < rank->refusal_count; i++)
        length += snprintf(outcome->text + length, sizeof(outcome->text) - length, "%s%s%s",
                           i ? "; " : "", rank->refusals[i].reason,
                           rank->refusals[i].finding.unresolvable ? "!" : "");
    if (!rank->fits)
        snprintf(outcome->figures, sizeof(outcome->figures), "%s", rank->refusals[0].figures);
}

static int rank(const struct question *question, struct pl_fit_cluster *cluster,
                const struct pl_fit_manifest *manifest, struct outcome *ret)
{
    PL_AUTO(pl_fit_demand_done) struct pl_fit_demand demand = { 0 };
    PL_AUTO(pl_fit_ranking_done) struct pl_fit_ranking ranking = { 0 };
    struct pl_fit_scoring scoring =
        question->scoring ? *question->scoring : pl_fit_default_scoring();
    int r = pl_fit_cluster_review(cluster, question->now_ns) ?: pl_fit_cluster_settle(cluster);
    if (r == 0)
        r = pl_fit_demand_init(cluster, &manifest->pod, manifest->uid, &question->policy, &demand);
    if (r == 0)
        r = pl_fit_rank_nodes(cluster, &demand, &scoring, question->now_ns, &ranking);
    if (r < 0)
        return r;
    if (!ranking.ranks)
        return -ENOENT;
    describe(&ranking.ranks[0], ret);
    return 0;
}

int try_asking(const struct question *question, struct outcome *ret)
{
    PL_AUTO(pl_fit_cluster_done) struct pl_fit_cluster cluster = { 0 };
    PL_AUTO(pl_fit_manifest_done) struct pl_fit_manifest manifest = { 0 };
    PL_AUTO(pl_json_freep) pl_json *documents = NULL;
    struct pl_fit_manifest_choice choice = { .name = question->name };
    struct pl_error error = { "" };

    int r = load_text(&cluster, question->cluster, &error);
    if (r == 0)
        r = pl_yaml_parse_all(question->manifest, strlen(question->manifest), &documents, NULL,
                              &error);
    if (r == 0)
        r = pl_fit_manifest_read(documents, &choice, &cluster.names, &manifest, &error);
    if (r == 0)
        r = pl_fit_manifest_apply(&manifest, documents, &cluster, &error);
    if (r == 0)
        return rank(question, &cluster, &manifest, ret);
    snprintf(ret->text, sizeof(ret->text), "%s", error.text);
    return r;
}

struct outcome ask(struct question question)
{
    struct outcome outcome = { 0 };
    try_asking(&question, &outcome);
    return outcome;
}

unsigned random_below(unsigned *seed, unsigned bound)
{
    return (unsigned)rand_r(seed) % bound;
}
