/* The one thread that walks. Each round gives every scan and proof in progress one short step, so a
 * huge tree delays nobody else. */
#include <fcntl.h>
#include <utlist.h>

#include "meter/pace.h"
#include "meter/state.h"

#define IDLE_NS PL_SECOND
#define SEARCH_POLL_NS (2 * PL_MILLISECOND)
#define SEARCH_PATIENCE_NS (100 * PL_MILLISECOND)

void pl_progress_start(struct pl_progress *progress, pl_ticket last_ticket)
{
    progress->started = last_ticket;
    progress->spent_ns = 0;
}

void pl_progress_finish(struct pl_progress *progress)
{
    progress->finished = progress->started;
    progress->finished_ns = pl_monotonic_ns();
    progress->cost_ns = progress->spent_ns;
}

bool pl_round_is_due(struct pl_round *round, int64_t due_ns)
{
    if (due_ns > round->now_ns)
        round->wake_ns = pl_min(round->wake_ns, due_ns);
    return due_ns <= round->now_ns;
}

/* ---- Proofs ---- */

/* A tenant, as the worker finds it in one round. */
struct outlook {
    bool is_in_doubt; /* a threshold lies between some group's bounds */
    bool is_walked;
    pl_ticket answerable; /* the last request whose scans and search have been made */
    int64_t doubt_digest; /* changes whenever a new proof could show something else */
};

static struct outlook outlook_of(const struct pl_tenant *tenant)
{
    const struct pl_meter *meter = tenant->meter;
    pl_ticket searched = meter->search_progress.finished;
    struct outlook outlook = { .answerable = tenant->search_wanted > searched
                                                 ? searched
                                                 : meter->last_ticket };
    const struct pl_group *group;
    const struct pl_scope *scope;

    DL_FOREACH (tenant->groups, group)
        outlook.is_in_doubt |= pl_group_is_in_doubt(group);
    DL_FOREACH (tenant->scopes, scope) {
        if (scope->released)
            continue;
        outlook.is_walked |= scope->why_walked && !scope->whole_tmpfs;
        if ((!scope->why_walked || scope->whole_tmpfs) &&
            scope->progress.wanted > scope->progress.finished)
            outlook.answerable = pl_min(outlook.answerable, scope->progress.finished);
        if (!pl_scope_is_counted(scope))
            continue;
        struct pl_counted now = pl_slot_read(pl_scope_slot(scope), &tenant->meter->probes);
        outlook.doubt_digest += now.unlinked_bytes;
        if (outlook.is_in_doubt)
            outlook.doubt_digest += now.certain.bytes + now.unexplained_bytes + now.inodes;
    }
    return outlook;
}

static int64_t rest_before_walk_ns(const struct pl_tenant *tenant, const struct pl_round *round)
{
    struct pl_amount room = { PL_UNLIMITED, PL_UNLIMITED };
    const struct pl_group *group;
    DL_FOREACH (tenant->groups, group)
        if (group->member_count != 1 || !group->members[0].scope->whole_tmpfs)
            pl_group_room(group, &room);
    return pl_walk_rest_ns(
        &(struct pl_walk_pace){ room.bytes, room.inodes, tenant->proof_progress.cost_ns,
                                round->walk_weight_sum, tenant->meter->options.walk_cpu_percent });
}

static bool is_asked(const struct pl_tenant *tenant, const struct outlook *outlook)
{
    const struct pl_progress *progress = &tenant->proof_progress;
    return progress->wanted > progress->finished && outlook->answerable > progress->finished;
}

static bool proof_is_due(const struct pl_tenant *tenant, const struct outlook *outlook,
                         struct pl_round *round)
{
    const struct pl_progress *last = &tenant->proof_progress;
    if (tenant->proving_again || is_asked(tenant, outlook))
        return true;
    /* A slow search of /proc delays the answer to a refresh, but not the figures. */
    if (outlook->is_walked && tenant->refreshed_ns > tenant->proof_began_ns &&
        pl_round_is_due(round, tenant->refreshed_ns + SEARCH_PATIENCE_NS))
        return true;
    if (outlook->is_walked && outlook->is_in_doubt && !tenant->was_in_doubt)
        return true;
    if (outlook->is_walked)
        return pl_round_is_due(round, last->finished_ns + rest_before_walk_ns(tenant, round));
    if (outlook->doubt_digest != tenant->proven_doubt)
        return pl_round_is_due(round, last->finished_ns + pl_repeat_rest_ns(last->cost_ns));
    return outlook->is_in_doubt &&
           pl_round_is_due(round, last->finished_ns + pl_background_rest_ns(last->cost_ns));
}

