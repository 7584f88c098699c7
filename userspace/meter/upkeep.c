/* The worker's chores between walks: lost events, a full map, and freeing what is released. */
#include <utlist.h>

#include "base/clock.h"
#include "meter/state.h"

#define CHECK_PERIOD_NS PL_SECOND
/* A probe that found a slot live may still be running. It takes microseconds; this is ample. */
#define SLOT_GRACE_NS PL_SECOND
/* Past this, the largest tenant gives up its entries before a small one finds the map full. */
#define CROWDED_PERCENT 90

static void demote(struct pl_tenant *tenant, const char *why)
{
    struct pl_scope *scope;
    tenant->why_walked = why;
    DL_FOREACH (tenant->scopes, scope)
        pl_scope_demote(scope, why);
}

static bool is_out_of_entries(const struct pl_tenant *tenant)
{
    const struct pl_scope *scope;
    DL_FOREACH (tenant->scopes, scope)
        if (!scope->why_walked && !scope->released && PL_ONCE(pl_scope_slot(scope)->out_of_entries))
            return true;
    return false;
}

static void share_out_entries(struct pl_meter *meter)
{
    struct pl_tenant *tenant, *largest = NULL;
    int64_t total = 0, most = 0;

    DL_FOREACH (meter->tenants, tenant) {
        if (is_out_of_entries(tenant))
            demote(tenant, "it has more files than its share of the inode map");
        if (tenant->why_walked || tenant->released)
            continue;
        int64_t entries = PL_ONCE(meter->probes.tenants[tenant->id].entries);
        total += entries;
        if (entries > most) {
            most = entries;
            largest = tenant;
        }
    }
    if (largest && total * 100 > meter->options.max_inodes * CROWDED_PERCENT)
        demote(largest, "the inode map is nearly full, and it had the most files");
}

/* The event that was lost may have freed space, so no count is trusted until it is scanned again.
 */
static void check_for_lost_events(struct pl_meter *meter)
{
    int64_t missed = pl_probes_missed_events(&meter->probes);
    if (missed <= meter->missed_events)
        return;
    meter->missed_events = missed;

    struct pl_tenant *tenant;
    struct pl_scope *scope;
    DL_FOREACH (meter->tenants, tenant)
        DL_FOREACH (tenant->scopes, scope)
            if (!scope->why_walked && !scope->released)
                __atomic_fetch_add(&pl_scope_slot(scope)->doubts_raised, 1, __ATOMIC_SEQ_CST);
}

static bool has_entries(const struct pl_scope *scope)
{
    return scope->id && (PL_ONCE(pl_scope_slot(scope)->entries[0]) > 0 ||
                         PL_ONCE(pl_scope_slot(scope)->entries[1]) > 0);
}

/* Returns whether a retired scope of the tenant still has entries in the map. */
static bool free_released(struct pl_tenant *tenant, int64_t now_ns)
{
    struct pl_request *request, *next_request;
    DL_FOREACH_SAFE (tenant->requests, request, next_request)
        if (request->answered || (tenant->released && !request->answering))
            pl_request_destroy(request);

    struct pl_scope *scope, *next_scope;
    bool needs_sweep = false;
    DL_FOREACH_SAFE (tenant->scopes, scope, next_scope) {
        if (scope->released) {
            pl_scan_free(PL_MOVE(scope->scan));
            pl_tally_free(PL_MOVE(scope->tally));
        }
        if (scope->retired_ns && has_entries(scope))
            needs_sweep = true;
        else if (scope->released && !tenant->requests && now_ns - scope->retired_ns > SLOT_GRACE_NS)
            pl_scope_destroy(scope);
    }
    if (tenant->released && !tenant->scopes && !tenant->requests)
        pl_tenant_destroy(tenant);
    return needs_sweep;
}

static bool sweep_some(struct pl_meter *meter)
{
    int64_t spent_ns = 0;
    int r;
    PL_UNLOCKED(meter, spent_ns, r = pl_probes_sweep_step(&meter->probes, &meter->sweep));
    /* One sweep serves every scope that went meanwhile, so they are spaced out by their cost. */
    meter->sweep_cost_ns += spent_ns;
    if (r <= 0) {
        meter->sweep = (struct pl_sweep){ 0 };
        meter->next_sweep_ns = pl_monotonic_ns() + 100 * meter->sweep_cost_ns;
        meter->sweep_cost_ns = 0;
    }
    return r > 0;
}

bool pl_upkeep(struct pl_meter *meter, int64_t now_ns)
{
    struct pl_tenant *tenant, *next;
    bool needs_sweep = false;
    DL_FOREACH_SAFE (meter->tenants, tenant, next)
        needs_sweep |= free_released(tenant, now_ns);
    if (!meter->probes.object)
        return false;

    share_out_entries(meter);
    if (now_ns - meter->checked_ns >= CHECK_PERIOD_NS) {
        meter->checked_ns = now_ns;
        check_for_lost_events(meter);
    }
    return (meter->sweep.started || (needs_sweep && now_ns >= meter->next_sweep_ns)) &&
           sweep_some(meter);
}
