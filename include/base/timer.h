#pragma once

#include <event2/event.h>

#include "base/clock.h"
#include "base/number.h"

/* Starts a libevent timer, or moves it if it is running. */
static inline void pl_timer_start(struct event *timer, int64_t delay_ns)
{
    struct timeval delay = pl_timeval(pl_max(delay_ns, 0));
    evtimer_add(timer, &delay);
}

/* event_free(), for a pointer that may be NULL. */
static inline void pl_event_free(struct event *event)
{
    if (event)
        event_free(event);
}
