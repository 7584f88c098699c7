/* The worker's chores between walks: skipped probes, a full map, and freeing what is released. */
#include <utlist.h>

#include "base/clock.h"
#include "meter/state.h"

#define CHECK_PERIOD_NS PL_SECOND
/* A probe that found a slot live may still be running. It takes microseconds; this is ample. */
#define SLOT_GRACE_NS PL_SECOND
/* Past this, the largest tenant gives up entries before a small one finds the map full. */
#define CROWDED_PERCENT 90
/* What thinning drops at first, and by how much that rises each time that it is not enough. */
#define SMALL_BYTES (64 * PL_KIB)
#define SMALL_BYTES_FACTOR 16

static int64_t entries_of(const struct pl_tenant *tenant)
{
    return PL_ONCE(tenant->meter->probes.tenants[tenant->id].entries);
}

static int64_t scope_entries(const struct pl_scope *scope)
{
    const struct pl_scope_slot *slot = pl_scope_slot(scope);
    return PL_ONCE(slot->entries[0]) + PL_ONCE(slot->entries[1]);
}

/* The probes keep a tenant's large files, so that its fence still stops a runaway writer. Without
 * an entry for each directory they cannot tell what leaves a scope, so an open one is only walked.
 */
static void start_thinning(struct pl_tenant *tenant, const char *why, int64_t floor_bytes)
{
    struct pl_scope *scope;
    bool with_directories = floor_bytes > SMALL_BYTES;
    DL_FOREACH (tenant->scopes, scope) {
        if (!pl_scope_is_counted(scope))
            continue;
        struct pl_scope_slot *slot = pl_scope_slot(scope);
        pl_scope_demote(scope, why);
        scope->rescans_answered = PL_ONCE(slot->rescans_asked);
        if (!scope->spec.sealed && !scope->spec.flat && (with_directories || slot->out_of_entries))
            pl_scope_retire(scope);
        PL_ONCE(slot->out_of_entries) = false;
    }
    tenant->why_walked = why;
    tenant->is_thinning = true;
    tenant->thinning = (struct pl_sweep){ .kind = PL_SWEEP_SMALL,
                                          .id = tenant->id,
                                          .floor_bytes = floor_bytes,
                                          .with_directories = with_directories };
}

static void thin_some(struct pl_tenant *tenant)
{
    struct pl_meter *meter = tenant->meter;
    int64_t share = pl_min(meter->options.max_tenant_inodes, meter->probes.inode_capacity);
    int64_t spent_ns = 0, floor_bytes = tenant->thinning.floor_bytes;
    PL_UNLOCKED(meter, spent_ns,
                tenant->is_thinning = pl_sweep_step(&meter->probes, &tenant->thinning));
    (void)spent_ns;

    if (tenant->is_thinning)
        return;
    tenant->thinned_ns = pl_monotonic_ns();
    if (entries_of(tenant) > share / 2 && floor_bytes < PL_GIB)
        start_thinning(tenant, tenant->why_walked, floor_bytes * SMALL_BYTES_FACTOR);
}

/* A thinned scope is never scanned. When its probes ask for help, thinning it again requeues its
 * unlinked files. */
static bool needs_thinning(const struct pl_tenant *tenant)
{
    const struct pl_scope *scope;
    DL_FOREACH (tenant->scopes, scope) {
        if (!pl_scope_is_counted(scope))
            continue;
        const struct pl_scope_slot *slot = pl_scope_slot(scope);
        if (PL_ONCE(slot->out_of_entries) ||
            (scope->why_walked && PL_ONCE(slot->rescans_asked) != scope->rescans_answered))
            return true;
    }
    return entries_of(tenant) > tenant->meter->options.max_tenant_inodes;
}

static bool may_start_thinning(const struct pl_tenant *tenant, struct pl_round *round)
{
    return !tenant->is_thinning && pl_round_is_due(round, tenant->thinned_ns + PL_SECOND);
}

static void share_out_entries(struct pl_meter *meter, struct pl_round *round)
{
    struct pl_tenant *tenant, *largest = NULL;
    int64_t total = 0;

    DL_FOREACH (meter->tenants, tenant) {
        if (tenant->released || !tenant->id)
            continue;
        if (needs_thinning(tenant) && may_start_thinning(tenant, round))
            start_thinning(tenant, "it has more files than its share of the inode map",
                           SMALL_BYTES);
        if (tenant->is_thinning) {
            thin_some(tenant);
            round->busy = true;
            continue;
        }
        total += entries_of(tenant);
        if (!largest || entries_of(tenant) > entries_of(largest))
            largest = tenant;
    }
    if (largest && total * 100 > meter->probes.inode_capacity * CROWDED_PERCENT &&
        may_start_thinning(largest, round)) {
        start_thinning(largest, "the inode map is nearly full, and it had the most files",
                       SMALL_BYTES);
        round->busy = true;
    }
}

/* Returns whether a retired scope of the tenant still has entries in the map. */
static bool free_released(struct pl_tenant *tenant, int64_t now_ns)
{
    struct pl_request *request, *next_request;
    DL_FOREACH_SAFE (tenant->requests, request, next_request)
        if (request->answered || (tenant->released && !request->answering))
            pl_request_destroy(request);

    if (tenant->released)
        pl_proof_free(PL_MOVE(tenant->proof));

    struct pl_scope *scope, *next_scope;
    bool needs_sweep = false;
    DL_FOREACH_SAFE (tenant->scopes, scope, next_scope) {
        if (scope->released)
            pl_scan_free(PL_MOVE(scope->scan));
        if (scope->retired_ns && scope->id && scope_entries(scope) > 0)
            needs_sweep = true;
        else if (scope->released && !tenant->requests && !tenant->proof &&
                 now_ns - scope->retired_ns > SLOT_GRACE_NS)
            pl_scope_destroy(scope);
    }
    if (tenant->released && !tenant->scopes && !tenant->requests)
        pl_tenant_destroy(tenant);
    return needs_sweep;
}

static bool sweep_some(struct pl_meter *meter)
{
    int64_t spent_ns = 0;
    bool has_more;
    PL_UNLOCKED(meter, spent_ns, has_more = pl_sweep_step(&meter->probes, &meter->sweep));
    /* One sweep serves every scope that went meanwhile, so they are spaced out by their cost. */
    meter->sweep_cost_ns += spent_ns;
    if (!has_more) {
        meter->sweep = (struct pl_sweep){ 0 };
        meter->next_sweep_ns = pl_monotonic_ns() + 100 * meter->sweep_cost_ns;
        meter->sweep_cost_ns = 0;
    }
    return has_more;
}

void pl_upkeep(struct pl_meter *meter, struct pl_round *round)
{
    struct pl_tenant *tenant, *next;
    bool needs_sweep = false;
    DL_FOREACH_SAFE (meter->tenants, tenant, next)
        needs_sweep |= free_released(tenant, round->now_ns);
    if (!meter->probes.maps_owner)
        return;

    share_out_entries(meter, round);
    if (round->now_ns - meter->skips_checked_ns >= CHECK_PERIOD_NS) {
        meter->skips_checked_ns = round->now_ns;
        pl_probes_notice_skips(&meter->probes);
    }
    if (meter->sweep.started || (needs_sweep && round->now_ns >= meter->next_sweep_ns))
        round->busy |= sweep_some(meter);
}
