#include "fit/score.h"

#include <math.h>

#include "base/number.h"

struct usage {
    pl_amount of_pod;
    pl_amount of_node;
    pl_amount allocatable; /* 0 for a resource that is left out */
};

static inline struct usage usage_of(const struct pl_fit_pod *pod, const struct pl_fit_node *node,
                                    const struct pl_fit_weight *resource, bool with_defaults)
{
    const struct pl_fit_totals *totals = &node->totals;
    const struct pl_fit_resources *allocatable = &node->facts.allocatable;
    const struct pl_fit_resources *asked = with_defaults ? &pod->scored : &pod->requests;
    switch (resource->pool) {
    case PL_FIT_POOL_CPU:
        return (struct usage){ asked->cpu,
                               with_defaults ? totals->scored_cpu : totals->requested.cpu,
                               allocatable->cpu };
    case PL_FIT_POOL_MEMORY:
        return (struct usage){ asked->memory,
                               with_defaults ? totals->scored_memory : totals->requested.memory,
                               allocatable->memory };
    case PL_FIT_POOL_STORAGE:
        return (struct usage){ asked->storage, totals->requested.storage, allocatable->storage };
    default:
        break;
    }
    pl_amount request = pl_fit_scalar(asked, resource->scalar);
    return (struct usage){ request, pl_fit_scalar(&totals->requested, resource->scalar),
                           request ? pl_fit_scalar(allocatable, resource->scalar) : 0 };
}

/* Rounded down, and held between 0 and 100. */
static inline int64_t percent(pl_amount part, pl_amount whole)
{
    if (part <= 0 || whole <= 0)
        return 0;
    if (part >= whole)
        return PL_FIT_MAX_SCORE;
    if (whole > INT64_MAX)
        return (int64_t)(part * PL_FIT_MAX_SCORE / whole);
    /* Integer division is slow. The estimate is out by one at most, which a product shows. */
    int64_t estimate = (int64_t)((double)(int64_t)part * PL_FIT_MAX_SCORE / (double)(int64_t)whole);
    pl_amount remainder = part * PL_FIT_MAX_SCORE - whole * estimate;
    return estimate + (remainder >= whole) - (remainder < 0);
}

static int64_t along_shape(const struct pl_fit_shape *shape, int64_t utilization)
{
    const struct pl_fit_point *point = shape->points, *last = point + shape->count - 1;
    if (utilization <= point->utilization)
        return point->score;
    if (utilization > last->utilization)
        return last->score;
    while (utilization > point[1].utilization)
        point++;
    return point->score + (point[1].score - point->score) * (utilization - point->utilization) /
                              (point[1].utilization - point->utilization);
}

static int64_t score_resource(const struct pl_fit_scoring *scoring, struct usage usage)
{
    pl_amount requested = usage.of_pod + usage.of_node;
    if (scoring->strategy == PL_FIT_LEAST_ALLOCATED)
        return percent(usage.allocatable - requested, usage.allocatable);
    int64_t utilization = percent(requested, usage.allocatable);
    return scoring->strategy == PL_FIT_MOST_ALLOCATED ? utilization
                                                      : along_shape(&scoring->shape, utilization);
}

int64_t pl_fit_score_allocation(const struct pl_fit_pod *pod, const struct pl_fit_node *node,
                                const struct pl_fit_scoring *scoring)
{
    bool is_ratio = scoring->strategy == PL_FIT_REQUESTED_TO_CAPACITY_RATIO;
    unsigned sum = 0, weights = 0;
    for (size_t i = 0; i < scoring->resources.count; i++) {
        const struct pl_fit_weight *resource = &scoring->resources.items[i];
        struct usage usage = usage_of(pod, node, resource, true);
        int64_t score = score_resource(scoring, usage);
        if (usage.allocatable == 0 || (is_ratio && score == 0))
            continue;
        sum += (unsigned)(score * resource->weight);
        weights += (unsigned)resource->weight;
    }
    if (weights == 0)
        return 0;
    return is_ratio ? (2 * sum + weights) / (2 * weights) : sum / weights;
}

static double spread(const double *fractions, size_t count)
{
    if (count < 2)
        return 0;
    if (count == 2)
        return fabs((fractions[0] - fractions[1]) / 2);

    double total = 0, squares = 0;
    for (size_t i = 0; i < count; i++)
        total += fractions[i];
    double mean = total / (double)count;
    for (size_t i = 0; i < count; i++)
        squares += (fractions[i] - mean) * (fractions[i] - mean);
    return sqrt(squares / (double)count);
}

int64_t pl_fit_score_balance(const struct pl_fit_pod *pod, const struct pl_fit_node *node,
                             const struct pl_fit_scoring *scoring)
{
    double fractions[PL_FIT_MAX_WEIGHTS];
    size_t count = 0;
    bool requests_any = false;
    for (size_t i = 0; i < scoring->balanced.count; i++) {
        struct usage usage = usage_of(pod, node, &scoring->balanced.items[i], false);
        requests_any |= usage.of_pod > 0;
        if (usage.allocatable == 0)
            continue;
        int64_t allocatable = pl_amount_clamp(usage.allocatable);
        int64_t requested = pl_min(pl_amount_clamp(usage.of_pod + usage.of_node), allocatable);
        fractions[count++] = (double)requested / (double)allocatable;
    }
    return requests_any ? (int64_t)((1 - spread(fractions, count)) * PL_FIT_MAX_SCORE) : 0;
}

int64_t pl_fit_score_headroom(const struct pl_fit_demand *demand, const struct pl_fit_node *node,
                              int64_t now_ns)
{
    enum pl_fit_freshness freshness = pl_fit_freshness(node, demand->policy, now_ns);
    const struct pl_fit_disks *disks = pl_fit_disks(node, freshness);
    int64_t score = disks->count > 0 ? PL_FIT_MAX_SCORE : 0;
    for (const struct pl_fit_disk *disk = disks->items; disk < disks->items + disks->count;
         disk++) {
        pl_amount left = (pl_amount)pl_fit_headroom(disk) - demand->need_bytes[disk->roles];
        score = pl_min(score, percent(left, disk->size_bytes));
        if (disk->inodes > 0)
            score = pl_min(score, percent(disk->headroom_inodes, disk->inodes));
    }
    /* Allocatable leaves out images and the system, so it would outscore every honest report. */
    return freshness == PL_FIT_FRESH ? score : score / 2;
}
