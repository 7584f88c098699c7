#include "kube/backoff.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/number.h"

#define FIRST_NS (500 * PL_MILLISECOND)
#define LONGEST_NS (30 * PL_SECOND)
#define LONGEST_RETRY_AFTER_NS (2 * PL_MINUTE)
#define JITTER_STEPS 10000

int64_t pl_jitter(int64_t least_ns, int64_t most_ns)
{
    return least_ns + (most_ns - least_ns) / JITTER_STEPS * arc4random_uniform(JITTER_STEPS + 1);
}

int64_t pl_backoff_next(struct pl_backoff *backoff, int64_t retry_after_ns)
{
    backoff->ceiling_ns = pl_min(pl_max(2 * backoff->ceiling_ns, FIRST_NS), LONGEST_NS);
    int64_t wait_ns = pl_jitter(backoff->ceiling_ns / 2, backoff->ceiling_ns);
    int64_t asked_ns = pl_min(retry_after_ns, LONGEST_RETRY_AFTER_NS);
    return pl_max(wait_ns, pl_jitter(asked_ns, asked_ns + asked_ns / 4));
}
