/* How an inode comes to belong to a scope: by birth, by ancestry, or by a visit from userspace. */
#pragma once

#include "ledger.h"

#define ANCESTORS_MAX 64

/* A new inode takes its directory's scope. */
int adopt_newborn(const struct facts *facts, const struct pl_inode_entry *directory);

/* Finds an inode's scope from one of its names, looking up to so many ancestors. */
int adopt_by_name(const struct facts *facts, __u64 dentry_address, __u32 ancestors,
                  bool weightless);

/* For an inode that a scan has yet to reach, or cannot. */
static __always_inline bool adopt_touched(const struct facts *facts)
{
    struct dentry *alias = first_alias((struct inode *)facts->address);
    /* Once every directory is tracked, the parent alone decides. */
    __u32 ancestors = globals.node.scanning || globals.node.thinned ? ANCESTORS_MAX : 1;
    return alias && adopt_by_name(facts, (__u64)alias, ancestors, false);
}

/* Whether an inode's ancestors lead to its scope in this era. `name` is a dentry of it, or 0. */
int adopt_is_still_inside(const struct pl_inode_entry *entry, __u64 name, __u32 era);
/* Whether, once a scan has ended, its directory is not in its scope. */
int adopt_has_left(const struct pl_inode_entry *entry);

/* Returns whether the visited inode is in a scope; the caller then reads its size. */
int adopt_visited(const struct pl_visit *visit, struct facts *ret_facts,
                  struct reading *ret_reading);
