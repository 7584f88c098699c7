#include "meter/pace.h"

#include <math.h>

#include "base/clock.h"
#include "base/number.h"

/* A walk comes before a writer at these rates could reach the nearest threshold. */
#define FAST_BYTES_A_SECOND (2.0 * (double)PL_GIB)
#define FAST_INODES_A_SECOND 200000.0
#define SHORTEST_REST_NS (20 * PL_MILLISECOND)
#define LONGEST_REST_NS (10 * PL_SECOND)

/* Audits get 0.05% of a core; other background work 1%, and work that was asked for 10%. */
#define AUDIT_REST_FACTOR 2000
#define BACKGROUND_REST_FACTOR 99
#define REPEAT_REST_FACTOR 9

/* The fine gear costs every writer on the node. It is for a group that could reach its fence within
 * a few rounds, and at a pace that would carry it far past between two coarse events. */
#define HORIZON_NS (5 * PL_SETTLING_PERIOD_NS)
#define FAST_GROWTH_IN_HORIZON_BYTES (4.0 * (double)PL_MIB)

/* Sharing the budget by the square root of cost lets a huge tree slow the others' walks only a
 * little, while its own still come round. */
double pl_walk_weight(int64_t cost_ns)
{
    return sqrt((double)cost_ns);
}

int64_t pl_walk_rest_ns(const struct pl_walk_pace *pace)
{
    double seconds_left = fmin((double)pace->room_bytes / FAST_BYTES_A_SECOND,
                               (double)pace->room_inodes / FAST_INODES_A_SECOND);
    double wanted = fmin(seconds_left * (double)PL_SECOND, (double)LONGEST_REST_NS);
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

int64_t pl_background_rest_ns(int64_t cost_ns)
{
    return pl_max(PL_SECOND, cost_ns * BACKGROUND_REST_FACTOR);
}

bool pl_needs_fine_gear(const struct pl_approach *approach)
{
    /* One write in a short round is no pace. */
    double rounds =
        (double)HORIZON_NS / (double)pl_max(approach->elapsed_ns, PL_SETTLING_PERIOD_NS);
    double expected_bytes = (double)approach->grown_bytes * rounds;
    if (approach->fine_within_bytes > 0 && approach->room_bytes <= approach->fine_within_bytes)
        return true;
    return expected_bytes >= fmax((double)approach->room_bytes, FAST_GROWTH_IN_HORIZON_BYTES);
}

int64_t pl_growth_until_alert(const struct pl_approach *approach)
{
    int64_t until_near = approach->room_bytes - approach->fine_within_bytes;
    return pl_max(PL_MIB, pl_min(approach->room_bytes / 4, until_near));
}
