#include "history/peaks.h"

#include <inttypes.h>
#include <string.h>

#include "base/array.h"
#include "history/summary.h"

#define PERIODS 8
/* More than there can be, also after the time that is kept has been changed. */
#define MAX_STORED_PERIODS 64
#define MAX_RECENT_PODS 500
/* A pod is reported well within this of its start, unless the controller is down. */
#define RECENT_SECONDS 3600
#define MAX_COUNT INT32_MAX

static int64_t period_of(int64_t time_ns, int64_t keep_ns)
{
    return time_ns - time_ns % (pl_max(1, keep_ns / PERIODS / PL_SECOND) * PL_SECOND);
}

int64_t pl_kept_since_ns(int64_t now_ns, int64_t keep_ns)
{
    return period_of(now_ns - keep_ns, keep_ns);
}

static const pl_json *read_short_list(struct pl_json_reader *reader, const pl_json *object,
                                      const char *path, size_t most)
{
    const pl_json *list = pl_read_list(reader, object, path);
    if (pl_json_count(list) <= most)
        return list;
    pl_read_complain(reader, path, "is too long");
    return NULL;
}

/* ---- Peaks ---- */

static bool is_as_high(struct pl_high a, struct pl_high b)
{
    return a.bytes > b.bytes || (a.bytes == b.bytes && a.bound >= b.bound);
}

struct pl_high pl_high_max(struct pl_high a, struct pl_high b)
{
    return is_as_high(a, b) ? a : b;
}

const char *pl_bound_name(enum pl_bound bound)
{
    return bound == PL_BOUND_EXACT ? NULL : bound == PL_BOUND_GROWING ? "growing" : "cutShort";
}

enum pl_bound pl_bound_read(const pl_json *object)
{
    const char *name = pl_json_string(object, "atLeast");
    if (!name)
        return PL_BOUND_EXACT;
    return strcmp(name, pl_bound_name(PL_BOUND_GROWING)) == 0 ? PL_BOUND_GROWING
                                                              : PL_BOUND_CUT_SHORT;
}

int pl_peaks_add(struct pl_peaks *peaks, struct pl_high high, int64_t time_ns, int64_t keep_ns)
{
    struct pl_dated_peak fresh = { period_of(time_ns, keep_ns), high };
    size_t kept = 0;

    for (size_t i = 0; i < peaks->count; i++)
        if (peaks->items[i].period_ns >= fresh.period_ns && is_as_high(peaks->items[i].high, high))
            return 0;
    for (size_t i = 0; i < peaks->count; i++)
        if (peaks->items[i].period_ns > fresh.period_ns || !is_as_high(high, peaks->items[i].high))
            peaks->items[kept++] = peaks->items[i];
    peaks->count = kept;
    if (!PL_APPEND(peaks->items, peaks->count))
        return -ENOMEM;

    for (; kept > 0 && peaks->items[kept - 1].period_ns > fresh.period_ns; kept--)
        peaks->items[kept] = peaks->items[kept - 1];
    peaks->items[kept] = fresh;
    return 0;
}

void pl_peaks_age(struct pl_peaks *peaks, int64_t now_ns, int64_t keep_ns)
{
    size_t kept = 0;
    for (size_t i = 0; i < peaks->count; i++)
        if (peaks->items[i].period_ns >= pl_kept_since_ns(now_ns, keep_ns) &&
            peaks->items[i].period_ns <= now_ns + keep_ns)
            peaks->items[kept++] = peaks->items[i];
    peaks->count = kept;
}

void pl_peaks_add_json(struct pl_json_builder *json, const struct pl_peaks *peaks)
{
    pl_json_open_array(json, "peaks");
    for (size_t i = 0; i < peaks->count; i++) {
        pl_json_open_object(json, NULL);
        pl_add_time(json, "period", peaks->items[i].period_ns);
        pl_json_add_integer(json, "bytes", peaks->items[i].high.bytes);
        pl_json_add_string(json, "atLeast", pl_bound_name(peaks->items[i].high.bound));
        pl_json_close(json);
    }
    pl_json_close(json);
}

void pl_peaks_read(struct pl_json_reader *reader, const pl_json *object, struct pl_peaks *peaks)
{
    PL_JSON_FOREACH (item, read_short_list(reader, object, "peaks", MAX_STORED_PERIODS)) {
        struct pl_dated_peak *peak = pl_read_need(reader, PL_APPEND(peaks->items, peaks->count));
        if (peak)
            *peak = (struct pl_dated_peak){
                pl_read_time(reader, item, "period"),
                { pl_read_usage_bytes(reader, item, "bytes"), pl_bound_read(item) },
            };
    }
}

/* ---- The count of pods ---- */

static int count_in(struct pl_census *census, int64_t period_ns, int64_t pods)
{
    struct pl_dated_count *period = NULL;
    for (size_t i = 0; i < census->period_count; i++)
        if (census->periods[i].period_ns == period_ns)
            period = &census->periods[i];
    period = period ?: PL_APPEND(census->periods, census->period_count);
    if (!period)
        return -ENOMEM;
    *period = (struct pl_dated_count){ period_ns, period->pods + pods };
    return 0;
}

