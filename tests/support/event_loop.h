#pragma once

#include <event2/event.h>

#include "base/clock.h"
#include "support/test.h"

/* Runs a libevent loop until the condition holds. Fails the test after a minute. */
#define RUN_UNTIL(base, condition)                                                                 \
    for (int64_t deadline_ = pl_monotonic_ns() + PL_MINUTE;;) {                                    \
        if (condition)                                                                             \
            break;                                                                                 \
        if (pl_monotonic_ns() > deadline_)                                                         \
            fail_msg("timed out waiting for %s", #condition);                                      \
        event_base_loopexit((base), &(struct timeval){ .tv_usec = 2000 });                         \
        event_base_dispatch(base);                                                                 \
    }
