#pragma once

#include "kernel.h"

/* One fork's in-memory extent tree, and a question about it. All offsets are in blocks. */
struct extent_query {
    __u64 node; /* the root, and then the leaf being read */
    __u32 height;
    __u32 count;
    __u64 from;       /* look at blocks from here on */
    __u64 kept_start; /* allocated blocks in this range are wanted */
    __u64 kept_end;

    __u64 ret_unwanted; /* how many of the others there are */
    __u64 ret_allocated_end;
};

#define XFS_EXTENT_RECORD_SIZE 16

/* Each goes backwards. These two return whether earlier records can matter. */
int xfs_scan_record(struct extent_query *query, __u32 index);
int xfs_scan_leaf(struct extent_query *query, __u32 count);
int xfs_scan_tree(struct extent_query *query);

/* Returns false if there were too many extents to see them all. For most files the last record
 * settles it, in a single call. */
static __always_inline bool xfs_scan_extents(struct extent_query *query)
{
    if (query->height > 1)
        return xfs_scan_tree(query);
    if (query->height == 0 || query->count == 0)
        return true;
    if (xfs_scan_record(query, query->count - 1))
        xfs_scan_leaf(query, query->count - 1);
    return true;
}
