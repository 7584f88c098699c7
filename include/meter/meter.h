/* Bytes and inodes held, by location.
 *
 *   meter -+- tenant (a pod, or the command of `run`: one cgroup, one share of the inode map)
 *            +- scope (a directory tree or a file)
 *            +- group (a sum of scopes, with thresholds that wake the caller, refuse a call
 *                      and fire the fence)
 *
 * Usage has two bounds. What is certain was surely held, all at one moment, and only that may be
 * acted on. What is possible adds everything in doubt. While a threshold lies between the two, the
 * meter measures by other means, and wakes the caller with what it proves.
 *
 * Call everything from one thread. Walks run on the meter's own threads, and no call waits for one.
 * Freeing a parent frees what it holds. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/number.h"

struct pl_meter;
struct pl_tenant;
struct pl_scope;
struct pl_group;

/* ---- The meter ---- */

struct pl_meter_options {
    const char *only_for_path; /* load only the probes that this path needs; NULL for all */
    bool walk_only;            /* load no probes */
    bool with_hooks;           /* which can refuse a call, where the kernel has them */
    bool with_trimmer;         /* a process that serves pl_quota.trim_above_bytes */
    bool preallocate;          /* the inode map, even where the kernel does not need that */
    int64_t max_scopes;        /* counted by probes; further ones are walked */
    int64_t max_inodes;        /* entries in the kernel's inode map */
    int64_t max_tenant_inodes; /* a tenant that needs more has its small files walked */
    int64_t audit_period_ns;   /* the shortest time between audits of a scope; 0 turns them off */
    int64_t walk_cpu_percent;  /* of one core, for all walked scopes together */
    int64_t fine_within_bytes; /* this near a fence, see each block even while nothing is written */
};

struct pl_meter_options pl_meter_defaults(void);

/* Succeeds without probes too: see pl_meter_health(). Once it returns, CAP_SYS_ADMIN can go. */
int pl_meter_new(const struct pl_meter_options *options, struct pl_meter **ret);
void pl_meter_free(struct pl_meter *meter);
PL_DEFINE_CLEANUP(struct pl_meter *, pl_meter_free)

/* Readable when a group passed a threshold, a fence fired, a scope changed state or a request
 * finished. Then call pl_meter_dispatch(), which runs callbacks, and read the groups. A sum of
 * scopes can pass a threshold by 128 KiB a scope unnoticed, so also read them every second or so.
 */
int pl_meter_fd(const struct pl_meter *meter);
void pl_meter_dispatch(struct pl_meter *meter);

/* The probes' figures trail a writer by up to a twentieth of a second. This catches them up, and
 * shifts to the gear that the thresholds call for, before it returns. */
void pl_meter_settle(struct pl_meter *meter);

enum pl_filesystem {
    PL_FILESYSTEM_EXT4,
    PL_FILESYSTEM_XFS,
    PL_FILESYSTEM_COUNT,
};

struct pl_meter_health {
    struct {
        const char *name;
        const char *problem;      /* why its probes are not loaded, or NULL if they are */
        const char *hook_problem; /* if they are: why no call can be refused, or NULL */
        bool in_fine_gear;
    } probes[PL_FILESYSTEM_COUNT];
    int64_t map_entries;
    int64_t map_capacity;
    int64_t lost_events_total; /* probe runs that the kernel skipped, and failed map inserts */
    int64_t drift_bytes_total; /* corrected by audits, in either direction */
    int64_t audits_total;
    int64_t walk_cpu_ns_total;
    bool
        stalled; /* one step of a walk has taken half a minute, as on a disk that does not answer */
};

struct pl_meter_health pl_meter_health(struct pl_meter *meter);
/* For any filesystem. */
bool pl_meter_has_probes(struct pl_meter *meter);
/* NULL if a call can be refused on any filesystem. */
const char *pl_meter_why_no_refusal(struct pl_meter *meter);

/* ---- Tenants ---- */

int pl_tenant_new(struct pl_meter *meter, struct pl_tenant **ret);
/* Callbacks that are still owed are not called. */
void pl_tenant_free(struct pl_tenant *tenant);

/* Names the only cgroup whose tasks the tenant's fences may signal: a directory of the unified
 * hierarchy, or of the v1 pids hierarchy. Until then its fences signal nobody. */
int pl_tenant_set_cgroup(struct pl_tenant *tenant, const char *path);

/* Measures every scope afresh, ahead of background work, then calls `done` from dispatch. The
 * callback may free the tenant. */
int pl_tenant_refresh(struct pl_tenant *tenant, void (*done)(void *context), void *context);

struct pl_process {
    pid_t pid; /* in the caller's PID namespace; 0 if unknown */
    char name[16];
};

