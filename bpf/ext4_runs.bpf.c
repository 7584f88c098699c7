/* ext4's extent status tree is a cache, which always has the delayed blocks. What it lacks is in
 * the inode itself, if the file has at most four extents. Otherwise it is unknown until a read or a
 * write has looked there, so after one call that could not be judged, the next can. */
#include "runs.h"

#define TREE_DEPTH_MAX 48
#define EXT4_EXTENTS_FL 0x00080000
/* The top bits of es_pblk. */
#define STATUS_SHIFT 59
#define STATUS_MASK 0xf
#define STATUS_UNWRITTEN (1 << 1)
#define STATUS_HOLE (1 << 3)
#define EXTENT_MAGIC 0xf30a
#define ROOT_EXTENTS 4
#define ROOT_ITEM_BYTES 12
/* A greater length marks an unwritten extent. */
#define WRITTEN_LENGTH_MAX (1 << 15)

/* The first 8 bytes of each, as on the disk. A header and four extents fill i_data. */
struct root_header {
    __u16 magic, entries, capacity, depth;
};

struct root_extent {
    __u32 block;
    __u16 length, disk_block;
};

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

/* For a block that the cache has nothing on, before `ret_end`. */
__noinline int ext4_search_root(struct run *run)
{
    struct root_header root;
    struct root_extent extent;
    if (!run)
        return 0;
    struct ext4_inode_info *info = ext4_inode((struct inode *)run->inode);
    bpf_probe_read_kernel(&root, sizeof(root), &info->i_data);
    if (root.magic != EXTENT_MAGIC || root.depth != 0 ||
        BPF_CORE_READ(info, i_data_sem.count.counter) & RWSEM_WRITER_LOCKED)
        return 0;

    for (int i = 0; i < ROOT_EXTENTS && i < root.entries; i++) {
        bpf_probe_read_kernel(&extent, sizeof(extent),
                              (char *)&info->i_data + (i + 1) * ROOT_ITEM_BYTES);
        bool is_unwritten = extent.length > WRITTEN_LENGTH_MAX;
        __u64 start = extent.block;
        __u64 end = start + extent.length - (is_unwritten ? WRITTEN_LENGTH_MAX : 0);
        if (run->block >= end)
            continue;
        run->ret_end = smaller(run->ret_end, run->block < start ? start : end);
        if (run->block < start)
            break;
        run->ret_kind = is_unwritten ? RUN_UNWRITTEN : RUN_DATA;
        return 0;
    }
    take_hole(run, run->block, run->ret_end);
    return 0;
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
    return run->node ? 0 : ext4_search_root(run);
}

/* Every block is charged, wherever it lies. */
__noinline int filesystem_find_kept_end(const struct pl_inode_entry *entry, struct run *run)
{
    if (entry && run)
        run->ret_end = TO_THE_END;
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
    return BPF_CORE_READ(info, i_flags) & EXT4_EXTENTS_FL ? CAN_ALLOCATE | WAS_PREALLOCATED : 0;
}
