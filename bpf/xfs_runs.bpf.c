/* Once XFS has read a file's extents, its tree has them all, and what is not in it is a hole. */
#include "runs.h"
#include "xfs_size.h"

#define XFS_SB_FEAT_RO_COMPAT_REFLINK (1 << 2)

static __always_inline struct xfs_inode *xfs_inode_at(__u64 inode_address)
{
    return OUTER(inode_address, struct xfs_inode, i_vnode);
}

/* A key is the first block below its child. An unused one is larger than any block. */
__noinline int xfs_descend(struct run *run)
{
    if (!run)
        return 0;
    struct extent_node *node = (struct extent_node *)run->node;
    __u64 child = 0;
    for (__u64 step = NODE_FANOUT / 2; step > 0; step /= 2) {
        __u64 key = read_word(&node->keys[child + step]);
        if (key <= run->block)
            child += step;
        else
            run->ret_end = smaller(run->ret_end, key);
    }
    run->node = read_word(&node->children[child]);
    return 0;
}

/* Returns whether the search goes on. */
__noinline int xfs_try_record(struct run *run, __u32 index)
{
    struct extent_record record;
    if (!run)
        return false;
    if (bpf_probe_read_kernel(&record, sizeof(record), (struct extent_record *)run->node + index)) {
        run->ret_kind = RUN_UNKNOWN;
        return false;
    }
    if (record.high == 0)
        return false;
    if (record_end(&record) <= run->block)
        return true;

    run->ret_end = record_start(&record);
    if (run->ret_end <= run->block) {
        run->ret_end = record_end(&record);
        run->ret_kind = record_is_unwritten(&record) ? RUN_UNWRITTEN : RUN_DATA;
    }
    return false;
}

__noinline int filesystem_find_run(struct run *run)
{
    if (!run)
        return 0;
    struct xfs_inode *ip = xfs_inode_at(run->inode);
    struct extent_query fork;
    describe_fork(&fork, &ip->i_df);
    run->node = fork.node;
    run->ret_end = TO_THE_END;
    run->ret_kind = fork.height == 0 && BPF_CORE_READ(ip, i_nblocks) ? RUN_UNKNOWN : RUN_HOLE;

    for (__u32 level = 1; level < HEIGHT_MAX && level < fork.height; level++)
        xfs_descend(run);
    /* A tree of one leaf has room for its records alone. */
    for (__u32 i = 0; i < XFS_LEAF_RECORDS && i < fork.count && xfs_try_record(run, i); i++)
        continue;
    order_loads();
    /* While an extent is being split, a part of it is missing. */
    if (run->ret_kind == RUN_HOLE && xfs_extents_are_locked(ip))
        run->ret_kind = RUN_UNKNOWN;
    return 0;
}

/* Speculative preallocation is not charged, so a write into it is growth. */
__noinline int filesystem_find_kept_end(const struct pl_inode_entry *entry, struct run *run)
{
    if (!entry || !run)
        return 0;
    struct xfs_inode *ip = xfs_inode_at(run->inode);
    __u16 flags = BPF_CORE_READ(ip, i_diflags);

    if (!(flags & (XFS_DIFLAG_PREALLOC | XFS_DIFLAG_EXTSIZE)))
        run->ret_end = run->block;
    else if (flags & XFS_DIFLAG_EXTSIZE || entry->history_unknown || entry->kept_end == OPEN_END)
        run->ret_end = TO_THE_END;
    else
        run->ret_end = larger(run->block, entry->kept_end);
    return 0;
}

__noinline int filesystem_count_held(struct run *run)
{
    if (!run)
        return 0;
    struct xfs_inode *ip = xfs_inode_at(run->inode);
    run->ret_end = BPF_CORE_READ(ip, i_nblocks) + BPF_CORE_READ(ip, i_delayed_blks);
    return 0;
}

__noinline int filesystem_traits(__u64 inode_address)
{
    struct inode *inode = (struct inode *)inode_address;
    struct xfs_mount *mount = BPF_CORE_READ(inode, i_sb, s_fs_info);
    __u32 features = BPF_CORE_READ(mount, m_sb.sb_features_ro_compat);
    struct xfs_inode *ip = xfs_inode_at(inode_address);
    __u16 flags = BPF_CORE_READ(ip, i_diflags);
    return CAN_ALLOCATE | (features & XFS_SB_FEAT_RO_COMPAT_REFLINK ? CAN_CLONE : 0) |
           (flags & (XFS_DIFLAG_PREALLOC | XFS_DIFLAG_EXTSIZE) ? WAS_PREALLOCATED : 0);
}
