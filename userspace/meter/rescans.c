/* When the worker scans a scope that the probes count. */
#include "meter/pace.h"
#include "meter/state.h"

/* Each scan holds up to ten descriptors. Those that somebody waits for may go past this. */
#define BACKGROUND_SCANS_MAX 4
#define ROOT_CHECK_PERIOD_NS (50 * PL_MILLISECOND)
#define MISSING_ROOT_CHECK_PERIOD_NS (2 * PL_MILLISECOND)

static struct pl_scan_target target_of(const struct pl_scope *scope)
{
    return (struct pl_scan_target){ &scope->tenant->meter->probes, scope->filesystem, scope->id,
                                    &scope->spec };
}

static uint32_t era_of(const struct pl_scope *scope)
{
    return pl_era(pl_scope_slot(scope), &scope->tenant->meter->probes.globals->node);
}

int pl_scope_start_scan(struct pl_scope *scope)
{
    struct pl_scan_target target = target_of(scope);
    scope->rescans_seen = PL_ONCE(pl_scope_slot(scope)->rescans_asked);
    scope->scanned_era = era_of(scope);
    pl_progress_start(&scope->progress, scope->tenant->meter->last_ticket);
    return pl_scan_new(&target, &scope->scan);
}

static void finish_scan(struct pl_scope *scope, const struct pl_scan_result *result)
{
    struct pl_meter *meter = scope->tenant->meter;
    pl_scan_free(PL_MOVE(scope->scan));
    pl_progress_finish(&scope->progress);

    if (!scope->scanned) {
        pl_want_search(meter, false);
        scope->search_wanted = meter->last_ticket;
    }
    if (scope->auditing) {
        meter->audits_total++;
        meter->drift_bytes_total += result->corrected_bytes;
    }
    if (scope->rescans_answered != scope->rescans_seen || !scope->scanned ||
        result->corrected_bytes)
        pl_meter_wake_caller(meter);
    scope->scanned = true;
    scope->root_missing = result->root_missing;
    scope->rescans_answered = scope->rescans_seen;
    scope->disturbed = era_of(scope) != scope->scanned_era;
}

/* A node has hundreds of log directories. Nothing moves those, and the probes see them removed. */
static int64_t root_check_period_ns(const struct pl_scope *scope)
{
    if (scope->spec.flat)
        return scope->root_missing ? PL_SECOND : PL_UNLIMITED;
    return scope->root_missing ? MISSING_ROOT_CHECK_PERIOD_NS : ROOT_CHECK_PERIOD_NS;
}

static bool root_check_is_due(const struct pl_scope *scope, struct pl_round *round)
{
    const struct pl_scope_slot *slot = pl_scope_slot(scope);
    if (scope->spec.sealed)
        return false;
    return PL_ONCE(slot->root_moves) != slot->root_moves_checked ||
           (PL_ONCE(slot->root_removed) && !scope->root_missing) ||
           pl_round_is_due(round,
                           pl_add_saturating(scope->root_checked_ns, root_check_period_ns(scope)));
}

/* A command may remove its own directory and make another. No event leads to the new one. */
static void check_root(struct pl_scope *scope, struct pl_round *round)
{
    struct pl_meter *meter = scope->tenant->meter;
    struct pl_scan_target target = target_of(scope);
    enum pl_root_state state;
    PL_UNLOCKED(meter, scope->progress.spent_ns, state = pl_scan_check_root(&target));

    bool has_changed =
        state == PL_ROOT_REPLACED || (state == PL_ROOT_MISSING && !scope->root_missing);
    scope->root_missing = state == PL_ROOT_MISSING;
    scope->root_checked_ns = round->now_ns;
    pl_round_is_due(round, pl_add_saturating(round->now_ns, root_check_period_ns(scope)));
    if (!has_changed)
        return;
    scope->progress.wanted = ++meter->last_ticket;
    __atomic_fetch_add(&pl_scope_slot(scope)->rescans_asked, 1, __ATOMIC_SEQ_CST);
    if (scope->why_walked)
        pl_scope_retire(scope);
    else if (scope->scan)
        pl_scan_restart(scope->scan);
}

static bool has_stale_charges(const struct pl_scope *scope)
{
    struct pl_counted now = pl_slot_read(pl_scope_slot(scope), &scope->tenant->meter->probes);
    return now.certain.bytes < now.linked_bytes;
}

static bool scan_is_due(struct pl_scope *scope, bool is_in_doubt, struct pl_round *round)
{
    const struct pl_progress *progress = &scope->progress;
    int64_t period_ns = scope->tenant->meter->options.audit_period_ns;
    bool is_asked = PL_ONCE(pl_scope_slot(scope)->rescans_asked) != scope->rescans_answered;
    bool is_stale = era_of(scope) != scope->scanned_era;

    scope->auditing = !is_asked && !is_stale;
    if (progress->wanted > progress->finished || (is_in_doubt && is_stale && !scope->disturbed))
        return true;
    if (is_asked || (is_in_doubt && (is_stale || has_stale_charges(scope))))
        return pl_round_is_due(round, progress->finished_ns + pl_repeat_rest_ns(progress->cost_ns));
    if (round->scans_running >= BACKGROUND_SCANS_MAX)
        return false;
    /* A skipped probe makes every scope stale, and a busy node may skip one every second. */
    if (is_stale)
        return pl_round_is_due(round, progress->finished_ns +
                                          pl_background_rest_ns(round->scan_cost_sum_ns));
    return period_ns > 0 &&
           pl_round_is_due(round,
                           pl_add_saturating(progress->finished_ns,
                                             pl_audit_rest_ns(period_ns, round->scan_cost_sum_ns)));
}

void pl_tend_scans(struct pl_scope *scope, bool is_in_doubt, struct pl_round *round)
{
    if (root_check_is_due(scope, round))
        check_root(scope, round);
    if (scope->why_walked || scope->released)
        return;
    if (!scope->scan && (!scan_is_due(scope, is_in_doubt, round) || pl_scope_start_scan(scope) < 0))
        return;

    struct pl_scan_result result;
    bool finished;
    PL_UNLOCKED(scope->tenant->meter, scope->progress.spent_ns,
                finished = pl_scan_step(scope->scan, &result));
    if (finished)
        finish_scan(scope, &result);
    round->scans_running += !finished;
    round->busy = true;
}
