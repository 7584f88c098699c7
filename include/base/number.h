#pragma once

#include <stdint.h>

#define PL_KIB INT64_C(1024)
#define PL_MIB (1024 * PL_KIB)
#define PL_GIB (1024 * PL_MIB)

/* A limit that nothing passes. Zero is a real limit. */
#define PL_UNLIMITED INT64_MAX

/* -1, 0 or 1, for qsort. */
#define PL_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static inline int64_t pl_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t pl_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t pl_add_saturating(int64_t a, int64_t b)
{
    int64_t sum;
    if (__builtin_add_overflow(a, b, &sum))
        return b > 0 ? INT64_MAX : INT64_MIN;
    return sum;
}

/* For telling whether a sequence of numbers has changed. */
static inline uint64_t pl_hash_mix(uint64_t hash, int64_t number)
{
    hash = (hash ^ (uint64_t)number) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}
