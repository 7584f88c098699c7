/* What userspace asks of the probes. Any thread may call these. */
#pragma once

#include "meter/probes.h"

struct pl_visit_result {
    uint32_t scope_id; /* of the last inode that has one, or 0 */
    int64_t corrected_bytes;
};

struct pl_visit_result pl_call_visit(struct pl_probes *probes, enum pl_filesystem filesystem,
                                     uint32_t scope_id, const struct pl_visit *visits,
                                     size_t count);

/* Reads the inodes with these keys again, and fills in the rest of each look. */
void pl_call_settle(struct pl_probes *probes, struct pl_look *looks, size_t count);

/* Tells the probes who we are, and which of them are vital, from `first` on. */
int pl_call_introduce(struct pl_probes *probes, enum pl_filesystem filesystem, uint32_t first);

/* A pass over the whole inode map. */
enum pl_sweep_kind {
    PL_SWEEP_RETIRED, /* drops the entries of scopes that are gone */
    PL_SWEEP_UNFOUND, /* drops those that a scope's scan did not find */
    PL_SWEEP_SMALL,   /* drops a tenant's small ones */
    PL_SWEEP_LARGE,   /* reads a scope's large ones again */
};

struct pl_sweep {
    enum pl_sweep_kind kind;
    uint32_t id;           /* the scope's, or the tenant's */
    int64_t floor_bytes;   /* where small ends and large begins */
    bool with_directories; /* among the small */
    bool started;
    uint32_t position;
    int64_t dropped_bytes;
};

/* Returns true while there is more to do. */
bool pl_sweep_step(struct pl_probes *probes, struct pl_sweep *sweep);
