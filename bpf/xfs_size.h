#pragma once

#include "measure.h"
#include "xfs_extents.h"

#define XFS_DIFLAG_PREALLOC (1 << 1)

/* Adds a range of blocks to those that fallocate has asked for, before it allocates them. */
int xfs_keep_range(struct pl_inode_entry *entry, __u64 start, __u64 end);

static __always_inline __u32 saturated(__u64 block)
{
    return block < OPEN_END ? (__u32)block : OPEN_END;
}
