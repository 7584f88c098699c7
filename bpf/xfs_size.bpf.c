/* Reads the tail of XFS's in-memory extent tree, to tell which blocks past the end of a file are
 * the filesystem's own guess. The tree is read without its lock; the caller checks that nothing
 * changed meanwhile. Its layout has been the same since 4.15. */
#include "xfs_size.h"

#define NODE_FANOUT 16
#define LEAF_RECORDS 15
#define HEIGHT_MAX 8
#define LEAVES_MAX 4

struct extent_record {
    __u64 low;  /* offset: 54 bits; the low 10 bits of the disk block */
    __u64 high; /* length: 21 bits; unwritten: 1 bit; the rest of the disk block */
};

struct extent_node {
    __u64 keys[NODE_FANOUT];
    __u64 children[NODE_FANOUT];
};

struct extent_leaf {
    struct extent_record records[LEAF_RECORDS];
    __u64 previous;
    __u64 next;
};

/* A delayed extent has ones in bits 17 to 51 of its disk block. */
#define DELAYED_BITS (((1ULL << 35) - 1) << (17 - 10 + 22))

static __always_inline __u64 larger(__u64 a, __u64 b)
{
    return a > b ? a : b;
}

static __always_inline __u64 smaller(__u64 a, __u64 b)
{
    return a < b ? a : b;
}

__noinline int xfs_scan_record(struct extent_query *query, __u32 index)
{
    struct extent_record record;
    if (!query)
        return false;
    bpf_probe_read_kernel(&record, sizeof(record), (struct extent_record *)query->node + index);
    if (record.high == 0)
        return true;

    __u64 start = record.low & ((1ULL << 54) - 1);
    __u64 end = start + (record.high & ((1ULL << 21) - 1));
    if (end <= query->from)
        return false;

    __u64 first = larger(start, query->from);
    query->ret_unwanted += end - first;
    if ((record.high & DELAYED_BITS) != DELAYED_BITS) {
        __u64 kept_first = larger(first, query->kept_start),
              kept_end = smaller(end, query->kept_end);
        query->ret_unwanted -= kept_end > kept_first ? kept_end - kept_first : 0;
        query->ret_allocated_end = larger(query->ret_allocated_end, end);
    }
    return start > query->from;
}

__noinline int xfs_scan_leaf(struct extent_query *query, __u32 count)
{
    for (__u32 i = 0; i < LEAF_RECORDS && i < count; i++)
        if (!xfs_scan_record(query, count - 1 - i))
            return false;
    return true;
}

static __always_inline __u64 last_leaf(__u64 root, __u32 height)
{
    struct extent_node *node = (struct extent_node *)root;
    for (__u32 level = 1; level < HEIGHT_MAX && level < height; level++) {
        /* Children fill a node from the front. */
        __u64 last = 0;
        for (__u64 step = NODE_FANOUT / 2; step > 0; step /= 2) {
            __u64 child = read_word(&node->children[last + step]);
            /* Branch-free, or the verifier would walk every path through the tree. */
            barrier_var(child);
            last += step * (child >> 63);
        }
        node = (struct extent_node *)read_word(&node->children[last]);
    }
    return (__u64)node;
}

__noinline int xfs_scan_tree(struct extent_query *query)
{
    if (!query)
        return true;

    query->node = last_leaf(query->node, query->height);
    for (int i = 0; i < LEAVES_MAX; i++) {
        if (!query->node || !xfs_scan_leaf(query, LEAF_RECORDS))
            return true;
        query->node = read_word(&((struct extent_leaf *)query->node)->previous);
    }
    return false;
}
