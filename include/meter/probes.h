/* The loaded BPF object: its programs, and its slot arrays mapped into our memory. */
#pragma once

#include "meter/abi.h"
#include "meter/meter.h"

struct pl_probes {
    struct pl_probes_bpf *object; /* NULL if no filesystem's probes loaded */
    struct ring_buffer *wakeups;
    struct pl_shared *shared;
    struct pl_scope_slot *scopes;
    struct pl_gauge_slot *gauges;
    struct pl_tenant_slot *tenants;
    uint32_t slot_count; /* of each kind */

    struct {
        bool loaded;
        bool attached;
        struct pl_error problem;
    } filesystems[PL_FILESYSTEM_COUNT];
};

const char *pl_filesystem_name(enum pl_filesystem filesystem);
/* By statfs's f_type. -EOPNOTSUPP for a filesystem that has no probes. */
int pl_filesystem_from_magic(long magic);

/* Loads what it can, and notes why the rest did not load. */
void pl_probes_load(struct pl_probes *probes, const struct pl_meter_options *options);
void pl_probes_done(struct pl_probes *probes);

/* A filesystem's writers pay nothing until its first scope calls this. */
int pl_probes_attach(struct pl_probes *probes, enum pl_filesystem filesystem);
void pl_probes_detach(struct pl_probes *probes, enum pl_filesystem filesystem);

int pl_probes_wakeup_fd(const struct pl_probes *probes);
void pl_probes_acknowledge(struct pl_probes *probes);

/* Events that the kernel skipped because the same probe was already running on that CPU. */
int64_t pl_probes_missed_events(const struct pl_probes *probes);

/* Returns how many of the inodes are now in a scope. */
int pl_probes_visit(const struct pl_probes *probes, enum pl_filesystem filesystem,
                    uint32_t scope_id, const struct pl_visit *visits, size_t count);

/* A file that is deleted while we hold a descriptor of it stays on disk through no fault of its
 * owner. Between these calls, files unlinked in the scope are not held against it. With scope 0,
 * no unlinked file is held against any scope. */
void pl_probes_begin_holding(const struct pl_probes *probes, uint32_t scope_id);
void pl_probes_end_holding(const struct pl_probes *probes, uint32_t scope_id);

/* Drops the entries of scopes that are gone, and those that one scope's scan did not find. */
struct pl_sweep {
    uint32_t scope_id; /* 0 for none */
    bool keep_unlinked;
    bool started;
    uint32_t position;
    int64_t dropped_bytes; /* of that scope */
};

/* Returns 1 while there is more to do. */
int pl_probes_sweep_step(const struct pl_probes *probes, struct pl_sweep *sweep);
