/* Scores, each from 0 to 100. The upstream ones round exactly as kube-scheduler 1.34 does. */
#pragma once

#include "fit/filter.h"

#define PL_FIT_MAX_SCORE 100
#define PL_FIT_MAX_WEIGHTS 16
#define PL_FIT_MAX_SHAPE_POINTS (PL_FIT_MAX_SCORE + 1)

enum pl_fit_strategy {
    PL_FIT_LEAST_ALLOCATED,
    PL_FIT_MOST_ALLOCATED,
    PL_FIT_REQUESTED_TO_CAPACITY_RATIO,
};

extern const char *const pl_fit_strategy_names[];

enum pl_fit_pool {
    PL_FIT_POOL_CPU,
    PL_FIT_POOL_MEMORY,
    PL_FIT_POOL_STORAGE,
    PL_FIT_POOL_SCALAR,
};

struct pl_fit_weights {
    size_t count;
    struct pl_fit_weight {
        enum pl_fit_pool pool;
        const struct pl_fit_name *scalar;
        int64_t weight;
    } items[PL_FIT_MAX_WEIGHTS];
};

struct pl_fit_shape {
    size_t count;
    struct pl_fit_point {
        int64_t utilization; /* rising, from 0 to 100 */
        int64_t score;       /* from 0 to 100 */
    } points[PL_FIT_MAX_SHAPE_POINTS];
};

struct pl_fit_scoring {
    int strategy; /* enum pl_fit_strategy */
    struct pl_fit_weights resources;
    struct pl_fit_weights balanced;
    struct pl_fit_shape shape;
};

/* The scheduler's defaults. */
struct pl_fit_scoring pl_fit_default_scoring(void);
/* "cpu=2,memory": a weight is from 1 to 100, and 1 if left out. */
int pl_fit_weights_parse(struct pl_table *names, const char *text, struct pl_fit_weights *ret,
                         struct pl_error *error);
/* "0:0,100:10": utilization to score, the score from 0 to 10 as the scheduler's configuration has
 * it. */
int pl_fit_shape_parse(const char *text, struct pl_fit_shape *ret, struct pl_error *error);

/* NodeResourcesFit. */
int64_t pl_fit_score_allocation(const struct pl_fit_pod *pod, const struct pl_fit_node *node,
                                const struct pl_fit_scoring *scoring);
/* NodeResourcesBalancedAllocation. */
int64_t pl_fit_score_balance(const struct pl_fit_pod *pod, const struct pl_fit_node *node,
                             const struct pl_fit_scoring *scoring);
/* The share of its scarcest disk or inode pool that the node would have left. */
int64_t pl_fit_score_headroom(const struct pl_fit_demand *demand, const struct pl_fit_node *node,
                              int64_t now_ns);
