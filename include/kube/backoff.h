#pragma once

#include <stdint.h>

/* A random duration from `least_ns` to `most_ns`, so that nodes do not act in step. */
int64_t pl_jitter(int64_t least_ns, int64_t most_ns);

/* Zeroed, it starts afresh. */
struct pl_backoff {
    int64_t ceiling_ns;
};

/* The wait before the next attempt: from half a second, doubling to 30 s, with jitter. It is no
 * shorter than the server's Retry-After, within reason. */
int64_t pl_backoff_next(struct pl_backoff *backoff, int64_t retry_after_ns);
