/* Times and durations are signed nanoseconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/time.h>

#define PL_MILLISECOND INT64_C(1000000)
#define PL_SECOND (1000 * PL_MILLISECOND)
#define PL_MINUTE (60 * PL_SECOND)
#define PL_HOUR (60 * PL_MINUTE)

struct pl_time_text {
    char text[40];
};

int64_t pl_monotonic_ns(void);
/* As of the last tick, like the timestamps of files. */
int64_t pl_coarse_monotonic_ns(void);
int64_t pl_realtime_ns(void);
int64_t pl_thread_cpu_ns(void);
struct timeval pl_timeval(int64_t duration_ns);

/* RFC 3339. Formatting gives UTC, in whole seconds or with six fraction digits. */
int pl_time_parse(const char *text, int64_t *ret_ns);
struct pl_time_text pl_time_format(int64_t realtime_ns);
struct pl_time_text pl_time_format_micro(int64_t realtime_ns);

/* Go's syntax: "90s", "1h30m", "-1.5ms". */
int pl_duration_parse(const char *text, int64_t *ret_ns);
/* Rounded for people: "250ms", "42s", "3m5s", "2h10m", "3d4h". */
struct pl_time_text pl_duration_format(int64_t duration_ns);
