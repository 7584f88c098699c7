/* A scan races with renames, which can carry a file from where it has yet to look to where it has
 * been. So while one runs, any inode that is touched is adopted on the spot. A directory adopted
 * that way is `unlisted`, and the scan goes round again until none is left. */
#include "measure.h"

__noinline int adopt_newborn(const struct facts *facts, const struct pl_inode_entry *directory)
{
    struct pl_scope_slot *scope = live_scope(directory);
    if (!facts || !directory || !scope || (scope->flat && facts->is_directory))
        return false;

    return ledger_insert(facts, directory->scope,
                         directory->charge.word &
                             CHARGE_BITS(.epoch = 1, .era = PL_CHARGE_ERA_MASK));
}

/* The scope of a directory that the latest scan has vouched for, or 0. */
__noinline int adopt_vouching_scope(__u64 dentry_address)
{
    struct dentry *dentry = (struct dentry *)dentry_address;
    struct pl_inode_entry *entry = entry_of(BPF_CORE_READ(dentry, d_inode), false);
    struct pl_scope_slot *scope = live_scope(entry);
    return scope && entry->charge.epoch == scope->epoch ? entry->scope : 0;
}

__noinline int adopt_scope_above(__u64 dentry_address, bool is_directory, __u32 ancestors)
{
    struct dentry *dentry = (struct dentry *)dentry_address;

    for (__u32 depth = 0; depth < ANCESTORS_MAX && depth < ancestors; depth++) {
        struct dentry *parent = BPF_CORE_READ(dentry, d_parent);
        if (!parent || parent == dentry)
            return 0;
        int scope_id = adopt_vouching_scope((__u64)parent);
        if (scope_id) {
            struct pl_scope_slot *scope = scope_slot((__u32)scope_id);
            return scope && scope->flat && (is_directory || depth > 0) ? 0 : scope_id;
        }
        dentry = parent;
    }
    return 0;
}

/* Enters an inode in a scope, or confirms that it is still there. */
static __always_inline bool adopt_into(const struct facts *facts, __u32 scope_id, bool weightless)
{
    struct pl_scope_slot *scope = scope_slot(scope_id);
    if (!scope)
        return false;

    bool has_other_names = !facts->is_directory && facts->links > 1;
    union pl_charge stamp = {
        .epoch = scope->epoch & 1,
        .unlisted = facts->is_directory && facts->links > 0,
        .weightless = weightless,
        .era = (era_of(scope) - 1) & PL_CHARGE_ERA_MASK,
        /* Also on a rescan: another name may have left inside a directory. */
        .linked_outside = has_other_names && !scope->sealed,
    };
    __u64 stamped = CHARGE_BITS(.epoch = 1, .unlisted = 1, .linked_outside = stamp.linked_outside);
    struct pl_inode_entry *entry = entry_for(facts);

    if (entry && entry->scope == scope_id && entry->charge.weightless >= weightless)
        return entry->charge.epoch == stamp.epoch || ledger_set_flags(entry, stamped, stamp.word);
    /* A file with names in two scopes stays with the first. */
    if (has_other_names && live_scope(entry))
        return false;
    if (entry)
        ledger_forget(&facts->key);
    return ledger_insert(facts, scope_id, stamp.word);
}

/* A name that is gone, or going, proves nothing about a file that may have others elsewhere. */
static __always_inline bool name_may_mislead(const struct facts *facts, struct dentry *dentry)
{
    if (facts->links == 0)
        return false;
    return !BPF_CORE_READ(dentry, d_hash.pprev) ||
           (inode_is_locked((struct inode *)facts->address, false) &&
            inode_is_locked(BPF_CORE_READ(dentry, d_parent, d_inode), false));
}

__noinline int adopt_by_name(const struct facts *facts, __u64 dentry_address, __u32 ancestors,
                             bool weightless)
{
    if (!facts)
        return false;
    __u32 scope_id = (__u32)adopt_scope_above(dentry_address, facts->is_directory, ancestors);
    struct pl_scope_slot *scope = scope_id ? scope_slot(scope_id) : NULL;
    if (!scope)
        return false;

    struct pl_inode_entry *entry = entry_for(facts);
    bool was_found = live_scope(entry) && entry->charge.epoch == scope->epoch;
    if (!scope->sealed && !was_found && name_may_mislead(facts, (struct dentry *)dentry_address)) {
        ask_for_rescan(scope);
        return false;
    }
    return adopt_into(facts, scope_id, weightless);
}

enum ancestry {
    ANCESTRY_UNKNOWN,
    ANCESTRY_INSIDE,
    ANCESTRY_OUTSIDE,
};

