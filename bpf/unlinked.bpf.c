#include "unlinked.h"

#include "measure.h"

struct open_sum {
    __u64 left_out; /* the address of an inode that is counted already */
    __s64 ret_bytes;
    __u64 group;
};

/* Of two files that want one place, the larger gets it. */
__noinline int unlinked_list(const struct pl_inode_entry *entry, const struct pl_inode_key *key)
{
    struct pl_scope_slot *scope = live_scope(entry);
    struct pl_tenant_files *list = scope ? tenant_files(scope->tenant) : NULL;
    if (!entry || !key || !list)
        return 0;

    struct pl_inode_key *place = &list->unlinked[key->ino_low % PL_UNLINKED_FILES];
    struct pl_inode_entry *rival = entry_at(place);
    if (!rival || !rival->charge.unlinked || rival->charge.kib < entry->charge.kib)
        *place = *key;
    return 0;
}

__noinline int unlinked_add_one(struct open_sum *sum, const struct pl_inode_key *key)
{
    struct pl_inode_entry *entry = key && key->device ? entry_at(key) : NULL;
    struct pl_scope_slot *scope = live_scope(entry);
    if (!sum || !scope || entry->address == sum->left_out)
        return 0;

    union pl_charge charge = { PL_ONCE(entry->charge.word) };
    /* sync and writeback hold an inode without a dentry. Every open file has one. */
    if (counts_in_group(scope, (__u32)sum->group, true) && charge.unlinked &&
        is_of_era(charge, era_of(scope)) && is_cached(entry, key) &&
        first_alias((struct inode *)entry->address))
        sum->ret_bytes += pl_charge_bytes(charge);
    return 0;
}

__noinline int unlinked_add_open(struct check *check, __u32 tenant_id)
{
    struct pl_tenant_files *list = tenant_files(tenant_id);
    if (!check || !list)
        return 0;

    struct open_sum sum = { .left_out = check->open_inode, .group = check->group };
    for (int i = 0; i < PL_UNLINKED_FILES; i++)
        unlinked_add_one(&sum, &list->unlinked[i]);
    if (sum.ret_bytes > check->other_open_bytes)
        check->other_open_bytes = sum.ret_bytes;
    return 0;
}
