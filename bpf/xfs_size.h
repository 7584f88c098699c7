#pragma once

#include "measure.h"
#include "xfs_extents.h"

#define XFS_DIFLAG_PREALLOC (1 << 1)
#define XFS_DIFLAG_EXTSIZE (1 << 11)

/* Adds a range of blocks to those that fallocate has asked for, before it allocates them. */
int xfs_keep_range(struct pl_inode_entry *entry, __u64 start, __u64 end);
