/* The settings that scores take, as people type them. */
#include <string.h>

#include "fit/score.h"

#define CONFIGURED_MAX_SCORE 10

const char *const pl_fit_strategy_names[] = { "LeastAllocated", "MostAllocated",
                                              "RequestedToCapacityRatio", NULL };

struct pl_fit_scoring pl_fit_default_scoring(void)
{
    struct pl_fit_weights both = {
        2, { { .pool = PL_FIT_POOL_CPU, .weight = 1 }, { .pool = PL_FIT_POOL_MEMORY, .weight = 1 } }
    };
    return (struct pl_fit_scoring){
        .resources = both,
        .balanced = both,
        .shape = { 2, { { 0, 0 }, { 100, PL_FIT_MAX_SCORE } } },
    };
}

static bool parse_between(const char *text, int64_t low, int64_t high, int64_t *ret)
{
    char *end;
    if (!text)
        return false;
    *ret = strtoll(text, &end, 10);
    return end != text && !*end && *ret >= low && *ret <= high;
}

static int parse_weight(struct pl_table *names, char *text, struct pl_fit_weight *ret,
                        struct pl_error *error)
{
    static const char *const pools[] = { PL_CPU, PL_MEMORY, PL_EPHEMERAL_STORAGE };
    const char *name = strsep(&text, "=");
    if (!parse_between(text ?: "1", 1, 100, &ret->weight))
        return pl_fail(error, -EINVAL, "the weight of %s must be from 1 to 100", name);

    for (ret->pool = 0; ret->pool < PL_FIT_POOL_SCALAR; ret->pool++)
        if (strcmp(name, pools[ret->pool]) == 0)
            return 0;
    if (!pl_resource_is_scalar(name))
        return pl_fail(error, -EINVAL, "\"%s\" is not the name of a resource", name);
    ret->scalar = pl_fit_name(names, name);
    return ret->scalar ? 0 : pl_fail(error, -ENOMEM, "%m");
}

int pl_fit_weights_parse(struct pl_table *names, const char *text, struct pl_fit_weights *ret,
                         struct pl_error *error)
{
    PL_AUTO(pl_freep) char *copy = strdup(text);
    if (!copy)
        return pl_fail(error, -ENOMEM, "%m");

    struct pl_fit_weights weights = { 0 };
    for (char *rest = copy; rest;) {
        if (weights.count == PL_FIT_MAX_WEIGHTS)
            return pl_fail(error, -E2BIG, "names more than %d resources", PL_FIT_MAX_WEIGHTS);
        rest += strspn(rest, " ");
        int r = parse_weight(names, strsep(&rest, ","), &weights.items[weights.count++], error);
        if (r < 0)
            return r;
    }
    *ret = weights;
    return 0;
}

int pl_fit_shape_parse(const char *text, struct pl_fit_shape *ret, struct pl_error *error)
{
    PL_AUTO(pl_freep) char *copy = strdup(text);
    if (!copy)
        return pl_fail(error, -ENOMEM, "%m");

    struct pl_fit_shape shape = { 0 };
    struct pl_fit_point point = { .utilization = -1 };
    for (char *rest = copy; rest;) {
        char *pair = strsep(&rest, ",");
        if (!parse_between(strsep(&pair, ":"), point.utilization + 1, 100, &point.utilization) ||
            !parse_between(pair, 0, CONFIGURED_MAX_SCORE, &point.score))
            return pl_fail(error, -EINVAL,
                           "write points such as 0:0,100:10, with utilization rising from 0 to "
                           "100 and scores from 0 to 10");
        point.score *= PL_FIT_MAX_SCORE / CONFIGURED_MAX_SCORE;
        shape.points[shape.count++] = point;
    }
    *ret = shape;
    return 0;
}
