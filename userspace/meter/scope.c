#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/text.h"
#include "meter/state.h"

const char *pl_scope_state_name(enum pl_scope_state state)
{
    static const char *const names[] = { "scanning", "exact", "walked" };
    return names[state];
}

struct pl_scope_slot *pl_scope_slot(const struct pl_scope *scope)
{
    return &scope->tenant->meter->probes.scopes[scope->id];
}

struct pl_scan_target pl_scope_scan_target(const struct pl_scope *scope)
{
    return (struct pl_scan_target){ &scope->tenant->meter->probes, scope->filesystem, scope->id,
                                    &scope->spec };
}

static int copy_spec(struct pl_scope_spec *copy, const struct pl_scope_spec *spec)
{
    *copy = *spec;
    copy->label = strdup(spec->label ?: "");
    copy->path = strdup(spec->path);
    copy->workdir = spec->workdir ? strdup(spec->workdir) : NULL;
    return copy->label && copy->path && (copy->workdir || !spec->workdir) ? 0 : -ENOMEM;
}

int pl_scope_start_scan(struct pl_scope *scope)
{
    struct pl_scan_target target = pl_scope_scan_target(scope);
    scope->rescans_seen = PL_ONCE(pl_scope_slot(scope)->rescans_asked);
    pl_progress_start(&scope->progress, scope->tenant->meter->last_ticket);
    return pl_scan_new(&target, &scope->scan);
}

/* Gives the scope a live slot, or says why the probes cannot count it. */
static const char *claim_slot(struct pl_scope *scope, long magic)
{
    struct pl_tenant *tenant = scope->tenant;
    struct pl_meter *meter = tenant->meter;

    int filesystem = pl_filesystem_from_magic(magic);
    if (magic == OVERLAYFS_SUPER_MAGIC)
        return "it is inside an overlay mount, which hides the filesystem beneath";
    if (filesystem < 0)
        return "probes exist for ext4 and XFS only";
    scope->filesystem = (enum pl_filesystem)filesystem;
    if (pl_probes_attach(&meter->probes, scope->filesystem) < 0)
        return meter->probes.filesystems[filesystem].problem.text;
    if (tenant->why_walked)
        return tenant->why_walked;

    scope->id = tenant->id ? pl_slot_take(&meter->scope_slots) : 0;
    if (!scope->id)
        return "the probes have no room for another scope";
    *pl_scope_slot(scope) = (struct pl_scope_slot){
        .tenant = (uint16_t)tenant->id,
        .live = true,
        .flat = scope->spec.flat,
        .fenced = scope->spec.fenced,
        .sealed = scope->spec.sealed,
    };
    return NULL;
}

int pl_scope_new(struct pl_tenant *tenant, const struct pl_scope_spec *spec, struct pl_scope **ret)
{
    struct statfs filesystem;
    PL_AUTO(pl_closep) int fd = open(spec->path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstatfs(fd, &filesystem) < 0)
        return -errno;

    struct pl_meter *meter = tenant->meter;
    PL_METER_LOCKED(meter);
    int r = pl_worker_start(meter);
    if (r < 0)
        return r;
    struct pl_scope *scope = calloc(1, sizeof(*scope));
    if (!scope)
        return -ENOMEM;
    scope->tenant = tenant;
    scope->progress.wanted = ++meter->last_ticket;
    DL_APPEND(tenant->scopes, scope);

    r = copy_spec(&scope->spec, spec);
    if (r == 0) {
        scope->why_walked = claim_slot(scope, filesystem.f_type);
        scope->whole_tmpfs = spec->sealed && pl_tally_whole_tmpfs(spec->path, &scope->walked);
        r = scope->why_walked ? 0 : pl_scope_start_scan(scope);
    }
    if (r < 0) {
        pl_scope_release(scope);
        return r;
    }
    pl_worker_nudge(meter);
    *ret = scope;
    return 0;
}

/* The probes stop adopting for the slot and count it as empty. Its entries wait for a sweep. */
static void retire_slot(struct pl_scope *scope)
{
    if (scope->retired_ns)
        return;
    scope->retired_ns = pl_monotonic_ns();
    if (scope->id)
        __atomic_store_n(&pl_scope_slot(scope)->live, false, __ATOMIC_SEQ_CST);
}

void pl_scope_demote(struct pl_scope *scope, const char *why)
{
    if (scope->why_walked)
        return;
    /* Until the first walk ends, the last count stands. */
    struct pl_usage usage = pl_scope_usage(scope);
    scope->walked = (struct pl_tally_result){ usage.bytes, usage.unlinked_bytes, usage.inodes };
    scope->walked_peak_bytes = usage.peak_bytes;
    scope->why_walked = why;
    scope->progress.wanted = ++scope->tenant->meter->last_ticket;
    pl_scan_free(PL_MOVE(scope->scan));
    retire_slot(scope);
    pl_meter_wake_caller(scope->tenant->meter);
}

void pl_scope_release(struct pl_scope *scope)
{
    for (size_t i = 0; i < PL_SCOPE_GAUGES; i++)
        if (scope->gauges[i])
            pl_gauge_remove_member(scope->gauges[i], scope);
    retire_slot(scope);
    scope->released = true;
    pl_worker_nudge(scope->tenant->meter);
    if (scope->tenant->requests)
        pl_meter_wake_caller(scope->tenant->meter);
}

void pl_scope_free(struct pl_scope *scope)
{
    if (!scope)
        return;
    PL_METER_LOCKED(scope->tenant->meter);
    pl_scope_release(scope);
}

void pl_scope_destroy(struct pl_scope *scope)
{
    pl_scan_free(scope->scan);
    pl_tally_free(scope->tally);
    pl_slot_return(&scope->tenant->meter->scope_slots, scope->id);
    free((char *)scope->spec.label);
    free((char *)scope->spec.path);
    free((char *)scope->spec.workdir);
    DL_DELETE(scope->tenant->scopes, scope);
    free(scope);
}

struct pl_usage pl_scope_usage(const struct pl_scope *scope)
{
    if (scope->why_walked)
        return (struct pl_usage){
            .bytes = scope->walked.bytes,
            .unlinked_bytes = scope->walked.unlinked_bytes,
            .inodes = scope->walked.inodes,
            .peak_bytes = scope->walked_peak_bytes,
            .state = PL_SCOPE_WALKED,
            .why_walked = scope->why_walked,
            .walked_ns = scope->walked_ns,
        };

    const struct pl_meter *meter = scope->tenant->meter;
    const struct pl_scope_slot *slot = pl_scope_slot(scope);
    struct pl_slot_figures figures = pl_slot_figures(slot, meter->probes.shared);
    bool exact = scope->scanned && scope->held_wanted <= meter->held_progress.finished &&
                 PL_ONCE(slot->rescans_asked) == scope->rescans_answered &&
                 PL_ONCE(slot->doubts_raised) == PL_ONCE(slot->doubts_settled) &&
                 !PL_ONCE(slot->out_of_entries);
    return (struct pl_usage){
        .bytes = figures.linked_bytes + figures.unlinked_bytes,
        .unlinked_bytes = figures.unlinked_bytes,
        .inodes = figures.inodes,
        .peak_bytes =
            pl_max(PL_ONCE(slot->peak_bytes), figures.linked_bytes + figures.unlinked_bytes),
        .state = exact ? PL_SCOPE_EXACT : PL_SCOPE_SCANNING,
    };
}

struct pl_usage pl_scope_read(const struct pl_scope *scope)
{
    PL_METER_LOCKED(scope->tenant->meter);
    return pl_scope_usage(scope);
}
