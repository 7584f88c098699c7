#include "descriptors.h"

/* Any further ones are left to userspace. */
#define DESCRIPTORS_MAX 512

static __always_inline bool counts_in(const struct descriptor_sum *sum,
                                      const struct pl_membership *member, __u32 scope_id)
{
    return member->group == sum->group && !member->linked_only &&
           (!member->of_container || scope_id == sum->layer);
}

__noinline int descriptors_add(struct descriptor_sum *sum, __u64 place)
{
    struct file *file = (struct file *)read_word((void *)place);
    if (!sum || !file)
        return 0;
    struct inode *inode = real_inode(BPF_CORE_READ(file, f_inode));
    if (BPF_CORE_READ(inode, i_nlink) || (__u64)inode == sum->left_out)
        return 0;

    struct pl_inode_entry *entry = entry_of(inode, false);
    struct pl_scope_slot *scope = live_scope(entry);
    if (!scope || entry->descriptors_stamp == sum->stamp)
        return 0;
    /* Several descriptors may lead to one file. */
    entry->descriptors_stamp = sum->stamp;

    union pl_charge charge = { PL_ONCE(entry->charge.word) };
    bool counts = false;
    for (int i = 0; i < PL_SLOT_GROUPS; i++)
        counts |= counts_in(sum, &scope->memberships[i], entry->scope);
    if (counts && charge.unlinked && is_of_era(charge, era_of(scope)))
        sum->ret_bytes += pl_charge_bytes(charge);
    return 0;
}

__noinline int descriptors_sum(struct descriptor_sum *sum, __u32 tenant_id)
{
    struct pl_tenant_slot *tenant = tenant_slot(tenant_id);
    if (!sum || !tenant)
        return 0;
    sum->ret_bytes = 0;
    if (__sync_lock_test_and_set(&tenant->summing_descriptors, 1))
        return 0;

    struct task_struct *task = current_task();
    struct fdtable *table = BPF_CORE_READ(task, files, fdt);
    __u32 count = BPF_CORE_READ(table, max_fds);
    __u64 files = (__u64)BPF_CORE_READ(table, fd);
    sum->stamp = ++tenant->descriptors_stamp;
    for (__u32 fd = 0; fd < DESCRIPTORS_MAX && fd < count; fd++)
        descriptors_add(sum, files + fd * sizeof(struct file *));
    __sync_lock_test_and_set(&tenant->summing_descriptors, 0);
    return 0;
}
