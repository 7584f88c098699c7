#pragma once

#include "kernel.h"

/* One fork's in-memory extent tree, and a question about it. All offsets are in blocks. */
struct extent_query {
    __u64 root;
    __u32 height;
    __u32 count;
    __u64 from;       /* look at blocks from here on */
    __u64 kept_start; /* allocated blocks in this range are wanted */
    __u64 kept_end;

    __u64 ret_unwanted; /* how many of the others there are */
    __u64 ret_allocated_end;
};

#define XFS_EXTENT_RECORD_SIZE 16

/* Returns false if there were too many extents to see them all. */
int xfs_scan_extents(struct extent_query *query);
