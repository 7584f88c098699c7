/* The layout of XFS's in-memory extent trees, which has been the same since 4.15. */
#pragma once

#include "kernel.h"

#define NODE_FANOUT 16
#define HEIGHT_MAX 8
#define XFS_EXTENT_RECORD_SIZE 16
#define XFS_LEAF_RECORDS 15

struct extent_record {
    __u64 low;  /* offset: 54 bits; the low 10 bits of the disk block */
    __u64 high; /* length: 21 bits; unwritten: 1 bit; the rest of the disk block */
};

struct extent_node {
    __u64 keys[NODE_FANOUT];
    __u64 children[NODE_FANOUT];
};

struct extent_leaf {
    struct extent_record records[XFS_LEAF_RECORDS];
    __u64 previous;
    __u64 next;
};

/* A delayed extent has ones in bits 17 to 51 of its disk block. */
#define DELAYED_BITS (((1ULL << 35) - 1) << (17 - 10 + 22))

static __always_inline __u64 record_start(const struct extent_record *record)
{
    return record->low & ((1ULL << 54) - 1);
}

static __always_inline __u64 record_end(const struct extent_record *record)
{
    return record_start(record) + (record->high & ((1ULL << 21) - 1));
}

static __always_inline bool record_is_delayed(const struct extent_record *record)
{
    return (record->high & DELAYED_BITS) == DELAYED_BITS;
}

static __always_inline bool record_is_unwritten(const struct extent_record *record)
{
    return record->high >> 21 & 1;
}
