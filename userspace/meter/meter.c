/* The meter and its tenants. */
#include <bpf/libbpf.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/statfs.h>
#include <utlist.h>

#include "base/clock.h"
#include "meter/state.h"

#define STALLED_AFTER_NS (30 * PL_SECOND)

struct pl_meter_options pl_meter_defaults(void)
{
    return (struct pl_meter_options){
        .max_scopes = 8191,
        .max_inodes = 1 << 20,
        .max_tenant_inodes = 600000,
        .audit_period_ns = 10 * PL_MINUTE,
        .walk_cpu_percent = 10,
    };
}

uint32_t pl_slot_take(struct pl_slot_pool *pool)
{
    for (uint32_t tries = 1; tries < pool->count; tries++) {
        pool->last = pool->last % (pool->count - 1) + 1;
        if (!pool->taken[pool->last]) {
            pool->taken[pool->last] = true;
            return pool->last;
        }
    }
    return 0;
}

void pl_slot_return(struct pl_slot_pool *pool, uint32_t id)
{
    if (id)
        pool->taken[id] = false;
}

static int fill_pool(struct pl_slot_pool *pool, uint32_t count)
{
    *pool = (struct pl_slot_pool){ .taken = calloc(count, sizeof(bool)), .count = count };
    return pool->taken ? 0 : -ENOMEM;
}

