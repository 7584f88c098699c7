/* XFS holds, for an inode, its allocated and delayed blocks. Two parts of those are the
 * filesystem's own, which it takes back, and are not charged:
 *  - speculative preallocation: blocks past the end of the file, unless fallocate or an extent
 *    size hint asked for them;
 *  - the copy-on-write fork, where it stages overwrites of shared blocks.
 * Blocks that could be either XFS's or the file's are reported as unexplained. */
#include "xfs_size.h"

/* XFS does not speculate for a smaller file, nor by more than twice a file's size. */
#define SPECULATING_SIZE_MIN (64 << 10)

/* An inode's figures, in blocks, and what they come to. */
struct blocks {
    __u64 allocated;
    __u64 delayed;
    __u64 end_of_file;
    __u64 ret_charged;
    __u64 ret_unexplained;
    __u64 ret_inferred; /* charged only because speculation could not be that large */
};

static __always_inline struct xfs_inode *xfs_inode_of(const struct pl_inode_entry *entry)
{
    return OUTER(entry->address, struct xfs_inode, i_vnode);
}

/* When XFS brings back an inode that the VFS has dropped, i_size is 0 for a moment. */
static __always_inline __u64 file_size(struct xfs_inode *ip)
{
    return larger((__u64)BPF_CORE_READ(ip, i_vnode.i_size), (__u64)BPF_CORE_READ(ip, i_disk_size));
}

/* Takes out the blocks past the end of the file that nobody asked for. */
__noinline int xfs_leave_out_tail(const struct pl_inode_entry *entry, struct blocks *blocks,
                                  __u64 size)
{
    if (!entry || !blocks)
        return 0;
    struct xfs_inode *ip = xfs_inode_of(entry);
    struct extent_query query = { .from = blocks->end_of_file };
    __u16 flags = BPF_CORE_READ(ip, i_diflags);
    if (flags & XFS_DIFLAG_EXTSIZE) {
        query.kept_end = OPEN_END;
    } else if (flags & XFS_DIFLAG_PREALLOC) {
        query.kept_start = entry->kept_start;
        query.kept_end = entry->kept_end;
    }
    describe_fork(&query, &ip->i_df);
    bool is_complete = xfs_scan_extents(&query);

    /* Speculation begins at the end of the file, so extents that were not seen may hide it all. */
    __u64 speculation_max = size < SPECULATING_SIZE_MIN ? 0 : 2 * blocks->end_of_file;
    __u64 doubtful = is_complete ? 0 : speculation_max, unwanted = query.ret_unwanted;
    if (flags & XFS_DIFLAG_PREALLOC) {
        /* Once written back, it looks just like what a fallocate that we did not see has left. */
        __u64 written_back = smaller(unwanted - query.ret_delayed, speculation_max);
        blocks->ret_inferred = unwanted - query.ret_delayed - written_back;
        doubtful = larger(doubtful, entry->history_unknown ? written_back : 0);
        unwanted = query.ret_delayed + (entry->history_unknown ? 0 : written_back);
    }
    blocks->ret_charged = without(blocks->ret_charged, unwanted);
    doubtful = smaller(doubtful, blocks->ret_charged);
    blocks->ret_charged -= doubtful;
    blocks->ret_unexplained += doubtful;
    return 0;
}

/* All the fork's blocks count as delayed. So do those that a chain of transactions is about to map.
 * If there may be any of those, or the fork is too large to add up, only the delayed blocks that
 * the data fork shows are charged. */
__noinline int xfs_leave_out_staged(const struct pl_inode_entry *entry, struct blocks *blocks,
                                    __u64 cow_fork, bool in_transaction)
{
    if (!entry || !blocks)
        return 0;
    struct extent_query query = { 0 };
    describe_fork(&query, (struct xfs_ifork *)cow_fork);
    bool is_complete = !in_transaction && xfs_scan_extents(&query);
    __u64 staged = smaller(query.ret_unwanted, blocks->delayed);

    if (!is_complete) {
        query = (struct extent_query){ 0 };
        describe_fork(&query, &xfs_inode_of(entry)->i_df);
        xfs_scan_extents(&query);
        staged = without(blocks->delayed, query.ret_delayed);
    }
    blocks->ret_charged -= staged;
    blocks->ret_unexplained = staged;
    return 0;
}

static __always_inline void apply_size_rule(const struct pl_inode_entry *entry,
                                            struct blocks *blocks, __u64 size, bool in_transaction)
{
    struct xfs_inode *ip = xfs_inode_of(entry);
    __u64 cow_fork = blocks->delayed ? (__u64)BPF_CORE_READ(ip, i_cowfp) : 0;
    if (cow_fork)
        xfs_leave_out_staged(entry, blocks, cow_fork, in_transaction);
    __u64 staged = blocks->ret_unexplained;

