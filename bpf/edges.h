/* Follows inodes through creates, links and renames, and notices those that cross a scope's edge.
 */
#pragma once

#include "adopt.h"

/* Takes the inode's entry, if it has one. Returns whether that may have come or gone. */
int edges_follow(const struct facts *facts, struct pl_inode_entry *entry);

static __always_inline bool may_have_moved(const struct facts *facts,
                                           const struct pl_inode_entry *entry)
{
    if (facts->renaming || shared.scans_running)
        return true;
    if (!entry)
        return facts->newborn || facts->links == 0 || (facts->locked && !facts->is_directory);
    return facts->is_directory || entry->links != (__u8)facts->links;
}

/* The entry of a tracepoint's inode, after any change of scope that the event stands for. */
static __always_inline struct pl_inode_entry *locate(struct inode *inode, bool newborn)
{
    struct facts facts;
    identify(&facts, inode, true);
    facts.newborn = newborn;
    facts.locked = inode_is_locked_by_current(inode, true);
    facts.renaming = owner_is_current(inode->i_sb->s_vfs_rename_mutex.owner.counter);

    struct pl_inode_entry *entry = entry_for(&facts);
    return may_have_moved(&facts, entry) && edges_follow(&facts, entry) ? entry_for(&facts) : entry;
}

/* The same for an event that can only be a write. */
static __always_inline struct pl_inode_entry *locate_written(struct inode *inode)
{
    struct pl_inode_entry *entry = entry_of(inode, true);
    if (entry || (!shared.scans_running && inode->i_nlink > 0))
        return entry;

    struct facts facts;
    identify(&facts, inode, true);
    return adopt_touched(&facts) ? entry_for(&facts) : NULL;
}
