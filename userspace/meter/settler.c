/* The thread that reads written inodes again, and shifts gears. It never touches a disk, so nothing
 * that a walk waits for can delay it. */
#include <bpf/libbpf.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <utlist.h>

#include "base/array.h"
#include "base/log.h"
#include "meter/pace.h"
#include "meter/state.h"

#define IDLE_NS PL_SECOND
/* Each shift patches the kernel's code on every CPU. */
#define FINE_GEAR_LINGER_NS PL_SECOND

static void want_fine_gear(struct pl_settler *settler, const struct pl_scope *scope, int64_t now_ns)
{
    if (pl_scope_is_counted(scope))
        settler->fine_until_ns[scope->filesystem] = now_ns + FINE_GEAR_LINGER_NS;
}

static void watch_pace(struct pl_group *group, int64_t now_ns)
{
    struct pl_meter *meter = group->tenant->meter;
    struct pl_group_slot *slot = pl_group_slot(group);
    if (!slot || group->thresholds.fence_bytes == PL_UNLIMITED)
        return;

    int64_t bytes = pl_group_counted_bytes(group);
    struct pl_approach approach = {
        .room_bytes = group->thresholds.fence_bytes - bytes,
        .grown_bytes = group->paced_ns ? bytes - group->paced_bytes : 0,
        .elapsed_ns = now_ns - group->paced_ns,
        .fine_within_bytes = meter->options.fine_within_bytes,
    };
    /* An alert says that the growth is recent, however long the settler has slept. */
    if (bytes > PL_ONCE(slot->alert_bytes))
        approach.elapsed_ns = 0;
    bool is_fast = pl_needs_fine_gear(&approach);
    for (size_t i = 0; is_fast && i < group->member_count; i++)
        if (group->members[i].scope->spec.fenced)
            want_fine_gear(&meter->settler, group->members[i].scope, now_ns);

    group->paced_bytes = bytes;
    group->paced_ns = now_ns;
    PL_ONCE(slot->alert_bytes) = is_fast ? PL_UNLIMITED : bytes + pl_growth_until_alert(&approach);
}

static void choose_gears(struct pl_meter *meter, int64_t now_ns)
{
    struct pl_tenant *tenant;
    struct pl_group *group;
    struct pl_scope *scope;

    DL_FOREACH (meter->tenants, tenant) {
        DL_FOREACH (tenant->groups, group)
            watch_pace(group, now_ns);
        DL_FOREACH (tenant->scopes, scope)
            if (scope->id && PL_ONCE(pl_scope_slot(scope)->untimed))
                want_fine_gear(&meter->settler, scope, now_ns);
    }
}

/* A skipped probe voids the peaks that have not been accepted yet, so they do not wait for a read.
 */
static void accept_peaks(struct pl_meter *meter)
{
    const struct pl_probes *probes = &meter->probes;
    struct pl_tenant *tenant;
    struct pl_group *group;
    struct pl_scope *scope;
    bool any_is_new = false;

    DL_FOREACH (meter->tenants, tenant) {
        DL_FOREACH (tenant->groups, group)
            any_is_new |= group->id &&
                          pl_peak_take_claim(&group->peak, &pl_group_slot(group)->peak_kib, probes);
        DL_FOREACH (tenant->scopes, scope)
            any_is_new |= scope->id &&
                          pl_peak_take_claim(&scope->peak, &pl_scope_slot(scope)->peak_kib, probes);
    }
    if (any_is_new)
        pl_probes_notice_skips(probes);
    DL_FOREACH (meter->tenants, tenant) {
        DL_FOREACH (tenant->groups, group)
            pl_peak_accept_claim(&group->peak, probes);
        DL_FOREACH (tenant->scopes, scope)
            pl_peak_accept_claim(&scope->peak, probes);
    }
}

/* A proof of unlinked files that have gone must not vouch for the next ones. */
static void expire_proofs(struct pl_meter *meter)
{
    struct pl_tenant *tenant;
    struct pl_scope *scope;

    DL_FOREACH (meter->tenants, tenant)
        DL_FOREACH (tenant->scopes, scope)
            if (!scope->why_walked && scope->proven.unlinked_bytes > 0)
                scope->proven.unlinked_bytes =
                    pl_min(scope->proven.unlinked_bytes,
                           pl_scope_bounds(scope, false).shown_unlinked_bytes);
}