static void forget_earliest(struct pl_census *census)
{
    census->counted_until_seconds =
        pl_max(census->counted_until_seconds, census->recent[0].started_seconds);
    memmove(census->recent, census->recent + 1, --census->recent_count * sizeof(*census->recent));
}

int pl_census_add(struct pl_census *census, uint32_t uid_hash, int64_t started_ns, int64_t time_ns,
                  int64_t keep_ns)
{
    struct pl_counted_pod pod = { started_ns / PL_SECOND, uid_hash };
    size_t at = census->recent_count;

    if (pod.started_seconds <= census->counted_until_seconds)
        return 0;
    for (size_t i = 0; i < census->recent_count; i++)
        if (census->recent[i].uid_hash == uid_hash)
            return 0;
    if (!PL_APPEND(census->recent, census->recent_count))
        return -ENOMEM;
    for (; at > 0 && census->recent[at - 1].started_seconds > pod.started_seconds; at--)
        census->recent[at] = census->recent[at - 1];
    census->recent[at] = pod;
    if (census->recent_count > MAX_RECENT_PODS)
        forget_earliest(census);
    return count_in(census, period_of(time_ns, keep_ns), 1);
}

int64_t pl_census_total(const struct pl_census *census)
{
    int64_t total = 0;
    for (size_t i = 0; i < census->period_count; i++)
        total += census->periods[i].pods;
    return total;
}

int pl_census_age(struct pl_census *census, int64_t known_pods, int64_t now_ns, int64_t keep_ns)
{
    size_t kept = 0;
    for (size_t i = 0; i < census->period_count; i++)
        if (census->periods[i].period_ns >= pl_kept_since_ns(now_ns, keep_ns) &&
            census->periods[i].period_ns <= now_ns + keep_ns)
            census->periods[kept++] = census->periods[i];
    census->period_count = kept;
    while (census->recent_count > 0 &&
           census->recent[0].started_seconds < now_ns / PL_SECOND - RECENT_SECONDS)
        forget_earliest(census);
    census->counted_until_seconds = pl_min(census->counted_until_seconds, now_ns / PL_SECOND);

    int64_t missing = known_pods - pl_census_total(census);
    return missing > 0 ? count_in(census, period_of(now_ns, keep_ns), missing) : 0;
}

void pl_census_add_json(struct pl_json_builder *json, const struct pl_census *census)
{
    pl_json_open_object(json, "census");
    pl_json_open_array(json, "periods");
    for (size_t i = 0; i < census->period_count; i++) {
        pl_json_open_object(json, NULL);
        pl_add_time(json, "period", census->periods[i].period_ns);
        pl_json_add_integer(json, "pods", census->periods[i].pods);
        pl_json_close(json);
    }
    pl_json_close(json);
    pl_add_time(json, "countedUntil", census->counted_until_seconds * PL_SECOND);
    pl_json_open_array(json, "recent");
    for (size_t i = 0; i < census->recent_count; i++) {
        char text[32];
        snprintf(text, sizeof(text), "%" PRId64 "-%08" PRIx32, census->recent[i].started_seconds,
                 census->recent[i].uid_hash);
        pl_json_add_string(json, NULL, text);
    }
    pl_json_close(json);
    pl_json_close(json);
}

static struct pl_counted_pod read_counted_pod(struct pl_json_reader *reader, const pl_json *item)
{
    char *end;
    struct pl_counted_pod pod = { strtoll(pl_json_string_or(item, "", ""), &end, 10), 0 };

    if (*end == '-')
        pod.uid_hash = (uint32_t)strtoul(end + 1, &end, 16);
    if (*end || pod.started_seconds <= 0 || pod.started_seconds > INT64_MAX / PL_SECOND)
        pl_read_complain(reader, "census.recent", "has an entry that is not SECONDS-HASH");
    return pod;
}

void pl_census_read(struct pl_json_reader *reader, const pl_json *object, struct pl_census *census)
{
    census->counted_until_seconds = pl_read_time(reader, object, "census.countedUntil") / PL_SECOND;
    PL_JSON_FOREACH (item, read_short_list(reader, object, "census.periods", MAX_STORED_PERIODS)) {
        int64_t pods = pl_min(pl_read_amount(reader, item, "pods", 0), MAX_COUNT);
        if (count_in(census, pl_read_time(reader, item, "period"), pods) < 0)
            pl_read_need(reader, NULL);
    }
    PL_JSON_FOREACH (item, read_short_list(reader, object, "census.recent", MAX_RECENT_PODS)) {
        struct pl_counted_pod *pod = PL_APPEND(census->recent, census->recent_count);
        if (pl_read_need(reader, pod))
            *pod = read_counted_pod(reader, item);
    }
}

void pl_census_done(struct pl_census *census)
{
    free(census->periods);
    free(census->recent);
    *census = (struct pl_census){ 0 };
}
