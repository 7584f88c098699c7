/* One pod against every node, with all that explains the outcome. */
#pragma once

#include "fit/score.h"

/* As the extender's weight in the chart's scheduler. */
#define PL_FIT_HEADROOM_WEIGHT 2

struct pl_fit_refusal {
    struct pl_fit_finding finding;
    char *reason;
    char *figures;
};

struct pl_fit_rank {
    const struct pl_fit_node *node;
    bool fits;
    bool unresolvable;
    enum pl_fit_freshness freshness;
    struct pl_fit_refusal *refusals; /* sorted by reason */
    size_t refusal_count;
    /* All 0 where the pod does not fit. */
    int64_t allocation_score;
    int64_t balance_score;
    int64_t headroom_score;
    int64_t score;
};

struct pl_fit_ranking {
    struct pl_fit_rank *ranks; /* best first, then by name */
    size_t count;
    size_t fit_count;
};

int pl_fit_rank_nodes(const struct pl_fit_cluster *cluster, const struct pl_fit_demand *demand,
                      const struct pl_fit_scoring *scoring, int64_t now_ns,
                      struct pl_fit_ranking *ret);
void pl_fit_ranking_done(struct pl_fit_ranking *ranking);
