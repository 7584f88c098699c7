#include "enforce/trend.h"

#include <string.h>

#include "base/clock.h"
#include "base/number.h"

void pl_trend_add(struct pl_trend *trend, int64_t now_ns, int64_t value)
{
    if (trend->count > 0 && now_ns <= trend->samples[trend->count - 1].time_ns)
        return;
    /* By age too, or a burst would linger when the samples come late. */
    while (trend->count == PL_TREND_SAMPLES ||
           (trend->count > 1 && now_ns - trend->samples[0].time_ns > PL_TREND_SAMPLES * PL_SECOND))
        memmove(trend->samples, trend->samples + 1, --trend->count * sizeof(trend->samples[0]));
    trend->samples[trend->count].time_ns = now_ns;
    trend->samples[trend->count++].value = value;
}

static int64_t rate_since(const struct pl_trend *trend, size_t sample, int64_t now_ns,
                          int64_t value)
{
    int64_t elapsed_ns = now_ns - trend->samples[sample].time_ns;
    if (elapsed_ns < PL_MILLISECOND)
        return 0;
    return (int64_t)(((__int128)value - trend->samples[sample].value) * PL_SECOND / elapsed_ns);
}

int64_t pl_trend_rate(const struct pl_trend *trend)
{
    if (trend->count == 0)
        return 0;
    size_t newest = trend->count - 1;
    return rate_since(trend, 0, trend->samples[newest].time_ns, trend->samples[newest].value);
}

int64_t pl_trend_latest_rate(const struct pl_trend *trend)
{
    if (trend->count < 2)
        return 0;
    size_t newest = trend->count - 1;
    return rate_since(trend, newest - 1, trend->samples[newest].time_ns,
                      trend->samples[newest].value);
}

int64_t pl_trend_rate_until(const struct pl_trend *trend, int64_t now_ns, int64_t value)
{
    if (trend->count == 0)
        return 0;
    return pl_max(pl_trend_rate(trend), rate_since(trend, trend->count - 1, now_ns, value));
}
