/* How fast a figure has changed over the last few seconds. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define PL_TREND_SAMPLES 6

/* Zeroed, it is empty. */
struct pl_trend {
    struct {
        int64_t time_ns;
        int64_t value;
    } samples[PL_TREND_SAMPLES]; /* oldest first */
    size_t count;
};

/* Call about once a second. A sample that is no newer than the last is dropped. */
void pl_trend_add(struct pl_trend *trend, int64_t now_ns, int64_t value);
/* Per second, from the oldest sample to the newest. 0 until there are two. */
int64_t pl_trend_rate(const struct pl_trend *trend);
/* The same between the two newest. */
int64_t pl_trend_latest_rate(const struct pl_trend *trend);
/* The same from the newest sample to a later figure, if that is steeper: a burst shows at once. */
int64_t pl_trend_rate_until(const struct pl_trend *trend, int64_t now_ns, int64_t value);
