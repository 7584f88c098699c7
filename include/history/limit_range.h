/* What a namespace's LimitRanges together say of ephemeral storage. Zeroed, it allows anything. */
#pragma once

#include <stdint.h>

#include "base/json.h"

/* Each is 0 if it is not set. */
struct pl_range_bounds {
    int64_t min_bytes;
    int64_t max_bytes;
    int64_t ratio_thousandths; /* the most that a limit may be of its request */
};

struct pl_limit_range {
    struct pl_range_bounds container;
    struct pl_range_bounds pod;
    int64_t default_limit_bytes; /* that a container without one gets, or 0 */
};

/* Takes in one more LimitRange object. */
void pl_limit_range_narrow(struct pl_limit_range *range, const pl_json *object);
/* The least request that may go with a limit. */
int64_t pl_range_least_request(struct pl_range_bounds bounds, int64_t limit_bytes);