/* A walk that has met changing files knows them now, and is made once more at once. */
static void finish_proof(struct pl_tenant *tenant, const struct outlook *outlook)
{
    struct pl_meter *meter = tenant->meter;
    tenant->proving_again = !tenant->proving_again && pl_proof_could_prove_more(tenant->proof);
    bool has_news = pl_proof_commit(tenant->proof, tenant->proving_again);
    pl_proof_free(PL_MOVE(tenant->proof));

    struct pl_group *group;
    DL_FOREACH (tenant->groups, group)
        has_news |= pl_group_has_passed(group);
    if (has_news || tenant->requests)
        pl_meter_wake_caller(meter);
    if (tenant->proving_again)
        return;
    pl_progress_finish(&tenant->proof_progress);
    if (outlook->is_walked)
        pl_want_search(meter, false);
}

static void tend_proof(struct pl_tenant *tenant, const struct outlook *outlook,
                       struct pl_round *round)
{
    struct pl_progress *progress = &tenant->proof_progress;
    if (!tenant->proof) {
        if (!proof_is_due(tenant, outlook, round) ||
            pl_proof_new(tenant, outlook->is_in_doubt, &tenant->proof) < 0)
            return;
        if (!tenant->proving_again)
            pl_progress_start(progress, pl_max(outlook->answerable, progress->finished));
        tenant->proven_doubt = outlook->doubt_digest;
        tenant->was_in_doubt = outlook->is_in_doubt;
        tenant->proof_began_ns = pl_monotonic_ns();
        tenant->proof_resumes_ns = 0;
    }
    if (!pl_round_is_due(round, tenant->proof_resumes_ns))
        return;

    int64_t resumes_ns;
    PL_UNLOCKED(tenant->meter, progress->spent_ns, resumes_ns = pl_proof_step(tenant->proof));
    tenant->proof_resumes_ns = resumes_ns;
    if (!resumes_ns)
        finish_proof(tenant, outlook);
    round->busy = true;
}

static void tend_whole_tmpfs(struct pl_scope *scope, struct pl_round *round)
{
    struct pl_meter *meter = scope->tenant->meter;
    struct pl_progress *progress = &scope->progress;
    struct pl_proven proven = { 0 };
    if (progress->wanted <= progress->finished && round->now_ns - progress->finished_ns < IDLE_NS)
        return;

    pl_progress_start(progress, meter->last_ticket);
    PL_UNLOCKED(meter, progress->spent_ns, pl_du_whole_tmpfs(scope->spec.path, &proven));
    if (proven.linked_bytes != scope->proven.linked_bytes)
        pl_meter_wake_caller(meter);
    pl_scope_set_proven(scope, &proven);
    round->busy |= scope->tenant->requests != NULL;
    pl_progress_finish(progress);
}

/* ---- Deleted files that are still open ---- */

void pl_want_search(struct pl_meter *meter, bool urgently)
{
    meter->search_progress.wanted = ++meter->last_ticket;
    if (urgently)
        meter->search_urgent = meter->last_ticket;
}

/* The probes find each file's scope by its ancestors, whatever mount its holder came through. */
static void show_to_probes(struct pl_probes *probes, struct pl_deleted_file *file)
{
    PL_AUTO(pl_closep) int fd = -EBADF;
    for (enum pl_filesystem filesystem = 0; filesystem < PL_FILESYSTEM_COUNT; filesystem++) {
        if (file->scope_id || !PL_ONCE(probes->filesystems[filesystem].attached[PL_GEAR_COARSE]))
            continue;
        fd = fd >= 0 ? fd : open(file->handle, O_PATH | O_CLOEXEC);
        struct pl_visit visit = { fd, PL_VISIT_UNLINKED };
        file->scope_id = fd < 0 ? 0 : pl_call_visit(probes, filesystem, 0, &visit, 1).scope_id;
    }
}

