#include "base/clock.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/array.h"
#include "base/text.h"

#define MICROSECOND INT64_C(1000)
#define DAY (24 * PL_HOUR)

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * PL_SECOND + now.tv_nsec;
}

int64_t pl_monotonic_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t pl_coarse_monotonic_ns(void)
{
    return read_clock(CLOCK_MONOTONIC_COARSE);
}

int64_t pl_realtime_ns(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t pl_thread_cpu_ns(void)
{
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

struct timeval pl_timeval(int64_t duration_ns)
{
    if (duration_ns < 0)
        duration_ns = 0;
    return (struct timeval){ duration_ns / PL_SECOND, duration_ns % PL_SECOND / MICROSECOND };
}

/* Reads ".ddd", if it is there, as billionths. */
static int64_t take_fraction(const char **cursor)
{
    int64_t billionths = 0;
    if (**cursor != '.')
        return 0;
    for (int64_t weight = PL_SECOND / 10; isdigit((unsigned char)*++*cursor); weight /= 10)
        billionths += (**cursor - '0') * weight;
    return billionths;
}

int pl_time_parse(const char *text, int64_t *ret_ns)
{
    struct tm fields = { 0 }, zone = { 0 };
    const char *cursor = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &fields) : NULL;
    if (!cursor)
        return -EINVAL;
    int64_t fraction = take_fraction(&cursor);
    cursor = strptime(cursor, "%z", &zone);
    if (!cursor || *cursor)
        return -EINVAL;

    int64_t ns;
    if (__builtin_mul_overflow(timegm(&fields) - zone.tm_gmtoff, PL_SECOND, &ns) ||
        __builtin_add_overflow(ns, fraction, &ns))
        return -ERANGE;
    *ret_ns = ns;
    return 0;
}

struct pl_time_text pl_time_format(int64_t realtime_ns)
{
    struct pl_time_text result;
    struct tm fields;
    time_t seconds = realtime_ns / PL_SECOND;
    strftime(result.text, sizeof(result.text), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&seconds, &fields));
    return result;
}

struct pl_time_text pl_time_format_micro(int64_t realtime_ns)
{
    struct pl_time_text result = pl_time_format(realtime_ns);
    size_t zone = strlen(result.text) - 1;
    snprintf(result.text + zone, sizeof(result.text) - zone, ".%06uZ",
             (unsigned)((uint64_t)realtime_ns % PL_SECOND / MICROSECOND));
    return result;
}

static int64_t take_unit(const char **cursor)
{
    static const struct {
        const char *name;
        int64_t ns;
    } units[] = {
        { "ns", 1 },
        { "us", MICROSECOND },
        { "\u00b5s", MICROSECOND },
        { "\u03bcs", MICROSECOND },
        { "ms", PL_MILLISECOND },
        { "s", PL_SECOND },
        { "m", PL_MINUTE },
        { "h", PL_HOUR },
    };
    for (size_t i = 0; i < PL_COUNT(units); i++) {
        const char *rest = pl_text_after(*cursor, units[i].name);
        if (rest) {
            *cursor = rest;
            return units[i].ns;
        }
    }
    return 0;
}

int pl_duration_parse(const char *text, int64_t *ret_ns)
{
    bool negative = *text == '-';
    const char *cursor = text + (negative || *text == '+');
    __int128 total = 0;

    if (strcmp(cursor, "0") == 0) {
        *ret_ns = 0;
        return 0;
    }
    do {
        if (!isdigit((unsigned char)cursor[*cursor == '.']))
            return -EINVAL;
        __int128 whole = 0;
        for (; isdigit((unsigned char)*cursor) && whole <= INT64_MAX; cursor++)
            whole = whole * 10 + (*cursor - '0');
        __int128 billionths = take_fraction(&cursor);
        int64_t unit = take_unit(&cursor);
        total += whole * unit + billionths * unit / PL_SECOND;
        if (whole > INT64_MAX || total > INT64_MAX)
            return -ERANGE;
        if (unit == 0)
            return -EINVAL;
    } while (*cursor);

    *ret_ns = (int64_t)(negative ? -total : total);
    return 0;
}

struct pl_time_text pl_duration_format(int64_t duration_ns)
{
    static const struct {
        int64_t ns;
        const char *name;
    } units[] = { { DAY, "d" },
                  { PL_HOUR, "h" },
                  { PL_MINUTE, "m" },
                  { PL_SECOND, "s" },
                  { PL_MILLISECOND, "ms" } };
    int64_t ns = duration_ns < 0 ? 0 : duration_ns;
    size_t major = 0;
    while (major + 1 < PL_COUNT(units) && ns < units[major].ns)
        major++;

    struct pl_time_text result;
    int64_t whole = ns / units[major].ns;
    int64_t rest = ns >= PL_MINUTE ? ns % units[major].ns / units[major + 1].ns : 0;
    if (rest)
        snprintf(result.text, sizeof(result.text), "%" PRId64 "%s%" PRId64 "%s", whole,
                 units[major].name, rest, units[major + 1].name);
    else
        snprintf(result.text, sizeof(result.text), "%" PRId64 "%s", whole,
                 ns ? units[major].name : "s");
    return result;
}