static int watch(int poll_fd, int fd)
{
    struct epoll_event event = { .events = EPOLLIN };
    return epoll_ctl(poll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

static int ignore_record(void *context, void *data, size_t size)
{
    (void)context, (void)data, (void)size;
    return 0;
}

struct ring_buffer *pl_ring_new(const struct pl_probes *probes, const char *name)
{
    return ring_buffer__new(pl_probes_map_fd(probes, name), ignore_record, NULL, NULL);
}

/* A probe sets the flag before it writes its record, so either can be found without the other. */
bool pl_ring_acknowledge(struct ring_buffer *ring, __u32 *pending)
{
    int records = ring_buffer__consume(ring);
    return __atomic_exchange_n(pending, 0, __ATOMIC_SEQ_CST) || records > 0;
}

int pl_thread_start(struct pl_thread *thread, void *(*run)(void *), void *argument)
{
    if (thread->started)
        return 0;

    /* Signals are the caller's business. */
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int r = -pthread_create(&thread->id, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    thread->started = r == 0;
    return r;
}

static void join(const struct pl_thread *thread)
{
    if (thread->started)
        pthread_join(thread->id, NULL);
}

static int adopt_probes(struct pl_meter *meter)
{
    uint32_t count = meter->probes.slot_count;
    meter->wakeups = pl_ring_new(&meter->probes, "wakeups");
    if (!meter->wakeups || fill_pool(&meter->scope_slots, count) < 0 ||
        fill_pool(&meter->group_slots, count) < 0 || fill_pool(&meter->tenant_slots, count) < 0)
        return -ENOMEM;
    return watch(meter->poll_fd, ring_buffer__epoll_fd(meter->wakeups)) ?: pl_settler_init(meter);
}

int pl_meter_new(const struct pl_meter_options *options, struct pl_meter **ret)
{
    if (options->max_scopes < 1 || options->max_scopes >= PL_SLOTS_MAX || options->max_inodes < 1 ||
        options->max_inodes > INT32_MAX || options->walk_cpu_percent < 1)
        return -EINVAL;

    PL_AUTO(pl_meter_freep) struct pl_meter *meter = malloc(sizeof(*meter));
    if (!meter)
        return -ENOMEM;
    *meter = (struct pl_meter){
        .options = *options,
        .poll_fd = epoll_create1(EPOLL_CLOEXEC),
        .news_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .settler = { .lock = PTHREAD_MUTEX_INITIALIZER, .nudge_fd = -EBADF },
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .work = PTHREAD_COND_INITIALIZER,
    };
    int r = watch(meter->poll_fd, meter->news_fd) ?: pl_proc_search_new(&meter->search);
    if (r < 0)
        return r;

    pl_probes_load(&meter->probes, options);
    r = meter->probes.maps_owner ? adopt_probes(meter) : 0;
    const struct pl_filesystem_probes *xfs = &meter->probes.filesystems[PL_FILESYSTEM_XFS];
    if (r == 0 && options->with_trimmer && xfs->object && !*xfs->hooks.problem.text)
        r = pl_trimmer_start(&meter->trimmer);
    if (r < 0)
        return r;
    *ret = PL_MOVE(meter);
    return 0;
}

void pl_meter_free(struct pl_meter *meter)
{
    if (!meter)
        return;
    pthread_mutex_lock(&meter->lock);
    meter->stopping = true;
    pl_worker_nudge(meter);
    pl_settler_nudge(meter);
    pthread_mutex_unlock(&meter->lock);
    join(&meter->worker);
    join(&meter->settler.thread);

    while (meter->tenants)
        pl_tenant_destroy(meter->tenants);
    pl_proc_search_free(meter->search);
    pl_deleted_files_done(&meter->deleted);
    pl_settler_done(meter);
    pl_trimmer_stop(&meter->trimmer);
    ring_buffer__free(meter->wakeups);
    pl_probes_done(&meter->probes);
    free(meter->scope_slots.taken);
    free(meter->group_slots.taken);
    free(meter->tenant_slots.taken);
    pl_closep(&meter->poll_fd);
    pl_closep(&meter->news_fd);
    free(meter);
}

int pl_meter_fd(const struct pl_meter *meter)
{
    return meter->poll_fd;
}

void pl_meter_wake_caller(struct pl_meter *meter)
{
    eventfd_write(meter->news_fd, 1);
}

void pl_meter_dispatch(struct pl_meter *meter)
{
    eventfd_t ignored;
    eventfd_read(meter->news_fd, &ignored);
    if (meter->wakeups &&
        pl_ring_acknowledge(meter->wakeups, &meter->probes.globals->node.wake_pending)) {
        PL_METER_LOCKED(meter);
        pl_worker_nudge(meter);
    }
    pl_requests_answer(meter);
}

struct pl_meter_health pl_meter_health(struct pl_meter *meter)
{
    PL_METER_LOCKED(meter);
    const struct pl_probes *probes = &meter->probes;
    struct pl_meter_health health = {
        .drift_bytes_total = meter->drift_bytes_total,
        .audits_total = meter->audits_total,
        .walk_cpu_ns_total = meter->walk_cpu_ns_total,
        .stalled =
            meter->step_started_ns && pl_monotonic_ns() - meter->step_started_ns > STALLED_AFTER_NS,
    };
    for (int i = 0; i < PL_FILESYSTEM_COUNT; i++) {
        health.probes[i].name = pl_filesystem_name((enum pl_filesystem)i);
        health.probes[i].in_fine_gear = PL_ONCE(probes->filesystems[i].attached[PL_GEAR_FINE]);
        if (*probes->filesystems[i].problem.text)
            health.probes[i].problem = probes->filesystems[i].problem.text;
        if (*probes->filesystems[i].hooks.problem.text)
            health.probes[i].hook_problem = probes->filesystems[i].hooks.problem.text;
    }
    if (!probes->maps_owner)
        return health;

    const struct pl_tenant *tenant;
    DL_FOREACH (meter->tenants, tenant)
        health.map_entries += PL_ONCE(probes->tenants[tenant->id].entries);
    health.map_capacity = probes->inode_capacity;
    health.lost_events_total = PL_ONCE(probes->globals->node.failed_updates) +
                               (int64_t)PL_ONCE(probes->globals->node.skipped_runs);
    return health;
}

bool pl_meter_has_probes(struct pl_meter *meter)
{
    struct pl_meter_health health = pl_meter_health(meter);
    for (size_t i = 0; i < PL_FILESYSTEM_COUNT; i++)
        if (!health.probes[i].problem)
            return true;
    return false;
}

int pl_tenant_new(struct pl_meter *meter, struct pl_tenant **ret)
{
    /* The threads start only now, with the capabilities that the caller has kept. */
    PL_METER_LOCKED(meter);
    int r = pl_worker_start(meter) ?: pl_settler_start(meter);
    if (r < 0)
        return r;
    struct pl_tenant *tenant = calloc(1, sizeof(*tenant));
    if (!tenant)
        return -ENOMEM;

    /* Past its share a tenant is thinned. The rest is room for what it makes meanwhile. */
    int64_t share = meter->options.max_tenant_inodes;
    tenant->meter = meter;
    tenant->id = pl_slot_take(&meter->tenant_slots);
    if (tenant->id)
        meter->probes.tenants[tenant->id] =
            (struct pl_tenant_slot){ .max_entries = pl_add_saturating(share, share / 4) };
    DL_APPEND(meter->tenants, tenant);
    *ret = tenant;
    return 0;
}

int pl_tenant_set_cgroup(struct pl_tenant *tenant, const char *path)
{
    struct statfs filesystem;
    struct stat status;
    if (statfs(path, &filesystem) < 0 || stat(path, &status) < 0)
        return -errno;
    /* The root of a hierarchy holds every task on the machine. */
    if ((filesystem.f_type != CGROUP2_SUPER_MAGIC && filesystem.f_type != CGROUP_SUPER_MAGIC) ||
        !S_ISDIR(status.st_mode) || status.st_ino == 1)
        return -EINVAL;
    if (!tenant->id)
        return 0;

    struct pl_tenant_slot *slot = &tenant->meter->probes.tenants[tenant->id];
    uint32_t is_v1 = filesystem.f_type == CGROUP_SUPER_MAGIC;
    if (slot->cgroup_is_v1 != is_v1) {
        __atomic_store_n(&slot->cgroup_id, 0, __ATOMIC_SEQ_CST);
        slot->cgroup_is_v1 = is_v1;
    }
    __atomic_store_n(&slot->cgroup_id, status.st_ino, __ATOMIC_SEQ_CST);
    return 0;
}

void pl_tenant_free(struct pl_tenant *tenant)
{
    if (!tenant)
        return;
    PL_METER_LOCKED(tenant->meter);
    struct pl_scope *scope;
    while (tenant->groups)
        pl_group_destroy(tenant->groups);
    DL_FOREACH (tenant->scopes, scope)
        pl_scope_release(scope);
    tenant->released = true;
    pl_worker_nudge(tenant->meter);
}

void pl_tenant_destroy(struct pl_tenant *tenant)
{
    pl_proof_free(tenant->proof);
    while (tenant->requests)
        pl_request_destroy(tenant->requests);
    while (tenant->groups)
        pl_group_destroy(tenant->groups);
    while (tenant->scopes)
        pl_scope_destroy(tenant->scopes);
    pl_slot_return(&tenant->meter->tenant_slots, tenant->id);
    DL_DELETE(tenant->meter->tenants, tenant);
    free(tenant);
}