static void take_deleted_files(struct pl_meter *meter, struct pl_deleted_files found)
{
    pl_deleted_files_done(&meter->deleted);
    meter->deleted = found;
    for (size_t i = 0; i < found.count; i++)
        show_to_probes(&meter->probes, &found.items[i]);
}

static void tend_search(struct pl_meter *meter, struct pl_round *round)
{
    struct pl_progress *progress = &meter->search_progress;
    if (progress->started == progress->finished) {
        if (progress->wanted <= progress->finished ||
            (meter->search_urgent <= progress->finished &&
             !pl_round_is_due(round, progress->finished_ns + pl_repeat_rest_ns(progress->cost_ns))))
            return;
        pl_progress_start(progress, meter->last_ticket);
    }
    struct pl_deleted_files found;
    if (!pl_proc_search_poll(meter->search, &found, &progress->spent_ns)) {
        pl_round_is_due(round, pl_monotonic_ns() + SEARCH_POLL_NS);
        return;
    }
    meter->walk_cpu_ns_total += progress->spent_ns;
    PL_UNLOCKED(meter, progress->spent_ns, take_deleted_files(meter, found));
    pl_progress_finish(progress);
    pl_meter_wake_caller(meter);
    round->busy = true;
}

/* ---- The loop ---- */

static void weigh_work(const struct pl_meter *meter, struct pl_round *round)
{
    const struct pl_tenant *tenant;
    const struct pl_scope *scope;

    DL_FOREACH (meter->tenants, tenant) {
        bool is_walked = false;
        DL_FOREACH (tenant->scopes, scope) {
            round->scans_running += scope->scan != NULL;
            round->scan_cost_sum_ns += scope->why_walked ? 0 : scope->progress.cost_ns;
            is_walked |= scope->why_walked != NULL;
        }
        round->walk_weight_sum += is_walked ? pl_walk_weight(tenant->proof_progress.cost_ns) : 0;
    }
}

/* Only this thread takes things off the lists, so they can be followed across a dropped lock. */
static void tend_tenant(struct pl_tenant *tenant, struct pl_round *round)
{
    struct outlook outlook = outlook_of(tenant);
    struct pl_scope *scope;
    struct pl_request *request;

    tend_proof(tenant, &outlook, round);
    DL_FOREACH (tenant->scopes, scope) {
        if (scope->whole_tmpfs && !scope->released)
            tend_whole_tmpfs(scope, round);
        else if (pl_scope_is_counted(scope))
            pl_tend_scans(scope, outlook.is_in_doubt, round);
    }
    DL_FOREACH (tenant->requests, request)
        round->busy |= pl_request_step(request);
}

static void *work(void *argument)
{
    struct pl_meter *meter = argument;
    PL_METER_LOCKED(meter);

    while (!meter->stopping) {
        struct pl_round round = { .now_ns = pl_monotonic_ns() };
        struct pl_tenant *tenant;
        round.wake_ns = round.now_ns + IDLE_NS;
        meter->work_pending = false;

        pl_upkeep(meter, &round);
        weigh_work(meter, &round);
        DL_FOREACH (meter->tenants, tenant)
            if (!tenant->released)
                tend_tenant(tenant, &round);
        tend_search(meter, &round);

        struct timespec until = { round.wake_ns / PL_SECOND, round.wake_ns % PL_SECOND };
        if (!round.busy && !meter->work_pending)
            pthread_cond_clockwait(&meter->work, &meter->lock, CLOCK_MONOTONIC, &until);
    }
    return NULL;
}

int pl_worker_start(struct pl_meter *meter)
{
    return pl_thread_start(&meter->worker, work, meter);
}

void pl_worker_nudge(struct pl_meter *meter)
{
    meter->work_pending = true;
    pthread_cond_signal(&meter->work);
}
