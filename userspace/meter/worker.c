/* The one thread that walks. Each round gives every walk in progress one short step, so a huge tree
 * delays nobody else. */
#include <fcntl.h>
#include <signal.h>
#include <utlist.h>

#include "base/clock.h"
#include "meter/pace.h"
#include "meter/state.h"

#define IDLE_NS PL_SECOND
/* Each walk holds up to ten descriptors. Those that somebody waits for may go past this. */
#define BACKGROUND_WALKS_MAX 4
#define ROOT_CHECK_PERIOD_NS (50 * PL_MILLISECOND)
#define MISSING_ROOT_CHECK_PERIOD_NS (2 * PL_MILLISECOND)
#define DISTURBED_SCANS_MAX 16

struct round {
    int64_t now_ns;
    int64_t wake_ns;
    bool busy;
    size_t walks_running;
    int64_t scan_cost_sum_ns;
    double walk_weight_sum;
};

void pl_progress_start(struct pl_progress *progress, pl_ticket last_ticket)
{
    progress->started = last_ticket;
    progress->spent_ns = 0;
}

static void progress_finish(struct pl_progress *progress)
{
    progress->finished = progress->started;
    progress->finished_ns = pl_monotonic_ns();
    progress->cost_ns = progress->spent_ns;
}

static bool is_due(struct round *round, int64_t due_ns)
{
    if (due_ns > round->now_ns)
        round->wake_ns = pl_min(round->wake_ns, due_ns);
    return due_ns <= round->now_ns;
}

static void want_held_files(struct pl_meter *meter)
{
    meter->held_progress.wanted = ++meter->last_ticket;
}

/* ---- Scopes that the probes count ---- */

static void finish_scan(struct pl_scope *scope, const struct pl_scan_result *result)
{
    struct pl_meter *meter = scope->tenant->meter;
    pl_scan_free(PL_MOVE(scope->scan));
    progress_finish(&scope->progress);

    if (!scope->scanned || result->dropped_unlinked) {
        want_held_files(meter);
        scope->held_wanted = meter->last_ticket;
    }
    if (scope->auditing) {
        meter->audits_total++;
        meter->drift_bytes_total += result->corrected_bytes;
    }
    scope->scanned = true;
    scope->root_missing = result->root_missing;
    scope->rescans_answered = scope->rescans_seen;
    scope->disturbed_scans = result->disturbed ? scope->disturbed_scans + 1 : 0;
    if (scope->disturbed_scans == DISTURBED_SCANS_MAX)
        pl_scope_demote(scope, "it changes in ways that the probes cannot follow");
    if (!scope->auditing || result->corrected_bytes || scope->tenant->requests)
        pl_meter_wake_caller(meter);
}

/* A node has hundreds of log directories. Nothing moves those, and the probes see them removed. */
static int64_t root_check_period_ns(const struct pl_scope *scope)
{
    if (scope->spec.flat)
        return scope->root_missing ? IDLE_NS : PL_UNLIMITED;
    return scope->root_missing ? MISSING_ROOT_CHECK_PERIOD_NS : ROOT_CHECK_PERIOD_NS;
}

/* A command may remove its own directory and make another. No event leads to the new one. */
static void check_root(struct pl_scope *scope, struct round *round)
{
    struct pl_scope_slot *slot = pl_scope_slot(scope);
    int64_t period_ns = root_check_period_ns(scope);
    bool asked = PL_ONCE(slot->rescans_asked) != scope->rescans_answered;
    if (scope->spec.sealed ||
        (!asked && !is_due(round, pl_add_saturating(scope->root_checked_ns, period_ns))))
        return;
    scope->root_checked_ns = round->now_ns;
    round->wake_ns = pl_min(round->wake_ns, pl_add_saturating(round->now_ns, period_ns));

    struct pl_scan_target target = pl_scope_scan_target(scope);
    enum pl_root_state state = pl_scan_check_root(&target);
    if (state == PL_ROOT_TRACKED || (state == PL_ROOT_MISSING && scope->root_missing))
        return;
    /* A root that was moved took its files along. One that was removed left its unlinked ones. */
    if (scope->root_missing || PL_ONCE(slot->root_removed))
        scope->progress.wanted = ++scope->tenant->meter->last_ticket;
    else
        __atomic_fetch_add(&slot->doubts_raised, 1, __ATOMIC_SEQ_CST);
}

