/* The loaded BPF objects, one for each filesystem, and the maps that they share. */
#pragma once

#include <pthread.h>

#include "meter/abi.h"
#include "meter/hooks.h"
#include "meter/meter.h"

/* The coarse gear's probes listen to rare events, and stay attached. The fine gear's are added to
 * those, and see each block. */
enum pl_gear {
    PL_GEAR_COARSE,
    PL_GEAR_FINE,
    PL_GEAR_COUNT,
};

/* The programs that userspace runs. */
enum pl_call {
    PL_CALL_VISIT,
    PL_CALL_SETTLE,
    PL_CALL_SWEEP,
    PL_CALL_INTRODUCE,
    PL_CALL_COUNT,
};

#define PL_GEAR_PROBES_MAX 12

struct pl_filesystem_probes {
    struct bpf_object *object; /* NULL if it did not load */
    int call_fds[PL_CALL_COUNT];
    struct bpf_link *links[PL_GEAR_COUNT][PL_GEAR_PROBES_MAX];
    bool attached[PL_GEAR_COUNT];
    struct pl_error problem; /* empty if there is none */
    struct pl_hooks hooks;
};

struct pl_probes {
    struct pl_filesystem_probes filesystems[PL_FILESYSTEM_COUNT];
    struct bpf_object *maps_owner; /* the first that loaded, or NULL */
    struct pl_globals *globals;
    pthread_mutex_t batch_lock;
    struct pl_scope_slot *scopes;
    struct pl_group_slot *groups;
    struct pl_tenant_slot *tenants;
    int64_t inode_capacity;
    bool is_preallocated;
    uint32_t slot_count; /* of each kind */
    int vital_fds[PL_VITAL_PROBES_MAX];
    uint32_t vital_count;
};

const char *pl_filesystem_name(enum pl_filesystem filesystem);
/* By statfs's f_type. -EOPNOTSUPP for a filesystem that has no probes. */
int pl_filesystem_from_magic(long magic);

/* Loads what it can, and notes why the rest did not load. */
void pl_probes_load(struct pl_probes *probes, const struct pl_meter_options *options);
void pl_probes_done(struct pl_probes *probes);

/* A filesystem's writers pay nothing until its first scope attaches the coarse gear. */
int pl_probes_attach(struct pl_probes *probes, enum pl_filesystem filesystem, enum pl_gear gear);
void pl_probes_detach(struct pl_probes *probes, enum pl_filesystem filesystem, enum pl_gear gear);

int pl_probes_map_fd(const struct pl_probes *probes, const char *name);

/* Starts a new era if the kernel has skipped a probe that might have reported freed space. */
void pl_probes_notice_skips(const struct pl_probes *probes);
