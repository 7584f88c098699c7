#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "meter/diagnosis.h"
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

bool pl_scope_is_counted(const struct pl_scope *scope)
{
    return scope->id && !scope->retired_ns;
}

static int copy_spec(struct pl_scope_spec *copy, const struct pl_scope_spec *spec)
{
    *copy = *spec;
    copy->label = strdup(spec->label ?: "");
    copy->path = strdup(spec->path);
    copy->workdir = spec->workdir ? strdup(spec->workdir) : NULL;
    return copy->label && copy->path && (copy->workdir || !spec->workdir) ? 0 : -ENOMEM;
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
    struct pl_error *problem = &meter->probes.filesystems[filesystem].problem;
    int r =
        *problem->text ? 0 : pl_probes_attach(&meter->probes, scope->filesystem, PL_GEAR_COARSE);
    if (r < 0)
        pl_diagnose_here(pl_filesystem_name(scope->filesystem), r, problem);
    if (*problem->text)
        return problem->text;

    scope->id = tenant->id ? pl_slot_take(&meter->scope_slots) : 0;
    if (!scope->id)
        return "the probes have no room for another scope";
    *pl_scope_slot(scope) = (struct pl_scope_slot){
        .tenant = (uint16_t)tenant->id,
        .filesystem = (uint8_t)filesystem,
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
    struct pl_scope *scope = calloc(1, sizeof(*scope));
    if (!scope)
        return -ENOMEM;
    scope->tenant = tenant;
    scope->progress.wanted = ++meter->last_ticket;
    DL_APPEND(tenant->scopes, scope);

    int r = copy_spec(&scope->spec, spec);
    if (r == 0) {
        scope->why_walked = claim_slot(scope, filesystem.f_type);
        scope->whole_tmpfs = spec->sealed && pl_du_whole_tmpfs(spec->path, &scope->proven);
        r = scope->why_walked ? 0 : pl_scope_start_scan(scope);
    }
    if (r < 0) {
        pl_scope_release(scope);
        return r;
    }
    if (scope->why_walked && !scope->whole_tmpfs)
        tenant->proof_progress.wanted = meter->last_ticket;
    pl_worker_nudge(meter);
    *ret = scope;
    return 0;
}

/* The probes stop adopting for the slot and count it as empty. Its entries wait for a sweep. */
void pl_scope_retire(struct pl_scope *scope)
{
    if (scope->retired_ns)
        return;
    scope->retired_ns = pl_monotonic_ns();
    if (!scope->id)
        return;
    struct pl_scope_slot *slot = pl_scope_slot(scope);
    __atomic_store_n(&slot->live, false, __ATOMIC_SEQ_CST);
    __atomic_fetch_add(&slot->doubts, 1, __ATOMIC_SEQ_CST);
    if (scope->why_walked)
        __atomic_fetch_sub(&scope->tenant->meter->probes.globals->node.thinned, 1,
                           __ATOMIC_SEQ_CST);
}

void pl_scope_demote(struct pl_scope *scope, const char *why)
{
    struct pl_meter *meter = scope->tenant->meter;
    if (scope->why_walked || scope->released)
        return;

    /* Until the first walk ends, the last count stands. */
    struct pl_amount certain = pl_scope_bounds(scope, true).certain_now;
    scope->proven = (struct pl_proven){ .linked_bytes = certain.bytes, .inodes = certain.inodes };
    scope->proven_ns = 0;
    scope->why_walked = why;
    pl_scope_slot(scope)->thinned = true;
    scope->tenant->proof_progress.wanted = ++meter->last_ticket;
    __atomic_fetch_add(&meter->probes.globals->node.thinned, 1, __ATOMIC_SEQ_CST);
    pl_scan_free(PL_MOVE(scope->scan));
    pl_warn("%s is walked from now on, and the probes follow only its large files: %s",
            scope->spec.path, why);
    pl_meter_wake_caller(meter);
}

void pl_scope_release(struct pl_scope *scope)
{
    struct pl_group *group;
    DL_FOREACH (scope->tenant->groups, group)
        pl_group_forget_scope(group, scope);
    pl_scope_retire(scope);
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
    pl_known_files_done(&scope->known_files);
    pl_slot_return(&scope->tenant->meter->scope_slots, scope->id);
    free((char *)scope->spec.label);
    free((char *)scope->spec.path);
    free((char *)scope->spec.workdir);
    DL_DELETE(scope->tenant->scopes, scope);
    free(scope);
}

/* ---- Reading ---- */

struct pl_counted pl_slot_read(const struct pl_scope_slot *slot, const struct pl_probes *probes)
{
    pl_era_sum kib = __atomic_load_n(&slot->certain_kib, __ATOMIC_ACQUIRE);
    pl_era_sum inodes = __atomic_load_n(&slot->certain_inodes, __ATOMIC_ACQUIRE);
    uint32_t era = pl_era(slot, &probes->globals->node);
    return (struct pl_counted){
        .certain = { pl_era_sum_in(kib, era) * PL_KIB, pl_era_sum_in(inodes, era) },
        .linked_bytes = pl_max(0, PL_ONCE(slot->linked_bytes)),
        .unlinked_bytes = pl_max(0, PL_ONCE(slot->unlinked_bytes)),
        .unexplained_bytes = pl_max(0, PL_ONCE(slot->unexplained_bytes)),
        .inodes = pl_max(0, PL_ONCE(slot->inodes)),
    };
}

static int64_t claimed_bytes(const struct pl_peak *peak, const struct pl_probes *probes)
{
    return pl_era_sum_in(peak->claimed, PL_ONCE(probes->globals->node.era)) * PL_KIB;
}

bool pl_peak_take_claim(struct pl_peak *peak, const pl_era_sum *claim,
                        const struct pl_probes *probes)
{
    peak->claimed = PL_ONCE(*claim);
    return claimed_bytes(peak, probes) > peak->bytes;
}

void pl_peak_accept_claim(struct pl_peak *peak, const struct pl_probes *probes)
{
    peak->bytes = pl_max(peak->bytes, claimed_bytes(peak, probes));
    peak->claimed = 0;
}

void pl_peak_update(struct pl_peak *peak, const pl_era_sum *claim, const struct pl_probes *probes)
{
    if (pl_peak_take_claim(peak, claim, probes))
        pl_probes_notice_skips(probes);
    pl_peak_accept_claim(peak, probes);
}

struct pl_bounds pl_scope_bounds(const struct pl_scope *scope, bool linked_only)
{
    struct pl_counted counted = { 0 };
    if (pl_scope_is_counted(scope))
        counted = pl_slot_read(pl_scope_slot(scope), &scope->tenant->meter->probes);
    return pl_bounds_of(&counted, &scope->proven, scope->why_walked, linked_only);
}

void pl_scope_set_proven(struct pl_scope *scope, const struct pl_proven *proven)
{
    if (scope->why_walked && pl_scope_is_counted(scope)) {
        int64_t bytes =
            pl_max(0, proven->linked_bytes + proven->in_doubt.bytes - proven->counted_bytes);
        __atomic_fetch_add(&pl_scope_slot(scope)->unexplained_bytes, bytes - scope->thinned_bytes,
                           __ATOMIC_SEQ_CST);
        scope->thinned_bytes = bytes;
    }
    scope->proven = *proven;
    scope->proven_ns = pl_monotonic_ns();
    scope->peak.bytes = pl_max(scope->peak.bytes, proven->linked_bytes + proven->unlinked_bytes);
}

static enum pl_scope_state state_of(const struct pl_scope *scope)
{
    if (scope->why_walked)
        return PL_SCOPE_WALKED;
    const struct pl_scope_slot *slot = pl_scope_slot(scope);
    bool is_whole =
        scope->scanned && scope->search_wanted <= scope->tenant->meter->search_progress.finished &&
        PL_ONCE(slot->rescans_asked) == scope->rescans_answered && !PL_ONCE(slot->out_of_entries);
    return is_whole ? PL_SCOPE_EXACT : PL_SCOPE_SCANNING;
}

static int64_t certain_bytes(const struct pl_scope *scope)
{
    struct pl_bounds bounds = pl_scope_bounds(scope, false);
    return pl_bounds_certain(&bounds).bytes;
}

struct pl_usage pl_scope_read(struct pl_scope *scope)
{
    const struct pl_probes *probes = &scope->tenant->meter->probes;
    PL_METER_LOCKED(scope->tenant->meter);

    int64_t certain = certain_bytes(scope);
    if (certain > scope->peak.bytes) {
        pl_probes_notice_skips(probes);
        certain = pl_min(certain, certain_bytes(scope));
        scope->peak.bytes = pl_max(scope->peak.bytes, certain);
    }
    if (scope->id)
        pl_peak_update(&scope->peak, &pl_scope_slot(scope)->peak_kib, probes);

    struct pl_bounds bounds = pl_scope_bounds(scope, false);
    return (struct pl_usage){
        .bytes = bounds.shown.bytes,
        .unlinked_bytes = bounds.shown_unlinked_bytes,
        .inodes = bounds.shown.inodes,
        .certain_bytes = pl_min(certain, bounds.shown.bytes),
        .possible_bytes = bounds.possible.bytes,
        .peak_bytes = scope->peak.bytes,
        .state = state_of(scope),
        .why_walked = scope->why_walked,
        .walked_ns = scope->why_walked ? scope->proven_ns : 0,
    };
}
