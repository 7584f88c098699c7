/* No tracepoint names both an inode and the directory that it joins. The locks do: a task that
 * links or renames holds the directories' locks, and changes them first. So the directories that a
 * task has just changed, if it still holds their locks, are where it is working.
 *
 * Whatever may have left a scope stops being certain at once, and a rescan finds what is there. */
#include "edges.h"

static __always_inline struct inode *if_still_locked(__u64 address)
{
    struct inode *directory = (struct inode *)address;
    return directory && inode_is_locked_by_current(directory, false) ? directory : NULL;
}

/* The entry of the directory in which the current task is making or removing a name. */
static __always_inline struct pl_inode_entry *working_directory(const struct facts *facts)
{
    struct inode *directory = if_still_locked(facts->directories[0]);
    return directory ? entry_of(directory, false) : NULL;
}

/* O_TMPFILE locks no directory, but the path walk that found it is still on the task. */
static __always_inline struct pl_inode_entry *tmpfile_directory(const struct facts *facts)
{
    struct task_struct *task = current_task();
    struct inode *directory = BPF_CORE_READ(task, nameidata, inode);
    if (!directory)
        return NULL;
    struct dentry *upper = upper_dentry(directory);
    if (upper)
        directory = BPF_CORE_READ(upper, d_inode);
    if (!is_directory(directory, false) ||
        BPF_CORE_READ(directory, i_sb, s_dev) != facts->key.device)
        return NULL;
    return entry_of(directory, false);
}

__noinline int edges_follow_birth(const struct facts *facts)
{
    if (!facts)
        return false;
    struct pl_inode_entry *directory = working_directory(facts);
    if (!directory && facts->links == 0)
        directory = tmpfile_directory(facts);
    return directory && adopt_newborn(facts, directory);
}

static __always_inline void let_go(const struct facts *facts, struct pl_scope_slot *scope)
{
    ledger_forget(&facts->key);
    ask_for_rescan(scope);
}

__noinline int edges_follow_links(const struct facts *facts, struct pl_inode_entry *entry)
{
    struct pl_scope_slot *scope = live_scope(entry);
    if (!facts || !entry || !scope)
        return 0;

    /* Only the task that holds the inode's lock can be the one changing its links. */
    __s8 change = (__s8)((__u8)facts->links - entry->links);
    if (change == 0 || !facts->locked || facts->links == 0)
        return 0;
    entry->links = (__u8)facts->links;

    if (change < 0) {
        if (entry->charge.linked_outside ||
            (!is_of_era(entry->charge, era_of(scope)) && !has_kept_all(scope)))
            let_go(facts, scope);
        return 0;
    }
    struct pl_inode_entry *directory = working_directory(facts);
    if (directory && directory->scope == entry->scope)
        return 0;
    ask_for_rescan(live_scope(directory));
    if (facts->links == 1)
        return ledger_forget(&facts->key);
    return ledger_set_flags(entry, CHARGE_BITS(.linked_outside = 1), ~0ULL);
}

/* Whether a directory that this rename has locked lies in a scope other than `scope_id`. */
__noinline int edges_lies_elsewhere(__u64 address, __u32 scope_id)
{
    struct inode *directory = if_still_locked(address);
    if (!directory)
        return false;

    struct pl_inode_entry *entry = entry_of(directory, false);
    struct pl_scope_slot *scope = live_scope(entry);
    if ((scope ? entry->scope : 0) == scope_id)
        return false;
    ask_for_rescan(scope);
    return true;
}

/* Of a crossing rename's two parents only one is in the scope, so a directory below that one is
 * what moves. */
static __always_inline bool is_below_a_parent(const struct facts *facts, __u32 scope_id)
{
    struct dentry *alias = first_alias((struct inode *)facts->address);
    struct inode *parent = if_still_locked((__u64)BPF_CORE_READ(alias, d_parent, d_inode));
    struct pl_inode_entry *entry = parent ? entry_of(parent, false) : NULL;
    return entry && entry->scope == scope_id && (__u64)parent != facts->address;
}

__noinline int edges_follow_rename(const struct facts *facts)
{
    if (!facts)
        return 0;

    struct pl_inode_entry *entry = entry_for(facts);
    struct pl_scope_slot *scope = live_scope(entry);
    /* A whiteout that is still being made has no name, and is not what moves. */
    if (!scope && !first_alias((struct inode *)facts->address))
        return 0;

    __u32 scope_id = scope ? entry->scope : 0;
    int crossings = 0;
    for (int i = 0; i < OPERATION_DIRECTORIES; i++)
        crossings += edges_lies_elsewhere(facts->directories[i], scope_id);
    if (!crossings || !scope || facts->links == 0)
        return 0;

    if (facts->is_directory && !is_below_a_parent(facts, scope_id)) {
        ask_for_rescan(scope);
        return 0;
    }
    scope->mover = bpf_get_current_task();
    if (facts->is_directory)
        raise_doubt(scope);
    else
        let_go(facts, scope);
    return 0;
}

static __always_inline bool is_movable_root(const struct facts *facts,
                                            const struct pl_inode_entry *entry)
{
    struct pl_scope_slot *scope = live_scope(entry);
    return scope && !scope->sealed && scope->root_inodes[0] == facts->key.ino_low;
}

/* A directory changes under its parent's lock only when it is removed or renamed, or when a rename
 * takes something between the two. */
__noinline int edges_follow_root(const struct facts *facts, const struct pl_inode_entry *entry)
{
    struct pl_scope_slot *scope = live_scope(entry);
    if (!facts || !scope)
        return 0;

    struct dentry *alias = first_alias((struct inode *)facts->address);
    __u64 parent = (__u64)BPF_CORE_READ(alias, d_parent, d_inode);
    if (facts->links == 0) {
        scope->root_removed = true;
        ask_for_rescan(scope);
    } else if (parent != facts->address && if_still_locked(parent)) {
        __sync_fetch_and_add(&scope->root_moves, 1);
        raise_doubt(scope);
    }
    return 0;
}

static __always_inline bool was_found_by_scan(const struct pl_inode_entry *entry)
{
    struct pl_scope_slot *scope = live_scope(entry);
    return scope && entry->charge.epoch == scope->epoch;
}

__noinline int edges_follow(const struct facts *facts, struct pl_inode_entry *entry)
{
    if (!facts)
        return false;
    if (!entry && facts->newborn)
        return edges_follow_birth(facts);

    struct inode *inode = (struct inode *)facts->address;
    bool adopting = globals.node.scanning
                        ? !was_found_by_scan(entry)
                        : !entry && may_be_orphan(facts, BPF_CORE_READ(inode, i_size));
    if (adopting) {
        adopt_touched(facts);
        entry = entry_for(facts);
    }

    if (facts->is_directory) {
        if (is_movable_root(facts, entry))
            edges_follow_root(facts, entry);
    } else if (entry) {
        edges_follow_links(facts, entry);
    } else if (facts->locked && facts->links > 0 && !facts->renaming) {
        ask_for_rescan(live_scope(working_directory(facts)));
    }
    if (facts->renaming)
        edges_follow_rename(facts);
    return adopting || facts->renaming || (entry && !facts->is_directory);
}
