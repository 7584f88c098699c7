/* From what the probes and the last proof say of a scope, to its bounds. Pure. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct pl_amount {
    int64_t bytes;
    int64_t inodes;
};

/* What was surely held when a tenant's proof began. One proof covers all of a tenant's scopes, so
 * their figures may be added up. */
struct pl_proven {
    int64_t linked_bytes;
    int64_t unlinked_bytes;
    int64_t inodes;
    struct pl_amount in_doubt; /* what a walk saw besides */
    int64_t counted_bytes;     /* the part that the probes had */
};

/* What the probes say now. */
struct pl_counted {
    struct pl_amount certain;
    int64_t linked_bytes;
    int64_t unlinked_bytes;
    int64_t unexplained_bytes;
    int64_t inodes;
};

/* The two certain amounts are of different moments: a group adds up each kind by itself. */
struct pl_bounds {
    struct pl_amount certain_now;
    struct pl_amount proven;
    struct pl_amount shown;
    struct pl_amount possible;
    int64_t shown_unlinked_bytes;
};

struct pl_bounds pl_bounds_of(const struct pl_counted *counted, const struct pl_proven *proven,
                              bool is_walked, bool linked_only);
void pl_bounds_add(struct pl_bounds *sum, const struct pl_bounds *more);
struct pl_amount pl_bounds_certain(const struct pl_bounds *bounds);
