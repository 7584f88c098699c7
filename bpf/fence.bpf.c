/* The fence: the only code that sends a signal. */
#include "fence.h"

#include "skips.h"

static __always_inline void name_current(struct pl_writer *writer)
{
    struct task_struct *task = current_task();
    struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);
    __u32 level = globals.node.observer_pid_level;
    const char *number = (const char *)&pid->numbers + level * bpf_core_type_size(struct upid);

    writer->thread_group = (__u32)BPF_CORE_READ(task, tgid);
    writer->pid = BPF_CORE_READ(pid, level) >= level ? (__u32)read_word(number) : 0;
    bpf_get_current_comm(writer->name, sizeof(writer->name));
}

__noinline int fence_name_writer(struct pl_writer *writer)
{
    if (writer)
        name_current(writer);
    return 0;
}

/* The kill frees unlinked files, and would leave the pod looking innocent without this. */
__noinline int fence_fire(struct pl_group_slot *group, const struct check *check, __s64 call_bytes)
{
    struct pl_scope_slot *scope = scope_slot(check ? check->scope : 0);
    if (!group || !check || !scope || bpf_send_signal(SIGKILL) < 0)
        return false;
    group->fired_tenant = scope->tenant;
    group->fired_cgroup_id = current_cgroup_id(scope->tenant);
    globals.node.last_fired_group = check->group;
    if (__sync_val_compare_and_swap(&group->latch, PL_LATCH_OPEN, PL_LATCH_CLOSING) !=
        PL_LATCH_OPEN)
        return true;
    group->fired_bytes = check->proven.bytes + call_bytes;
    group->fired_call_bytes = call_bytes;
    group->fired_unlinked_bytes =
        check->other_open_bytes + (check->counts_open ? check->open_bytes : 0);
    group->fired_inodes = check->proven.inodes;
    name_current(&group->writer);
    __sync_lock_test_and_set(&group->latch, PL_LATCH_CLOSED);
    wake_userspace();
    return true;
}

/* A limit that has been raised since may have spared the tenant. */
static __always_inline bool is_still_fired(const struct pl_group_slot *group)
{
    return PL_ONCE(group->latch) == PL_LATCH_CLOSED &&
           (group->fired_bytes > group->fence_bytes || group->fired_inodes > group->fence_inodes);
}

/* A loop that starts a writer for each write would otherwise run until userspace had a turn on the
 * CPU, and killed this whole cgroup. One group is enough: each killed writer brings its own. */
SEC("tp_btf/sched_process_fork")
int BPF_PROG(forked)
{
    struct pl_group_slot *group = group_slot(PL_ONCE(globals.node.last_fired_group));
    if (group && is_still_fired(group) &&
        current_cgroup_id(group->fired_tenant) == group->fired_cgroup_id &&
        current_is_tenant(group->fired_tenant))
        bpf_send_signal(SIGKILL);
    return 0;
}

/* A directory's growth never signals: the runtime makes mount points from inside the cgroup. */
static __always_inline bool passes_fence(const struct pl_group_slot *group,
                                         const struct check *check)
{
    if (check->flags & READING_JUST_UNLINKED)
        return false;
    if (check->flags & READING_NEW_INODE && check->proven.inodes > group->fence_inodes)
        return true;
    return (check->flags & (READING_GREW | READING_DIRECTORY)) == READING_GREW &&
           check->proven.bytes > group->fence_bytes;
}

static __always_inline bool passes_wake(const struct pl_group_slot *group,
                                        const struct figures *figures)
{
    return figures->bytes > group->wake_bytes || figures->inodes > group->wake_inodes;
}

__noinline int fence_wake_if_passed(struct pl_group_slot *group, const struct pl_scope_slot *scope,
                                    const struct check *check)
{
    if (!group || !scope || !check)
        return 0;
    if (check->possible.bytes > group->alert_bytes)
        alert_settler();
    /* It may have grown by ways that no hook sees. */
    if (group->allowance_bytes > group->quota_bytes - check->possible.bytes)
        group->allowance_bytes = 0;

    bool possibly = !group->possibly_passed && passes_wake(group, &check->possible);
    bool certainly = !group->certainly_passed && passes_wake(group, &check->certain);
    if (!possibly && !certainly)
        return 0;
    group->possibly_passed = true;
    if (certainly)
        group->certainly_passed = true;
    if (group->latch == PL_LATCH_OPEN)
        group->writer = scope->writer;
    wake_userspace();
    return 0;
}

