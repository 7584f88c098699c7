/* Follows inodes through creates, links and renames, and notices those that cross a scope's edge.
 */
#pragma once

#include "measure.h"

#define ORPHAN_BYTES_MIN (64 << 10)

/* Whether to ask if an untracked file's directory is tracked. A large file may have lost its birth
 * to a skipped probe or a full map. XFS does not show where an overlay makes its temporary files.
 */
static __always_inline bool may_be_orphan(const struct facts *facts, __s64 size)
{
    return !facts->is_directory && !facts->renaming &&
           (size >= ORPHAN_BYTES_MIN || (!facts->links && !facts->locked));
}

/* Takes the inode's entry, if it has one. Returns whether that may have come or gone. */
int edges_follow(const struct facts *facts, struct pl_inode_entry *entry);

static __always_inline struct pl_inode_entry *follow(const struct facts *facts,
                                                     struct pl_inode_entry *entry)
{
    return edges_follow(facts, entry) ? entry_for(facts) : entry;
}

/* False for most events, which then need no more than a lookup. */
static __always_inline bool may_have_moved(const struct facts *facts,
                                           const struct pl_inode_entry *entry, __s64 size)
{
    if (facts->renaming || globals.node.scanning)
        return true;
    if (entry && facts->is_directory) {
        struct pl_scope_slot *scope = scope_slot(entry->scope);
        return scope && !scope->sealed && scope->root_inodes[0] == facts->key.ino_low;
    }
    if (entry)
        return facts->links && entry->links != (__u8)facts->links;
    return facts->newborn || may_be_orphan(facts, size) ||
           (facts->locked && facts->links && !facts->is_directory);
}

/* Not inlined, so that the facts leave the stack before the inode is measured. */
static __noinline struct pl_inode_entry *adopt_written(struct inode *inode)
{
    struct facts facts;
    identify(&facts, inode, true);
    return adopt_touched(&facts) ? entry_for(&facts) : NULL;
}

/* The entry of a tracepoint's inode, for an event that can only be a write. */
static __always_inline struct pl_inode_entry *locate_written(struct inode *inode)
{
    struct pl_inode_entry *entry = entry_of(inode, true);
    bool may_be_unseen =
        globals.node.scanning || (globals.node.thinned && inode->i_size >= ORPHAN_BYTES_MIN);
    return entry || !may_be_unseen ? entry : adopt_written(inode);
}
