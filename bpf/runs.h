/* What a file has at each block, from the extents that its filesystem keeps in memory. They are
 * read without their lock, so whoever acts on an answer asks twice. */
#pragma once

#include "blocks.h"
#include "ledger.h"

#define TO_THE_END (1ULL << 62)

enum run_kind {
    RUN_UNKNOWN,
    RUN_HOLE,
    RUN_UNWRITTEN, /* allocated, and reads as zeros */
    RUN_DATA,
};

enum trait {
    CAN_ALLOCATE = 1 << 0, /* fallocate works on the file */
    CAN_CLONE = 1 << 1,    /* it can share another's blocks */
    /* Perhaps. If not, XFS's unwritten blocks are mostly data on its way to the disk. */
    WAS_PREALLOCATED = 1 << 2,
};

/* A search for the blocks of one kind that follow `block`. */
struct run {
    __u64 inode;
    __u64 block;
    __u64 node; /* of the tree, as far as the search has come */
    __u64 ret_end;
    __u64 ret_kind;
};

/* Each filesystem defines these. */
int filesystem_find_run(struct run *run);
/* Sets `ret_end` to the block, at or after `block`, past which the file has none that is charged.
 * `block` is the end of the file. */
int filesystem_find_kept_end(const struct pl_inode_entry *entry, struct run *run);
/* Sets `ret_end` to the number of blocks that the file holds, whether or not it is tracked. */
int filesystem_count_held(struct run *run);
/* Returns `enum trait` flags. */
int filesystem_traits(__u64 inode_address);
