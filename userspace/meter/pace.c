#include "meter/pace.h"

#include <math.h>

#include "base/clock.h"
#include "base/number.h"

/* A walk comes before a writer at these rates could reach the nearest mark. */
#define FAST_BYTES_A_SECOND (2.0 * (double)PL_GIB)
#define FAST_INODES_A_SECOND 200000.0
#define SHORTEST_REST_NS (20 * PL_MILLISECOND)
#define LONGEST_REST_NS (10 * PL_SECOND)

/* Audits get 0.05% of a core; work that was asked for gets 10%. */
#define AUDIT_REST_FACTOR 2000
#define REPEAT_REST_FACTOR 9

/* Sharing the budget by the square root of cost lets a huge tree slow the others' walks only a
 * little, while its own still come round. */
double pl_walk_weight(int64_t cost_ns)
{
    return sqrt((double)cost_ns);
}

int64_t pl_walk_rest_ns(const struct pl_walk_pace *pace)
{
    double seconds_to_mark = fmin((double)pace->room_bytes / FAST_BYTES_A_SECOND,
                                  (double)pace->room_inodes / FAST_INODES_A_SECOND);
    double wanted = fmin(seconds_to_mark * (double)PL_SECOND, (double)LONGEST_REST_NS);
    double affordable =
        pl_walk_weight(pace->cost_ns) * pace->weight_sum * 100 / (double)pace->cpu_percent;
    return pl_max(SHORTEST_REST_NS, (int64_t)fmax(wanted, affordable - (double)pace->cost_ns));
}

int64_t pl_audit_rest_ns(int64_t period_ns, int64_t total_cost_ns)
{
    return pl_max(period_ns, total_cost_ns * AUDIT_REST_FACTOR);
}

int64_t pl_repeat_rest_ns(int64_t cost_ns)
{
    return pl_max(SHORTEST_REST_NS, cost_ns * REPEAT_REST_FACTOR);
}