static bool scan_is_due(struct pl_scope *scope, struct round *round)
{
    const struct pl_scope_slot *slot = pl_scope_slot(scope);
    const struct pl_progress *progress = &scope->progress;
    int64_t period_ns = scope->tenant->meter->options.audit_period_ns;
    bool in_doubt = PL_ONCE(slot->doubts_raised) != slot->doubts_settled;
    bool asked = PL_ONCE(slot->rescans_asked) != scope->rescans_answered;

    scope->auditing = !in_doubt && !asked;
    if (in_doubt || progress->wanted > progress->finished)
        return true;
    if (asked)
        return is_due(round, progress->finished_ns + pl_repeat_rest_ns(progress->cost_ns));
    return period_ns > 0 && round->walks_running < BACKGROUND_WALKS_MAX &&
           is_due(round, pl_add_saturating(progress->finished_ns,
                                           pl_audit_rest_ns(period_ns, round->scan_cost_sum_ns)));
}

static void tend_counted(struct pl_scope *scope, struct round *round)
{
    if (!scope->scan) {
        check_root(scope, round);
        if (!scan_is_due(scope, round) || pl_scope_start_scan(scope) < 0)
            return;
    }
    struct pl_scan_result result;
    bool finished;
    PL_UNLOCKED(scope->tenant->meter, scope->progress.spent_ns,
                finished = pl_scan_step(scope->scan, &result));
    if (finished)
        finish_scan(scope, &result);
    round->walks_running += !finished;
    round->busy = true;
}

/* ---- Scopes that are walked ---- */

static bool walk_is_due(const struct pl_scope *scope, struct round *round)
{
    const struct pl_meter *meter = scope->tenant->meter;
    if (scope->progress.wanted > scope->progress.finished)
        return scope->held_wanted <= meter->held_progress.finished;
    if (scope->whole_tmpfs)
        return round->now_ns - scope->progress.finished_ns >= IDLE_NS;

    struct pl_walk_pace pace = { PL_UNLIMITED, PL_UNLIMITED, scope->progress.cost_ns,
                                 round->walk_weight_sum, meter->options.walk_cpu_percent };
    for (size_t i = 0; i < PL_SCOPE_GAUGES; i++)
        if (scope->gauges[i])
            pl_gauge_room(scope->gauges[i], &pace.room_bytes, &pace.room_inodes);
    return is_due(round, scope->progress.finished_ns + pl_walk_rest_ns(&pace));
}

static bool walk_some(struct pl_scope *scope, struct pl_tally_result *ret)
{
    if (scope->whole_tmpfs) {
        if (!pl_tally_whole_tmpfs(scope->spec.path, ret))
            *ret = (struct pl_tally_result){ 0 };
        return true;
    }
    if ((!scope->tally && pl_tally_new(&scope->spec, &scope->tally) < 0) ||
        !pl_tally_step(scope->tally))
        return false;
    *ret = pl_tally_finish(scope->tally, &scope->tenant->meter->held, NULL);
    pl_tally_free(PL_MOVE(scope->tally));
    return true;
}

static void tend_walked(struct pl_scope *scope, struct round *round)
{
    struct pl_meter *meter = scope->tenant->meter;
    if (!scope->tally) {
        if (!walk_is_due(scope, round))
            return;
        pl_progress_start(&scope->progress, meter->last_ticket);
    }
    struct pl_tally_result result;
    bool finished;
    PL_UNLOCKED(meter, scope->progress.spent_ns, finished = walk_some(scope, &result));
    round->busy = true;
    if (!finished)
        return;

    if (result.bytes != scope->walked.bytes || result.inodes != scope->walked.inodes ||
        scope->tenant->requests)
        pl_meter_wake_caller(meter);
    scope->walked = result;
    scope->walked_ns = pl_monotonic_ns();
    scope->walked_peak_bytes = pl_max(scope->walked_peak_bytes, result.bytes);
    progress_finish(&scope->progress);
    if (!scope->whole_tmpfs)
        want_held_files(meter);
}

/* ---- Unlinked files ---- */