static void shift_gears(struct pl_meter *meter, int64_t now_ns)
{
    struct pl_settler *settler = &meter->settler;
    for (enum pl_filesystem filesystem = 0; filesystem < PL_FILESYSTEM_COUNT; filesystem++) {
        if (now_ns >= settler->fine_until_ns[filesystem]) {
            pl_probes_detach(&meter->probes, filesystem, PL_GEAR_FINE);
            continue;
        }
        int r = pl_probes_attach(&meter->probes, filesystem, PL_GEAR_FINE);
        if (r < 0 && r != settler->last_error)
            pl_warn_errno(r, "cannot attach the per-block probes of %s, so its fence is coarser",
                          pl_filesystem_name(filesystem));
        settler->last_error = r < 0 ? r : settler->last_error;
    }
}

/* Returns whether the next round must come soon, as it must while files are being written. */
static bool run_round(struct pl_meter *meter)
{
    struct pl_settler *settler = &meter->settler;
    pthread_mutex_lock(&settler->lock);
    struct pl_settling settling = pl_written_files_settle(&settler->written);
    int64_t now_ns = pl_monotonic_ns();

    pthread_mutex_lock(&meter->lock);
    accept_peaks(meter);
    expire_proofs(meter);
    choose_gears(meter, now_ns);
    bool owes_a_trim = pl_trim_speculation(meter, now_ns);
    if (settling.unlinked_changed)
        pl_worker_nudge(meter);
    pthread_mutex_unlock(&meter->lock);

    shift_gears(meter, now_ns);
    pthread_mutex_unlock(&settler->lock);
    return settling.has_more || owes_a_trim;
}

void pl_meter_settle(struct pl_meter *meter)
{
    /* The thread may be asleep, and must now see to what this round has taken from the queue. */
    if (meter->probes.maps_owner && run_round(meter))
        pl_settler_nudge(meter);
}

static void *settle(void *argument)
{
    struct pl_meter *meter = argument;
    struct pl_settler *settler = &meter->settler;
    struct pollfd sources[] = {
        { .fd = settler->nudge_fd, .events = POLLIN },
        { .fd = ring_buffer__epoll_fd(settler->alerts), .events = POLLIN },
        { .fd = pl_written_files_fd(&settler->written), .events = POLLIN },
    };

    while (!PL_ONCE(meter->stopping)) {
        eventfd_t ignored;
        if (sources[0].revents)
            eventfd_read(settler->nudge_fd, &ignored);
        pl_ring_acknowledge(settler->alerts, &meter->probes.globals->node.alert_pending);

        bool is_busy = run_round(meter);
        poll(sources, PL_COUNT(sources) - is_busy,
             (int)((is_busy ? PL_SETTLING_PERIOD_NS : IDLE_NS) / PL_MILLISECOND));
    }
    return NULL;
}

int pl_settler_init(struct pl_meter *meter)
{
    struct pl_settler *settler = &meter->settler;
    settler->nudge_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (settler->nudge_fd < 0)
        return -errno;
    settler->alerts = pl_ring_new(&meter->probes, "alerts");
    return settler->alerts ? pl_written_files_init(&settler->written, &meter->probes) : -ENOMEM;
}

int pl_settler_start(struct pl_meter *meter)
{
    return meter->probes.maps_owner ? pl_thread_start(&meter->settler.thread, settle, meter) : 0;
}

void pl_settler_nudge(struct pl_meter *meter)
{
    eventfd_write(meter->settler.nudge_fd, 1);
}

void pl_settler_done(struct pl_meter *meter)
{
    struct pl_settler *settler = &meter->settler;
    pl_written_files_done(&settler->written);
    ring_buffer__free(PL_MOVE(settler->alerts));
    pl_closep(&settler->nudge_fd);
}

void pl_settler_list_unlinked(struct pl_meter *meter, uint32_t scope_id, struct pl_look **looks,
                              size_t *count)
{
    pthread_mutex_lock(&meter->settler.lock);
    pl_written_files_list_unlinked(&meter->settler.written, scope_id, looks, count);
    pthread_mutex_unlock(&meter->settler.lock);
}
