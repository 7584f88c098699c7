#include "history/limit_range.h"

#include "base/quantity.h"
#include "history/summary.h"
#include "kube/resources.h"

#define THOUSAND 1000

static int64_t read_figure(const pl_json *item, const char *key, int scale)
{
    struct pl_quantity quantity;
    if (pl_quantity_from_json(pl_json_member(pl_json_member(item, key), PL_EPHEMERAL_STORAGE),
                              &quantity) < 0)
        return 0;
    if (pl_quantity_value(quantity) > PL_MAX_HISTORY_BYTES)
        return PL_MAX_HISTORY_BYTES;
    quantity.nanos *= scale;
    return pl_max(0, pl_quantity_value(quantity));
}

static int64_t lower_of(int64_t a, int64_t b)
{
    return a && b ? pl_min(a, b) : a ?: b;
}

static void narrow(struct pl_range_bounds *bounds, const pl_json *item)
{
    bounds->min_bytes = pl_max(bounds->min_bytes, read_figure(item, "min", 1));
    bounds->max_bytes = lower_of(bounds->max_bytes, read_figure(item, "max", 1));
    bounds->ratio_thousandths =
        lower_of(bounds->ratio_thousandths, read_figure(item, "maxLimitRequestRatio", THOUSAND));
}

void pl_limit_range_narrow(struct pl_limit_range *range, const pl_json *object)
{
    PL_JSON_FOREACH (item, pl_json_at(object, "spec.limits")) {
        if (pl_json_string_is(item, "type", "Pod"))
            narrow(&range->pod, item);
        if (!pl_json_string_is(item, "type", "Container"))
            continue;
        narrow(&range->container, item);
        /* Of several defaults, admission may take any. */
        range->default_limit_bytes =
            lower_of(range->default_limit_bytes, read_figure(item, "default", 1));
    }
}

int64_t pl_range_least_request(struct pl_range_bounds bounds, int64_t limit_bytes)
{
    int64_t ratio = bounds.ratio_thousandths;
    if (ratio < THOUSAND)
        return bounds.min_bytes;

    int64_t bytes = (int64_t)(((__int128)limit_bytes * THOUSAND + ratio - 1) / ratio);
    /* Admission divides in floating point, and may find exactly 1.1 to be more than 1.1. */
    return pl_max(bounds.min_bytes, bytes + (ratio % THOUSAND != 0));
}