/* The probes find each file's scope by its ancestors, and pass over those that have none. */
static void show_to_probes(const struct pl_probes *probes, const struct pl_held_files *held)
{
    for (size_t i = 0; i < held->count; i++) {
        pl_probes_begin_holding(probes, 0);
        int fd = open(held->items[i].handle, O_PATH | O_CLOEXEC);
        for (int filesystem = 0; fd >= 0 && filesystem < PL_FILESYSTEM_COUNT; filesystem++)
            if (PL_ONCE(probes->filesystems[filesystem].attached))
                pl_probes_visit(probes, (enum pl_filesystem)filesystem, 0,
                                &(struct pl_visit){ fd, PL_VISIT_UNLINKED }, 1);
        pl_closep(&fd);
        pl_probes_end_holding(probes, 0);
    }
}

static bool search_some(struct pl_meter *meter)
{
    struct pl_held_files found;
    if (!pl_held_search_step(meter->held_search, &found))
        return false;
    pl_held_files_done(&meter->held);
    meter->held = found;
    if (meter->probes.object)
        show_to_probes(&meter->probes, &found);
    return true;
}

static void tend_held_files(struct pl_meter *meter, struct round *round)
{
    struct pl_progress *progress = &meter->held_progress;
    if (!meter->held_search) {
        if (progress->wanted <= progress->finished ||
            (meter->held_urgent <= progress->finished &&
             !is_due(round, progress->finished_ns + pl_repeat_rest_ns(progress->cost_ns))))
            return;
        pl_progress_start(progress, meter->last_ticket);
    }
    /* Without /proc there is nothing to find, and nobody should wait for it. */
    bool finished = !meter->held_search && pl_held_search_new(&meter->held_search) < 0;
    if (!finished)
        PL_UNLOCKED(meter, progress->spent_ns, finished = search_some(meter));
    round->busy = true;
    if (!finished)
        return;
    pl_held_search_free(PL_MOVE(meter->held_search));
    progress_finish(progress);
    pl_meter_wake_caller(meter);
}

/* ---- The loop ---- */

static struct round begin_round(const struct pl_meter *meter)
{
    struct round round = { .now_ns = pl_monotonic_ns() };
    const struct pl_tenant *tenant;
    const struct pl_scope *scope;

    round.wake_ns = round.now_ns + IDLE_NS;
    DL_FOREACH (meter->tenants, tenant) {
        DL_FOREACH (tenant->scopes, scope) {
            round.walks_running += scope->scan != NULL;
            if (scope->why_walked)
                round.walk_weight_sum += pl_walk_weight(scope->progress.cost_ns);
            else
                round.scan_cost_sum_ns += scope->progress.cost_ns;
        }
    }
    return round;
}

/* Only this thread takes things off the lists, so they can be followed across a dropped lock. */
static void tend_tenant(struct pl_tenant *tenant, struct round *round)
{
    struct pl_scope *scope;
    struct pl_request *request;
    DL_FOREACH (tenant->scopes, scope) {
        if (scope->released)
            continue;
        if (scope->why_walked)
            tend_walked(scope, round);
        else
            tend_counted(scope, round);
    }
    DL_FOREACH (tenant->requests, request)
        round->busy |= pl_request_step(request);
}

static void *work(void *argument)
{
    struct pl_meter *meter = argument;
    PL_METER_LOCKED(meter);

    while (!meter->stopping) {
        meter->work_pending = false;
        bool sweeping = pl_upkeep(meter, pl_monotonic_ns());
        struct round round = begin_round(meter);
        struct pl_tenant *tenant;
        DL_FOREACH (meter->tenants, tenant)
            tend_tenant(tenant, &round);
        tend_held_files(meter, &round);

        struct timespec until = { round.wake_ns / PL_SECOND, round.wake_ns % PL_SECOND };
        if (!round.busy && !sweeping && !meter->work_pending)
            pthread_cond_clockwait(&meter->work, &meter->lock, CLOCK_MONOTONIC, &until);
    }
    return NULL;
}

int pl_worker_start(struct pl_meter *meter)
{
    if (meter->worker_started)
        return 0;

    /* Signals are the caller's business. */
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int r = -pthread_create(&meter->worker, NULL, work, meter);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    meter->worker_started = r == 0;
    return r;
}

void pl_worker_nudge(struct pl_meter *meter)
{
    meter->work_pending = true;
    pthread_cond_signal(&meter->work);
}
