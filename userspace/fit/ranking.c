#include "fit/ranking.h"

#include <string.h>

#include "base/array.h"
#include "fit/reason.h"

static int compare_refusals(const void *a, const void *b)
{
    const struct pl_fit_refusal *left = a, *right = b;
    return strcmp(left->reason, right->reason) ?: strcmp(left->figures, right->figures);
}

static int compare_ranks(const void *a, const void *b)
{
    const struct pl_fit_rank *left = a, *right = b;
    if (left->fits != right->fits)
        return left->fits ? -1 : 1;
    if (left->score != right->score)
        return left->score > right->score ? -1 : 1;
    return strcmp(left->node->name, right->node->name);
}

static int explain(struct pl_fit_rank *rank, const struct pl_fit_demand *demand,
                   const struct pl_fit_findings *findings)
{
    for (size_t i = 0; i < findings->count; i++) {
        struct pl_fit_refusal *refusal = PL_APPEND(rank->refusals, rank->refusal_count);
        if (!refusal)
            return -ENOMEM;
        refusal->finding = findings->items[i];
        refusal->reason = pl_fit_reason(&refusal->finding);
        refusal->figures = demand->refusal_cause ? strdup(demand->refusal_cause)
                                                 : pl_fit_figures(&refusal->finding);
        if (!refusal->reason || !refusal->figures)
            return -ENOMEM;
    }
    if (rank->refusals)
        qsort(rank->refusals, rank->refusal_count, sizeof(*rank->refusals), compare_refusals);
    return 0;
}

static int rank_node(struct pl_fit_rank *rank, const struct pl_fit_demand *demand,
                     const struct pl_fit_scoring *scoring, int64_t now_ns)
{
    struct pl_fit_findings findings;
    struct pl_fit_verdict verdict = pl_fit_check(demand, rank->node, now_ns, &findings);
    rank->fits = verdict.cause == PL_FIT_FITS;
    rank->unresolvable = verdict.unresolvable;
    rank->freshness = pl_fit_freshness(rank->node, demand->policy, now_ns);
    if (!rank->fits)
        return explain(rank, demand, &findings);

    rank->allocation_score = pl_fit_score_allocation(demand->pod, rank->node, scoring);
    rank->balance_score = pl_fit_score_balance(demand->pod, rank->node, scoring);
    if (demand->policy->layers != PL_FIT_UPSTREAM_ONLY)
        rank->headroom_score = pl_fit_score_headroom(demand, rank->node, now_ns);
    rank->score = rank->allocation_score + rank->balance_score +
                  PL_FIT_HEADROOM_WEIGHT * rank->headroom_score;
    return 0;
}

int pl_fit_rank_nodes(const struct pl_fit_cluster *cluster, const struct pl_fit_demand *demand,
                      const struct pl_fit_scoring *scoring, int64_t now_ns,
                      struct pl_fit_ranking *ret)
{
    struct pl_fit_ranking ranking = { 0 };
    for (size_t i = 0; i < cluster->place_count; i++) {
        const struct pl_fit_node *node = cluster->places[i].node;
        if (!node || !node->exists)
            continue;
        struct pl_fit_rank *rank = PL_APPEND(ranking.ranks, ranking.count);
        if (rank)
            rank->node = node;
        if (!rank || rank_node(rank, demand, scoring, now_ns) < 0) {
            pl_fit_ranking_done(&ranking);
            return -ENOMEM;
        }
        ranking.fit_count += rank->fits;
    }
    if (ranking.ranks)
        qsort(ranking.ranks, ranking.count, sizeof(*ranking.ranks), compare_ranks);
    *ret = ranking;
    return 0;
}

void pl_fit_ranking_done(struct pl_fit_ranking *ranking)
{
    for (struct pl_fit_rank *rank = ranking->ranks; ranking->count > 0; ranking->count--, rank++) {
        for (size_t i = 0; i < rank->refusal_count; i++) {
            free(rank->refusals[i].reason);
            free(rank->refusals[i].figures);
        }
        free(rank->refusals);
    }
    free(ranking->ranks);
    *ranking = (struct pl_fit_ranking){ 0 };
}