static __always_inline __s64 peak_in(pl_era_sum peak_kib, const struct check *check)
{
    return pl_era_sum_in(peak_kib, check->node_era) * 1024;
}

static __always_inline void raise_peak(pl_era_sum *peak_kib, __s64 bytes, const struct check *check)
{
    if (bytes > peak_in(*peak_kib, check))
        *peak_kib = (__u64)bytes >> 10 << PL_SUM_ERA_BITS | (check->node_era & PL_SUM_ERA_MASK);
}

static __always_inline __s64 room_below(__s64 threshold, __s64 bytes, __s64 room)
{
    return threshold - bytes >= room ? room : threshold - bytes;
}

/* Returns how far the scope's level may rise before the group needs another look. */
__noinline int fence_check_group(const struct pl_scope_slot *scope, struct check *check)
{
    struct pl_group_slot *group = group_slot(check ? check->group : 0);
    if (!group || !scope || !check)
        return 0;

    __u32 version = PL_ONCE(group->version);
    order_loads();
    check->other_open_bytes = 0;
    group_sum(group, check);
    if (check->possible.bytes > group->fence_bytes && check->proven.bytes <= group->fence_bytes &&
        scope->fenced && current_is_tenant(scope->tenant)) {
        group_add_descriptors(check, scope->tenant);
        group_sum(group, check);
    }
    bool stop = passes_fence(group, check) && scope->fenced && current_is_tenant(scope->tenant);
    bool is_peak = check->proven.bytes > peak_in(group->peak_kib, check);
    __s64 peak_bytes = check->proven.bytes;
    if (stop || is_peak) {
        order_loads();
        group_sum(group, check);
        stop = stop && passes_fence(group, check);
        peak_bytes = check->proven.bytes < peak_bytes ? check->proven.bytes : peak_bytes;
    }
    order_loads();
    if (version & 1 || version != PL_ONCE(group->version) || (stop && skips_notice()))
        return 0;

    if (stop)
        fence_fire(group, check, 0);
    raise_peak(&group->peak_kib, peak_bytes, check);
    fence_wake_if_passed(group, scope, check);

    __s64 room = room_below(group->fence_bytes, check->proven.bytes, CHECK_STRIDE);
    if (!group->certainly_passed)
        room = room_below(group->wake_bytes, check->certain.bytes, room);
    return room < 0 ? 0 : (int)room;
}

/* An unlinked file is certainly held while a task is changing it. */
static __always_inline bool is_in_use(const struct pl_inode_entry *entry, __u32 flags)
{
    struct inode *inode = (struct inode *)entry->address;
    if ((flags & (READING_UNLINKED | READING_IN_SCOPE | READING_UNSETTLED)) !=
        (READING_UNLINKED | READING_IN_SCOPE))
        return false;
    return !current_is_kernel_thread() && first_alias(inode) &&
           (flags & READING_EVENT || inode_is_locked_by_current(inode, false));
}

__noinline int fence_check(const struct pl_inode_entry *entry, const struct reading *reading)
{
    struct pl_scope_slot *scope = live_scope(entry);
    if (!entry || !reading || !scope)
        return 0;

    struct check check = { .flags = reading->flags, .scope = entry->scope, .layer = LAYER_UNKNOWN };
    check.node_era = PL_ONCE(globals.node.era);
    order_loads();
    if (is_in_use(entry, reading->flags)) {
        check.open_bytes = (__s64)reading->bytes;
        check.is_open = true;
        check.open_inode = entry->address;
    }
    __s64 level = scope_level(scope);
    __s64 bytes = pl_era_sum_in(scope->certain_kib, era_of(scope)) * 1024 + check.open_bytes;
    raise_peak(&scope->peak_kib, bytes, &check);

    int room = CHECK_STRIDE;
    for (int i = 0; i < PL_SLOT_GROUPS; i++) {
        check.group = PL_ONCE(scope->memberships[i].group);
        int left = check.group ? fence_check_group(scope, &check) : room;
        room = left < room ? left : room;
    }
    scope->check_above = level + room;
    return 0;
}
