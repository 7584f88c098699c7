/* The two things that a history accumulates, each in a fixed size: peaks, and a count of pods. Both
 * age out by periods, which are an eighth of the time that is kept. Zeroed, they are empty. */
#pragma once

#include "base/json_builder.h"
#include "base/json_reader.h"

/* Why a figure is only "at least". Of two equal figures, the later in this list stands. */
enum pl_bound {
    PL_BOUND_GROWING,
    PL_BOUND_EXACT,
    PL_BOUND_CUT_SHORT,
};

struct pl_high {
    int64_t bytes;
    enum pl_bound bound;
};

struct pl_high pl_high_max(struct pl_high a, struct pl_high b);
/* "growing", "cutShort", or NULL for an exact figure. */
const char *pl_bound_name(enum pl_bound bound);
enum pl_bound pl_bound_read(const pl_json *object);

/* The highest figure, then the highest of the periods after that one's, and so on. */
struct pl_peaks {
    struct pl_dated_peak {
        int64_t period_ns; /* its start */
        struct pl_high high;
    } * items;
    size_t count;
};

int pl_peaks_add(struct pl_peaks *peaks, struct pl_high high, int64_t time_ns, int64_t keep_ns);
void pl_peaks_age(struct pl_peaks *peaks, int64_t now_ns, int64_t keep_ns);
void pl_peaks_add_json(struct pl_json_builder *json, const struct pl_peaks *peaks);
void pl_peaks_read(struct pl_json_reader *reader, const pl_json *object, struct pl_peaks *peaks);

/* Counts each pod once, however often it is reported. It remembers the pods that started lately,
 * and takes every pod that started before those as counted. */
struct pl_census {
    struct pl_dated_count {
        int64_t period_ns;
        int64_t pods;
    } * periods;
    size_t period_count;
    struct pl_counted_pod {
        int64_t started_seconds;
        uint32_t uid_hash;
    } * recent; /* the earliest first */
    size_t recent_count;
    int64_t counted_until_seconds;
};

int pl_census_add(struct pl_census *census, uint32_t uid_hash, int64_t started_ns, int64_t time_ns,
                  int64_t keep_ns);
/* `known_pods` are still listed, so the total is no less, whenever they were counted. */
int pl_census_age(struct pl_census *census, int64_t known_pods, int64_t now_ns, int64_t keep_ns);
int64_t pl_census_total(const struct pl_census *census);
void pl_census_add_json(struct pl_json_builder *json, const struct pl_census *census);
void pl_census_read(struct pl_json_reader *reader, const pl_json *object, struct pl_census *census);
void pl_census_done(struct pl_census *census);

/* The start of the earliest period that is still kept. */
int64_t pl_kept_since_ns(int64_t now_ns, int64_t keep_ns);