    blocks->ret_unexplained = 0;
    if (size >= SPECULATING_SIZE_MIN || blocks->ret_charged > blocks->end_of_file)
        xfs_leave_out_tail(entry, blocks, size);
    /* Staged blocks are new data only over a hole. With a kept tail, the charge hides those. */
    __u64 holes = staged && BPF_CORE_READ(ip, i_diflags) & XFS_DIFLAG_PREALLOC
                      ? blocks->end_of_file
                      : without(blocks->end_of_file, blocks->ret_charged);
    blocks->ret_unexplained += smaller(staged, holes);
}

/* Whoever locked the extents meanwhile has an event of its own to come. */
static __always_inline bool has_changed(struct xfs_inode *ip, const struct blocks *blocks,
                                        __s64 fork_bytes)
{
    order_loads();
    if (xfs_extents_are_locked(ip))
        return true;
    order_loads();
    return BPF_CORE_READ(ip, i_nblocks) != blocks->allocated ||
           BPF_CORE_READ(ip, i_delayed_blks) != blocks->delayed ||
           BPF_CORE_READ(ip, i_df.if_bytes) != fork_bytes;
}

__noinline int filesystem_read(struct pl_inode_entry *entry, struct reading *reading)
{
    if (!entry || !reading)
        return 0;
    struct xfs_inode *ip = xfs_inode_of(entry);
    __u16 type = BPF_CORE_READ(ip, i_vnode.i_mode) & S_IFMT;
    bool is_ours = reading->flags & READING_CONSISTENT;
    reading->flags |= (BPF_CORE_READ(ip, i_vnode.i_nlink) ? 0 : READING_UNLINKED) |
                      (type == S_IFDIR ? READING_DIRECTORY : 0);
    if (type == S_IFREG && !is_ours && xfs_extents_are_locked(ip)) {
        reading->flags |= READING_UNSETTLED;
        return 0;
    }

    order_loads();
    struct blocks blocks = { .allocated = BPF_CORE_READ(ip, i_nblocks) };
    if (type == S_IFREG)
        blocks.delayed = BPF_CORE_READ(ip, i_delayed_blks);
    blocks.ret_charged = blocks.allocated + blocks.delayed;
    __u32 block_shift = blocks.ret_charged ? BPF_CORE_READ(ip, i_vnode.i_blkbits) : 0;

    if (type == S_IFREG && blocks.ret_charged) {
        __s64 fork_bytes = is_ours ? 0 : BPF_CORE_READ(ip, i_df.if_bytes);
        __u64 size = larger(file_size(ip), reading->size_floor);
        blocks.end_of_file = blocks_spanning(size, block_shift);
        apply_size_rule(entry, &blocks, size, is_ours);
        if (!is_ours && has_changed(ip, &blocks, fork_bytes))
            reading->flags |= READING_UNSETTLED;
    }
    /* A truncation lowers the size first, and leaves speculation that looks too large to be any. */
    if (blocks.ret_inferred && inode_is_locked(&ip->i_vnode, false)) {
        __u64 before = (__u64)pl_charge_bytes((union pl_charge){ reading->seen }) >> block_shift;
        blocks.ret_charged -= smaller(blocks.ret_inferred, without(blocks.ret_charged, before));
    }
    reading->bytes = blocks.ret_charged << block_shift;
    reading->unexplained_bytes = blocks.ret_unexplained << block_shift;
    return 0;
}

/* One range is remembered for a file. Where a new one is apart from it, the gap between them must
 * not take in XFS's speculation. */
__noinline int xfs_keep_range(struct pl_inode_entry *entry, __u64 start, __u64 end)
{
    if (!entry)
        return 0;
    struct xfs_inode *ip = xfs_inode_of(entry);
    __u64 end_of_file = blocks_spanning(file_size(ip), BPF_CORE_READ(ip, i_vnode.i_blkbits));
    if (!(BPF_CORE_READ(ip, i_diflags) & XFS_DIFLAG_PREALLOC))
        entry->history_unknown = entry->kept_start = entry->kept_end = 0;
    bool keeps_some = entry->kept_end > end_of_file;
    bool is_apart = keeps_some && (start > entry->kept_end || end < entry->kept_start);

    struct extent_query query = { .from = end_of_file };
    if (keeps_some) {
        query.kept_start = entry->kept_start;
        query.kept_end = entry->kept_end;
    }
    describe_fork(&query, &ip->i_df);
    xfs_scan_extents(&query);

    /* An unknown range is taken to be all that lies past the speculation. */
    __u64 floor = is_apart || end == OPEN_END ? query.ret_unwanted_end : 0;
    entry->kept_start =
        saturated(larger(floor, keeps_some ? smaller(start, entry->kept_start) : start));
    entry->kept_end = saturated(keeps_some ? larger(end, entry->kept_end) : end);
    return 0;
}
