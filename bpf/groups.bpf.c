#include "groups.h"

#include "descriptors.h"

/* A container may nest cgroups of its own. Any deeper, it is left to userspace. */
#define CGROUP_DEPTH_MAX 32

__noinline int group_current_layer(void)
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
        check->layer = (__u16)group_current_layer();
    return member->layer && member->layer == check->layer;
}

static __always_inline void add_figures(struct figures *sum, __s64 bytes, __s64 inode_count)
{
    sum->bytes += bytes;
    sum->inodes += inode_count;
}

/* Returns whether another member follows. */
__noinline int group_add_member(struct check *check)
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

__noinline int group_sum(const struct pl_group_slot *group, struct check *check)
{
    if (!group || !check)
        return 0;
    check->possible = (struct figures){ 0 };
    check->certain = check->proven = (struct figures){ .bytes = check->other_open_bytes };
    check->counts_open = false;
    check->next_member = (__u16)group->first_member;
    for (int i = 0; i < PL_GROUP_MEMBERS_MAX && group_add_member(check); i++)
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

__noinline __u64 current_cgroup_id(__u32 tenant_id)
{
    struct pl_tenant_slot *tenant = tenant_slot(tenant_id);
    struct cgroup *cgroup = tenant ? current_cgroup(tenant->cgroup_is_v1) : NULL;
    return BPF_CORE_READ(cgroup, kn, id);
}

__noinline int current_is_tenant(__u32 tenant_id)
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

/* Twice, for the same reason as a group is summed twice. */
__noinline int group_add_descriptors(struct check *check, __u32 tenant_id)
{
    if (!check)
        return 0;
    struct descriptor_sum sum = { .left_out = check->open_inode, .group = check->group };
    sum.layer = (__u16)group_current_layer();
    descriptors_sum(&sum, tenant_id);
    __s64 first = sum.ret_bytes;
    if (first)
        descriptors_sum(&sum, tenant_id);
    check->other_open_bytes = sum.ret_bytes < first ? sum.ret_bytes : first;
    return 0;
}