__noinline int adopt_ancestry(__u64 inode_address, __u32 scope_id, __u32 era)
{
    struct inode *inode = (struct inode *)inode_address;
    struct pl_inode_entry *entry = entry_of(inode, false);
    struct pl_scope_slot *scope = scope_slot(scope_id);
    if (!entry || !scope || entry->scope != scope_id)
        return ANCESTRY_UNKNOWN;
    if (is_of_era(entry->charge, era))
        return ANCESTRY_INSIDE;

    __u32 number = (__u32)BPF_CORE_READ(inode, i_ino);
    if (number != scope->root_inodes[0] && number != scope->root_inodes[1])
        return ANCESTRY_UNKNOWN;
    return scope->root_moves == scope->root_moves_checked ? ANCESTRY_INSIDE : ANCESTRY_OUTSIDE;
}

/* A rename's events come before its names change, so those mislead until it has ended. */
static __always_inline bool is_amid_a_departure(const struct pl_scope_slot *scope,
                                                struct inode *inode)
{
    __u64 mover = scope->mover;
    return mover && mover == ((__u64)BPF_CORE_READ(inode, i_sb, s_vfs_rename_mutex.owner.counter) &
                              ~LOCK_OWNER_FLAGS);
}

__noinline int adopt_is_still_inside(const struct pl_inode_entry *entry, __u64 name, __u32 era)
{
    struct pl_scope_slot *scope = live_scope(entry);
    if (!entry || !scope)
        return false;
    struct inode *inode = (struct inode *)entry->address;
    if (is_amid_a_departure(scope, inode))
        return false;
    /* One of its names may have left, and only a scan notes that. */
    if (!name && !entry->is_directory && !entry->charge.linked_outside &&
        BPF_CORE_READ(inode, i_nlink) > 1)
        return false;
    order_loads();

    struct dentry *dentry = name ? (struct dentry *)name : first_alias(inode);
    for (int depth = 0; depth <= ANCESTORS_MAX; depth++) {
        int ancestry = adopt_ancestry((__u64)inode, entry->scope, era);
        struct dentry *parent = BPF_CORE_READ(dentry, d_parent);
        if (ancestry != ANCESTRY_UNKNOWN || !parent || parent == dentry)
            return ancestry == ANCESTRY_INSIDE;
        dentry = parent;
        inode = BPF_CORE_READ(dentry, d_inode);
    }
    return false;
}

__noinline int adopt_has_left(const struct pl_inode_entry *entry)
{
    struct dentry *alias = entry ? first_alias((struct inode *)entry->address) : NULL;
    return alias && adopt_scope_above((__u64)alias, false, ANCESTORS_MAX) != entry->scope;
}

__noinline int adopt_root(const struct facts *facts, __u32 kind)
{
    __u32 scope_id = globals.batch.scope;
    struct pl_scope_slot *scope = scope_slot(scope_id);
    if (!facts || !scope)
        return false;

    if (kind == PL_VISIT_WORKDIR) {
        scope->root_inodes[1] = facts->key.ino_low;
    } else {
        scope->root_inodes[0] = facts->key.ino_low;
        scope->root_removed = facts->links == 0;
    }
    return adopt_into(facts, scope_id, kind != PL_VISIT_ROOT);
}

static __always_inline bool answer_query(const struct facts *facts, __u32 kind)
{
    struct pl_inode_entry *entry = entry_for(facts);
    struct pl_scope_slot *scope = live_scope(entry);
    if (!scope || entry->scope != globals.batch.scope)
        return false;
    if (kind == PL_VISIT_QUERY)
        return scope->root_inodes[0] == facts->key.ino_low;
    return ledger_set_flags(entry, CHARGE_BITS(.unlisted = 1), 0);
}

__noinline int adopt_visited(const struct pl_visit *visit, struct facts *ret_facts,
                             struct reading *ret_reading)
{
    if (!visit || !ret_facts || !ret_reading)
        return false;

    struct file *file = file_of_descriptor((__u32)visit->fd);
    struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);
    struct inode *inode = BPF_CORE_READ(dentry, d_inode);
    if (BPF_CORE_READ(inode, i_sb, s_magic) != filesystem_magic) {
        dentry = upper_dentry(inode);
        inode = BPF_CORE_READ(dentry, d_inode);
        if (BPF_CORE_READ(inode, i_sb, s_magic) != filesystem_magic)
            return false;
    }
    identify(ret_facts, inode, false);
    ret_reading->name = (__u64)dentry;

    switch (visit->kind) {
    case PL_VISIT_UNLINKED:
        return ret_facts->links == 0 &&
               adopt_by_name(ret_facts, (__u64)dentry, ANCESTORS_MAX, false);
    case PL_VISIT_FOUND:
    case PL_VISIT_WEIGHTLESS:
        return adopt_by_name(ret_facts, (__u64)dentry, ANCESTORS_MAX,
                             visit->kind == PL_VISIT_WEIGHTLESS);
    case PL_VISIT_ROOT:
    case PL_VISIT_WEIGHTLESS_ROOT:
    case PL_VISIT_WORKDIR:
        return adopt_root(ret_facts, visit->kind);
    default:
        return answer_query(ret_facts, visit->kind);
    }
}
