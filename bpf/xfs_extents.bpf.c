/* Reads the last leaves of one of XFS's in-memory extent trees. The tree is read without its lock;
 * the caller checks that nothing changed meanwhile. */
#include "xfs_extents.h"

#define LEAVES_MAX 4

__noinline int xfs_scan_record(struct extent_query *query, __u32 index)
{
    struct extent_record record;
    if (!query)
        return false;
    bpf_probe_read_kernel(&record, sizeof(record), (struct extent_record *)query->node + index);
    if (record.high == 0)
        return true;

    __u64 start = record_start(&record);
    __u64 end = record_end(&record);
    if (end <= query->from)
        return false;

    __u64 first = larger(start, query->from);
    __u64 kept_first = larger(first, query->kept_start);
    __u64 kept_end = query->kept_end == OPEN_END ? end : smaller(end, query->kept_end);
    __u64 kept = without(kept_end, kept_first);
    if (record_is_delayed(&record)) {
        kept = 0;
        query->ret_delayed += end - first;
    }
    query->ret_unwanted += end - first - kept;
    if (kept < end - first)
        query->ret_unwanted_end =
            larger(query->ret_unwanted_end, kept && kept_end == end ? kept_first : end);
    return start > query->from;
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

/* Goes backwards. A tree of one leaf has room for its records alone. */
__noinline int xfs_scan_leaves(struct extent_query *query, __u32 records_in_last)
{
    if (!query)
        return true;

    query->node = last_leaf(query->node, query->height);
    for (int leaves = 0; leaves < LEAVES_MAX; leaves++) {
        for (__u32 i = XFS_LEAF_RECORDS; i-- > 0;)
            if (i < records_in_last && !xfs_scan_record(query, i))
                return true;
        query->node =
            query->height > 1 ? read_word(&((struct extent_leaf *)query->node)->previous) : 0;
        if (!query->node)
            return true;
    }
    return false;
}
