/* Gauges and the fence: the only code that sends a signal. */
#include "fence.h"

/* A container may nest cgroups of its own. Any deeper, it is left to userspace. */
#define CGROUP_DEPTH_MAX 32

struct gauge_sum {
    __s64 bytes;
    __s64 unlinked_bytes;
    __s64 inodes;
};

__noinline int fence_add_member(struct gauge_sum *sum, __u32 member)
{
    struct pl_scope_slot *scope = scope_slot(member & ~(__u32)PL_MEMBER_LINKED_ONLY);
    if (!sum || !scope)
        return 0;

    struct pl_slot_figures figures = pl_slot_figures(scope, &shared);
    __s64 unlinked_bytes = member & PL_MEMBER_LINKED_ONLY ? 0 : figures.unlinked_bytes;
    sum->bytes += figures.linked_bytes + unlinked_bytes;
    sum->unlinked_bytes += unlinked_bytes;
    sum->inodes += figures.inodes;
    return 0;
}

__noinline int fence_sum_gauge(const struct pl_gauge_slot *gauge, struct gauge_sum *sum)
{
    if (!gauge || !sum)
        return 0;
    *sum = (struct gauge_sum){ 0 };
    for (__u32 i = 0; i < PL_GAUGE_MEMBERS && i < gauge->member_count; i++)
        fence_add_member(sum, gauge->members[i]);
    return 0;
}

static __always_inline struct cgroup *current_cgroup(bool v1)
{
    struct task_struct *task = current_task();
    struct css_set *set = BPF_CORE_READ(task, cgroups);
    if (!v1)
        return BPF_CORE_READ(set, dfl_cgrp);
    if (!bpf_core_enum_value_exists(enum cgroup_subsys_id, pids_cgrp_id))
        return NULL;

    __u64 index = bpf_core_enum_value(enum cgroup_subsys_id, pids_cgrp_id);
    struct cgroup_subsys_state *state = (void *)read_word((const __u64 *)&set->subsys + index);
    return BPF_CORE_READ(state, cgroup);
}

__noinline int fence_current_is_tenant(__u32 tenant_id)
{
    struct pl_tenant_slot *tenant = tenant_slot(tenant_id);
    __u64 wanted = tenant ? PL_ONCE(tenant->cgroup_id) : 0;
    if (!wanted)
        return false;

    struct cgroup *cgroup = current_cgroup(tenant->cgroup_is_v1);
    for (int depth = 0; cgroup && depth < CGROUP_DEPTH_MAX; depth++) {
        if (BPF_CORE_READ(cgroup, kn, id) == wanted)
            return true;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    return false;
}

static __noinline void record_writer(struct pl_gauge_slot *gauge)
{
    struct task_struct *task = current_task();
    struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);
    __u32 level = shared.observer_pid_level;
    const char *number = (const char *)&pid->numbers + level * bpf_core_type_size(struct upid);

    gauge->writer_pid = BPF_CORE_READ(pid, level) >= level ? (__u32)read_word(number) : 0;
    bpf_get_current_comm(gauge->writer_name, sizeof(gauge->writer_name));
}

static __always_inline void close_latch(struct pl_gauge_slot *gauge, const struct gauge_sum *sum)
{
    if (__sync_val_compare_and_swap(&gauge->latch, PL_LATCH_OPEN, PL_LATCH_CLOSING) !=
        PL_LATCH_OPEN)
        return;
    gauge->fired_bytes = sum->bytes;
    gauge->fired_unlinked_bytes = sum->unlinked_bytes;
    gauge->fired_inodes = sum->inodes;
    record_writer(gauge);
    __sync_lock_test_and_set(&gauge->latch, PL_LATCH_CLOSED);
    wake_userspace();
}

static __always_inline bool passes_fence(const struct pl_gauge_slot *gauge,
                                         const struct gauge_sum *sum, enum growth growth)
{
    if (growth == GROWTH_INODES)
        return sum->inodes > gauge->fence_inodes;
    return growth == GROWTH_FILE && sum->bytes > gauge->fence_bytes;
}

static __always_inline __s64 room_below(__s64 mark, __s64 bytes, __s64 room)
{
    return mark - bytes >= room ? room : mark - bytes;
}

__noinline int fence_check_gauge(__u32 gauge_id, const struct pl_scope_slot *scope,
                                 enum growth growth)
{
    struct pl_gauge_slot *gauge = bpf_map_lookup_elem(&gauges, &gauge_id);
    struct gauge_sum sum = { 0 };
    if (!gauge || !scope)
        return 0;

    __u32 version = PL_ONCE(gauge->version);
    fence_sum_gauge(gauge, &sum);
    /* Members are read one by one, so space moving between two could be seen in both. The second
     * sum starts after the first has ended, and cannot see the same move. */
    bool stop = passes_fence(gauge, &sum, growth) && scope->fenced &&
                fence_current_is_tenant(scope->tenant);
    if (stop) {
        fence_sum_gauge(gauge, &sum);
        stop = passes_fence(gauge, &sum, growth);
    }
    if (version & 1 || version != PL_ONCE(gauge->version))
        return 0;

    if (stop && bpf_send_signal(SIGKILL) == 0)
        close_latch(gauge, &sum);
    if (sum.bytes > gauge->peak_bytes)
        gauge->peak_bytes = sum.bytes;
    if (!gauge->woken && (sum.bytes > gauge->wake_bytes || sum.inodes > gauge->wake_inodes)) {
        gauge->woken = true;
        if (gauge->latch == PL_LATCH_OPEN)
            record_writer(gauge);
        wake_userspace();
    }

    __s64 room = room_below(gauge->fence_bytes, sum.bytes, PL_CHECK_STRIDE_BYTES);
    if (!gauge->woken)
        room = room_below(gauge->wake_bytes, sum.bytes, room);
    return room < 0 ? 0 : (int)room;
}
