/* Scope groups and the fence: the only code that sends a signal. */
#include "fence.h"

#include "descriptors.h"
#include "skips.h"

/* A container may nest cgroups of its own. Any deeper, it is left to userspace. */
#define CGROUP_DEPTH_MAX 32
#define LAYER_UNKNOWN 0xffff

struct figures {
    __s64 bytes;
    __s64 inodes;
};

/* One look at a group, from where the current task stands. */
struct check {
    struct figures possible;
    struct figures certain;
    struct figures proven; /* the same, less other containers, which may have exited */
    __s64 open_bytes;      /* of the unlinked file that the task is changing now, if any */
    __u64 open_inode;
    __s64 other_open_bytes; /* of further ones among its descriptors */
    __u32 flags;            /* the reading's */
    __u16 scope;            /* the one that grew */
    __u16 layer;            /* the task's root */
    __u16 group;
    __u16 next_member;
    __u32 is_open;
    __u32 node_era;    /* from before anything was summed */
    __u32 counts_open; /* the group does */
};
_Static_assert(sizeof(struct check) == 3 * 16 + 3 * 8 + 4 + 4 * 2 + 3 * 4, "no padding");

/* The scope that is the upper layer of the current task's root, or 0. */
__noinline int fence_current_layer(void)
{
    struct task_struct *task = current_task();
    struct dentry *upper =
        upper_dentry(BPF_CORE_READ(task, fs, root.dentry, d_sb, s_root, d_inode));
    struct pl_inode_entry *entry = upper ? entry_of(BPF_CORE_READ(upper, d_inode), false) : NULL;
    return entry ? entry->scope : 0;
}

static __always_inline bool is_running(struct check *check, const struct pl_membership *member)
{
    if (!member->of_container || check->next_member == check->scope ||
        member->layer == check->scope)
        return true;
    if (check->layer == LAYER_UNKNOWN)
        check->layer = (__u16)fence_current_layer();
    return member->layer && member->layer == check->layer;
}

static __always_inline void add_figures(struct figures *sum, __s64 bytes, __s64 inode_count)
{
    sum->bytes += bytes;
    sum->inodes += inode_count;
}

/* Returns whether another member follows. */
__noinline int fence_add_member(struct check *check)
{
    struct pl_scope_slot *scope = check ? scope_slot(check->next_member) : NULL;
    if (!scope)
        return false;
    const struct pl_membership *member = scope->memberships[0].group == check->group
                                             ? &scope->memberships[0]
                                             : &scope->memberships[1];

    __u32 era = era_of(scope);
    __s64 bytes = pl_era_sum_in(PL_ONCE(scope->certain_kib), era) * 1024;
    __s64 inode_count = pl_era_sum_in(PL_ONCE(scope->certain_inodes), era);
    if (check->next_member == check->scope && !member->linked_only) {
        bytes += check->open_bytes;
        inode_count += check->is_open;
        check->counts_open = true;
    }
    add_figures(&check->certain, bytes, inode_count);
    if (is_running(check, member))
        add_figures(&check->proven, bytes, inode_count);
    add_figures(&check->possible,
                scope->linked_bytes + scope->unexplained_bytes +
                    (member->linked_only ? 0 : scope->unlinked_bytes),
                scope->inodes);

    check->next_member = member->next;
    return member->next != 0;
}

__noinline int fence_sum_group(const struct pl_group_slot *group, struct check *check)
{
    if (!group || !check)
        return 0;
    check->possible = (struct figures){ 0 };
    check->certain = check->proven = (struct figures){ .bytes = check->other_open_bytes };
    check->counts_open = false;
    check->next_member = (__u16)group->first_member;
    for (int i = 0; i < PL_GROUP_MEMBERS_MAX && fence_add_member(check); i++)
        continue;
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

__noinline int fence_name_writer(struct pl_scope_slot *scope)
{
    if (scope)
        name_current(&scope->writer);
    return 0;
}

/* The kill frees unlinked files, and would leave the pod looking innocent without this. */
__noinline int fence_close_latch(struct pl_group_slot *group, const struct check *check)
{
    if (!group || !check ||
        __sync_val_compare_and_swap(&group->latch, PL_LATCH_OPEN, PL_LATCH_CLOSING) !=
            PL_LATCH_OPEN)
        return 0;
    group->fired_bytes = check->proven.bytes;
    group->fired_unlinked_bytes =
        check->other_open_bytes + (check->counts_open ? check->open_bytes : 0);
    group->fired_inodes = check->proven.inodes;
    name_current(&group->writer);
    __sync_lock_test_and_set(&group->latch, PL_LATCH_CLOSED);
    wake_userspace();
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

/* Twice, for the same reason as a group is summed twice. */
__noinline int fence_add_descriptors(struct check *check, __u32 tenant_id)
{
    if (!check)
        return 0;
    struct descriptor_sum sum = { .left_out = check->open_inode, .group = check->group };
    sum.layer = (__u16)fence_current_layer();
    descriptors_sum(&sum, tenant_id);
    __s64 first = sum.ret_bytes;
    if (first)
        descriptors_sum(&sum, tenant_id);
    check->other_open_bytes = sum.ret_bytes < first ? sum.ret_bytes : first;
    return 0;
}

/* Returns how far the scope's level may rise before the group needs another look. */
__noinline int fence_check_group(const struct pl_scope_slot *scope, struct check *check)
{
    __u32 id = check ? check->group : 0;
    struct pl_group_slot *group = bpf_map_lookup_elem(&groups, &id);
    if (!group || !scope || !check)
        return 0;

    __u32 version = PL_ONCE(group->version);
    order_loads();
    check->other_open_bytes = 0;
    fence_sum_group(group, check);
    if (check->possible.bytes > group->fence_bytes && check->proven.bytes <= group->fence_bytes &&
        scope->fenced && fence_current_is_tenant(scope->tenant)) {
        fence_add_descriptors(check, scope->tenant);
        fence_sum_group(group, check);
    }
    /* Members are read one by one, so space that moves between two could be seen in both. A second
     * sum starts after the first has ended, and cannot see the same move. */
    bool stop =
        passes_fence(group, check) && scope->fenced && fence_current_is_tenant(scope->tenant);
    bool is_peak = check->proven.bytes > peak_in(group->peak_kib, check);
    __s64 peak_bytes = check->proven.bytes;
    if (stop || is_peak) {
        order_loads();
        fence_sum_group(group, check);
        stop = stop && passes_fence(group, check);
        peak_bytes = check->proven.bytes < peak_bytes ? check->proven.bytes : peak_bytes;
    }
    order_loads();
    if (version & 1 || version != PL_ONCE(group->version) || (stop && skips_notice()))
        return 0;

    if (stop && bpf_send_signal(SIGKILL) == 0)
        fence_close_latch(group, check);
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
