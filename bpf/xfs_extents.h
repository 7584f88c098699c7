#pragma once

#include "blocks.h"
#include "xfs_tree.h"

/* One fork's in-memory extent tree, and a question about it. All offsets are in blocks. */
struct extent_query {
    __u64 node; /* the root, and then the leaf being read */
    __u32 height;
    __u32 count;
    __u64 from;       /* look at blocks from here on */
    __u32 kept_start; /* allocated blocks in this range are wanted */
    __u32 kept_end;

    __u64 ret_unwanted; /* how many of the others there are */
    __u64 ret_unwanted_end;
    __u64 ret_delayed; /* how many of those are delayed */
};

/* Returns whether earlier records can matter. */
int xfs_scan_record(struct extent_query *query, __u32 index);
int xfs_scan_leaves(struct extent_query *query, __u32 records_in_last);

static __always_inline void describe_fork(struct extent_query *query, struct xfs_ifork *fork)
{
    query->node = (__u64)fork_root(fork);
    query->height = (__u32)BPF_CORE_READ(fork, if_height);
    query->count = (__u32)((__u64)BPF_CORE_READ(fork, if_bytes) / XFS_EXTENT_RECORD_SIZE);
}

/* Returns false if there were too many extents to see them all. For most files the last record
 * settles it, in a single call. */
static __always_inline bool xfs_scan_extents(struct extent_query *query)
{
    if (query->height > 1)
        return xfs_scan_leaves(query, XFS_LEAF_RECORDS);
    if (query->height == 0 || query->count == 0 || !xfs_scan_record(query, query->count - 1))
        return true;
    return query->count == 1 || xfs_scan_leaves(query, query->count - 1);
}