struct pl_survey_file {
    const char *scope; /* its label */
    const char *path;  /* below the scope's root; for an unlinked file, as its holder knew it.
                          These are the tenant's bytes: not always UTF-8, nor printable. */
    int64_t bytes;
    bool unlinked;
    struct pl_process holder; /* of an unlinked file */
};

#define PL_SURVEY_FILES 20

/* Finds the tenant's largest files, linked or not, and passes them to `done` from dispatch, largest
 * first. They are valid during that call, which may free the tenant. */
typedef void pl_survey_done(const struct pl_survey_file *files, size_t count, void *context);
int pl_tenant_survey(struct pl_tenant *tenant, pl_survey_done *done, void *context);

/* ---- Scopes ---- */

struct pl_scope_spec {
    const char *label;
    const char *path;     /* a directory or a file; no descriptor is kept between walks */
    const char *workdir;  /* for an overlay's upperdir: its workdir, where copies are born */
    dev_t overlay_device; /* for an overlay's upperdir: the device of its mount */
    bool flat;            /* only the files directly inside count, as for logs */
    bool fenced;          /* false where the runtime does the writing, as for logs */
    bool sealed;          /* no file in it has a hard link elsewhere, as in a pod's volumes */
};

enum pl_scope_state {
    PL_SCOPE_SCANNING, /* files may be missing, and the fence already acts on the rest */
    PL_SCOPE_EXACT,
    PL_SCOPE_WALKED, /* the figures are those of the last walk */
};

struct pl_usage {
    int64_t bytes; /* the best figure, to show; the kubelet's is bytes - unlinked_bytes */
    int64_t unlinked_bytes;
    int64_t inodes;
    int64_t peak_bytes; /* certain */
    enum pl_scope_state state;
    const char *why_walked; /* static text, or NULL */
    int64_t walked_ns; /* when the last walk ended, on the monotonic clock; 0 before the first */
    int64_t certain_bytes;
    int64_t possible_bytes;
};

/* Counting starts before this returns. Scopes must not overlap, except below a flat one. */
int pl_scope_new(struct pl_tenant *tenant, const struct pl_scope_spec *spec, struct pl_scope **ret);
/* Also takes it out of every group. */
void pl_scope_free(struct pl_scope *scope);
struct pl_usage pl_scope_read(struct pl_scope *scope);
/* NULL if a write to it can be refused, or is not the tenant's to make. The text lasts as long as
 * the meter. */
const char *pl_scope_why_no_refusal(struct pl_scope *scope);
/* "scanning", "exact" or "walked". */
const char *pl_scope_state_name(enum pl_scope_state state);

/* ---- Scope groups ---- */

struct pl_group_member {
    struct pl_scope *scope;
    bool linked_only; /* leave its unlinked files out */
    /* It counts only while some container runs. The kernel cannot tell that of any but the writer's
     * own, which it knows by the layer at its root. */
    bool of_container;
    struct pl_scope *layer; /* that container's, or NULL */
};

/* Each is passed by a strictly greater figure. PL_UNLIMITED turns one off. */
struct pl_group_thresholds {
    int64_t wake_bytes;
    int64_t fence_bytes;
    int64_t wake_inodes;
    int64_t fence_inodes;
};

/* A call by the tenant's tasks fails if it would certainly take the group past one of these. */
struct pl_quota {
    int error; /* EDQUOT or ENOSPC; 0 for no quota */
    int64_t bytes;
    int64_t inodes;
    /* XFS is made to drop its speculative preallocation when `du` may show more than this. */
    int64_t trim_above_bytes;
};

struct pl_group_reading {
    int64_t bytes; /* these three are certain */
    int64_t inodes;
    int64_t peak_bytes;
    int64_t shown_bytes; /* the sums of the members' best figures */
    int64_t shown_inodes;
    int64_t possible_bytes;
    struct pl_process writer; /* who last passed a threshold, or was refused */
    int64_t refused_writes;
    int64_t refused_inodes;
    /* The latch: set by the fence's first kill, with the figures of that moment, and never cleared.
     */
    bool fired;
    int64_t fired_bytes;
    int64_t fired_unlinked_bytes;
    int64_t fired_call_bytes; /* of fired_bytes, what one call asked for and did not get */
    int64_t fired_inodes;
};

/* A scope may be a member of this many groups: its own or its container's, and its pod's. */
#define PL_SCOPE_GROUPS 2

/* It lasts as long as its tenant. */
int pl_group_new(struct pl_tenant *tenant, struct pl_group **ret);
/* Replaces the members and the thresholds. Cheap when nothing changed. */
int pl_group_set(struct pl_group *group, const struct pl_group_member *members, size_t count,
                 struct pl_group_thresholds thresholds);
/* Cheap when nothing changed. */
void pl_group_set_quota(struct pl_group *group, struct pl_quota quota);
struct pl_group_reading pl_group_read(struct pl_group *group);
