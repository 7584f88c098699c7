/* ext4's extent status tree is a cache. It has a hole once a read or a write has looked there, so
 * after one call that could not be judged, the next can. */
#include "runs.h"

#define TREE_DEPTH_MAX 48
#define EXT4_EXTENTS_FL 0x00080000
/* The top bits of es_pblk. */
#define STATUS_SHIFT 59
#define STATUS_MASK 0xf
#define STATUS_UNWRITTEN (1 << 1)
#define STATUS_HOLE (1 << 3)

static __always_inline __u64 cluster_mask(__u64 inode_address)
{
    struct inode *inode = (struct inode *)inode_address;
    struct ext4_sb_info *info = BPF_CORE_READ(inode, i_sb, s_fs_info);
    return (1ULL << BPF_CORE_READ(info, s_cluster_bits)) - 1;
}

/* With bigalloc, the ends of a hole may lie in clusters that the file has already. */
static __always_inline void take_hole(struct run *run, __u64 start, __u64 end)
{
    __u64 mask = cluster_mask(run->inode);
    __u64 first = (start + mask) & ~mask, last = end & ~mask;
    if (run->block < first) {
        run->ret_end = smaller(first, end);
    } else if (run->block < last) {
        run->ret_kind = RUN_HOLE;
        run->ret_end = last;
    }
}

/* Returns whether the search goes on. */
__noinline int ext4_descend(struct run *run)
{
    if (!run || !run->node)
        return false;
    struct extent_status *extent = OUTER(run->node, struct extent_status, rb_node);
    __u64 start = BPF_CORE_READ(extent, es_lblk), end = start + BPF_CORE_READ(extent, es_len);

    if (run->block < start) {
        run->ret_end = start;
        run->node = (__u64)BPF_CORE_READ(extent, rb_node.rb_left);
        return true;
    }
    if (run->block >= end) {
        run->node = (__u64)BPF_CORE_READ(extent, rb_node.rb_right);
        return true;
    }
    __u64 status = BPF_CORE_READ(extent, es_pblk) >> STATUS_SHIFT & STATUS_MASK;
    run->ret_end = end;
    if (status == STATUS_HOLE)
        take_hole(run, start, end);
    else
        run->ret_kind = status == STATUS_UNWRITTEN ? RUN_UNWRITTEN : RUN_DATA;
    return false;
}

__noinline int filesystem_find_run(struct run *run)
{
    if (!run)
        return 0;
    struct ext4_inode_info *info = ext4_inode((struct inode *)run->inode);
    run->node = (__u64)BPF_CORE_READ(info, i_es_tree.root.rb_node);
    run->ret_kind = RUN_UNKNOWN;
    run->ret_end = TO_THE_END;
    for (int depth = 0; depth < TREE_DEPTH_MAX && ext4_descend(run); depth++)
        continue;
    return 0;
}

/* Of a file that is older than the hooks, its size and its blocks tell how many lie past its end,
 * unless it has holes too. */
__noinline int filesystem_find_kept_end(const struct pl_inode_entry *entry, struct run *run)
{
    if (!entry || !run)
        return 0;
    struct inode *inode = (struct inode *)run->inode;
    __u64 held = (__u64)pl_charge_bytes(entry->charge) >> BPF_CORE_READ(inode, i_blkbits);
    __u64 end_of_file = run->block, mask = cluster_mask(run->inode);

    run->block = larger(larger(end_of_file, entry->kept_end), entry->history_unknown ? held : 0);
    run->block = (run->block + mask) & ~mask;
    filesystem_find_run(run);
    bool may_have_more = run->ret_kind > RUN_HOLE || (entry->history_unknown && held < end_of_file);
    run->ret_end = may_have_more ? TO_THE_END : run->block;
    return 0;
}

__noinline int filesystem_count_held(struct run *run)
{
    if (!run)
        return 0;
    struct inode *inode = (struct inode *)run->inode;
    struct ext4_inode_info *info = ext4_inode(inode);
    run->ret_end = (BPF_CORE_READ(inode, i_blocks) * 512 >> BPF_CORE_READ(inode, i_blkbits)) +
                   BPF_CORE_READ(info, i_reserved_data_blocks);
    return 0;
}

__noinline int filesystem_traits(__u64 inode_address)
{
    struct ext4_inode_info *info = ext4_inode((struct inode *)inode_address);
    return BPF_CORE_READ(info, i_flags) & EXT4_EXTENTS_FL ? CAN_ALLOCATE : 0;
}
