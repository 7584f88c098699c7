/* Shows the probes every inode of a scope. The first scan, a rescan and an audit are all this: a
 * new epoch begins, the walk stamps what it finds with it, and a sweep drops the rest. */
#pragma once

#include "meter/calls.h"

struct pl_scan;

struct pl_scan_target {
    struct pl_probes *probes;
    enum pl_filesystem filesystem;
    uint32_t scope_id;
    const struct pl_scope_spec *spec; /* must outlive the scan */
};

struct pl_scan_result {
    int64_t corrected_bytes;
    bool root_missing;
};

/* Once this returns, whatever is written in the scope is counted. */
int pl_scan_new(const struct pl_scan_target *target, struct pl_scan **ret);
/* Walks from the root again, which is now another directory. */
void pl_scan_restart(struct pl_scan *scan);
void pl_scan_free(struct pl_scan *scan);

/* Does about a millisecond of work. Returns true, with the result, when the scan has ended. */
bool pl_scan_step(struct pl_scan *scan, struct pl_scan_result *ret);

enum pl_root_state {
    PL_ROOT_TRACKED,
    PL_ROOT_MISSING,
    PL_ROOT_REPLACED
};
/* If the path no longer leads to the root, nothing below the old one is certain from then on. */
enum pl_root_state pl_scan_check_root(const struct pl_scan_target *target);
