/* XFS holds, for an inode, its allocated and delayed blocks. Two parts of those are the
 * filesystem's own guesses, which it takes back, and are not charged:
 *  - blocks past the end of the file, unless fallocate or an extent size hint asked for them;
 *  - the copy-on-write fork, which stages overwrites of shared blocks. */
#include "edges.h"
#include "xfs_size.h"

#include <bpf/bpf_tracing.h>

#define XFS_IOLOCK_EXCL (1 << 0)
#define XFS_ILOCK_EXCL (1 << 2)
#define XFS_INEW (1 << 3)
#define XFS_IEOFBLOCKS (1 << 9)
#define XFS_DIFLAG_PREALLOC (1 << 1)
#define XFS_DIFLAG_EXTSIZE (1 << 11)

/* Entries keep block offsets in 32 bits; this stands for "to the end". */
#define OPEN_END (~0U)
/* XFS makes no guess for a smaller file. */
#define GUESSING_SIZE_MIN (64 << 10)
/* Inside one long write, look once in this many pages. A large folio starts on such a boundary. */
#define PAGES_BETWEEN_LOOKS 64

const volatile __u32 page_shift = 12;

static __always_inline __u64 blocks_spanning(__u64 bytes, __u32 block_shift)
{
    return (bytes + (1ULL << block_shift) - 1) >> block_shift;
}

static __always_inline __u32 saturated(__u64 block)
{
    return block < OPEN_END ? (__u32)block : OPEN_END;
}

static __always_inline void describe_fork(struct extent_query *query, struct xfs_ifork *fork,
                                          bool direct)
{
    query->node = (__u64)fork_root(fork, direct);
    query->height = (__u32)FIELD(direct, fork, if_height);
    query->count = (__u32)((__u64)FIELD(direct, fork, if_bytes) / XFS_EXTENT_RECORD_SIZE);
}

static __always_inline __u64 without(__u64 blocks, __u64 unwanted)
{
    return blocks > unwanted ? blocks - unwanted : 0;
}

/* When XFS brings back an inode that the VFS has dropped, it unlocks it while i_size is still 0. */
static __always_inline __u64 file_size(struct xfs_inode *ip, bool direct)
{
    __s64 size = FIELD(direct, ip, i_vnode.i_size), on_disk = FIELD(direct, ip, i_disk_size);
    return (__u64)(size > on_disk ? size : on_disk);
}

/* The fork's blocks all count as delayed. If it is too large to read, none of those is charged. */
static __noinline __u64 delayed_outside_cow_fork(struct xfs_ifork *fork, __u64 delayed)
{
    struct extent_query query = { 0 };
    describe_fork(&query, fork, false);
    return xfs_scan_extents(&query) ? without(delayed, query.ret_unwanted) : 0;
}

/* The kept range ends where the allocated blocks do, so that what truncation freed is not kept when
 * a guess takes its place. Only the holder of the inode's lock may say so, outside fallocate. */
static __always_inline void trim_kept_range(struct pl_inode_entry *entry, struct inode *inode,
                                            const struct extent_query *query)
{
    if (entry->kept_end <= query->ret_allocated_end || entry->kept_end <= query->from ||
        !inode_is_locked_by_current(inode, true))
        return;
    struct task_notes *noted = task_notes(false);
    if (!noted || noted->fallocating != (__u64)inode)
        entry->kept_end = saturated(query->ret_allocated_end);
}

/* For a file that fallocate has touched before we knew it, blocks past the end are taken to be
 * kept, unless XFS has it tagged as holding a guess. */
static __always_inline void assume_history(struct pl_inode_entry *entry, struct xfs_inode *ip,
                                           bool direct)
{
    entry->history_unknown = false;
    if (FIELD(direct, ip, i_diflags) & XFS_DIFLAG_PREALLOC &&
        (!(FIELD(direct, ip, i_flags) & XFS_IEOFBLOCKS) ||
         file_size(ip, direct) < GUESSING_SIZE_MIN))
        entry->kept_end = OPEN_END;
}

/* `size_floor` stands in for i_size, which lags inside a write. */
static __always_inline bool post_reading(struct pl_inode_entry *entry, struct xfs_inode *ip,
                                         bool direct, __u64 size_floor)
{
    struct inode *inode = &ip->i_vnode;
    __u64 seen = PL_ONCE(entry->charge.word);
    barrier();
    bool settled = !xfs_extents_are_locked(ip, direct);
    __u64 allocated = FIELD(direct, ip, i_nblocks), delayed = FIELD(direct, ip, i_delayed_blks);
    __u64 blocks = allocated + delayed;
    __u32 block_shift = FIELD(direct, inode, i_blkbits);
    bool preallocated = FIELD(direct, ip, i_diflags) & XFS_DIFLAG_PREALLOC;

    if (entry->history_unknown)
        assume_history(entry, ip, direct);
    if (settled && blocks > 0 && (FIELD(direct, inode, i_mode) & S_IFMT) == S_IFREG) {
        __u64 size = file_size(ip, direct), held = blocks;
        struct extent_query query = {
            .from = blocks_spanning(size > size_floor ? size : size_floor, block_shift),
        };
        if (FIELD(direct, ip, i_diflags) & XFS_DIFLAG_EXTSIZE) {
            query.kept_end = ~0ULL;
        } else if (preallocated) {
            query.kept_start = entry->kept_start;
            query.kept_end = entry->kept_end == OPEN_END ? ~0ULL : entry->kept_end;
        }
        describe_fork(&query, &ip->i_df, direct);

        struct xfs_ifork *cow_fork = FIELD(direct, ip, i_cowfp);
        if (cow_fork && delayed)
            held = allocated + delayed_outside_cow_fork(cow_fork, delayed);
        bool complete = xfs_scan_extents(&query);
        held = without(held, query.ret_unwanted);
        /* Among the extents not seen, no more than the file and the kept range can be wanted. */
        if (!complete && query.kept_end != ~0ULL)
            held -= without(held, query.from + without(query.kept_end, query.kept_start));

        /* Whoever locked the tree meanwhile has an event of its own to come. */
        settled = !xfs_extents_are_locked(ip, direct) &&
                  FIELD(direct, ip, i_nblocks) == allocated &&
                  FIELD(direct, ip, i_delayed_blks) == delayed &&
                  (__u64)FIELD(direct, &ip->i_df, if_bytes) / XFS_EXTENT_RECORD_SIZE == query.count;
        if (settled)
            blocks = held;
        if (direct && preallocated && settled && complete && query.height > 0)
            trim_kept_range(entry, inode, &query);
    } else if (direct && preallocated && settled && blocks == 0) {
        trim_kept_range(entry, inode, &(struct extent_query){ 0 });
    }
    struct reading reading = { (__u64)inode, seen, blocks << block_shift,
                               reading_flags(inode, direct, settled) };
    return ledger_post(entry, &reading);
}

static __noinline bool post_from_tracepoint(struct pl_inode_entry *entry, struct xfs_inode *ip)
{
    return post_reading(entry, ip, true, 0);
}

__noinline int xfs_post_from_address(struct pl_inode_entry *entry, __u64 inode, __u64 size_floor)
{
    return !entry ||
           post_reading(entry, OUTER(inode, struct xfs_inode, i_vnode), false, size_floor);
}

/* Each attempt walks the extent tree, so there are fewer than on ext4. */
#define XFS_POST_ATTEMPTS 4

static __always_inline void measure(struct pl_inode_entry *entry, struct xfs_inode *ip)
{
    for (int attempt = 0; attempt < XFS_POST_ATTEMPTS; attempt++)
        if (post_from_tracepoint(entry, ip))
            return;
    ledger_give_up(entry);
}

/* Extents change under the inode lock. i_size changes later, under the I/O lock, and turns a guess
 * into data. */
SEC("tp_btf/xfs_iunlock")
int BPF_PROG(xfs_unlocked, struct xfs_inode *ip, unsigned int locks)
{
    if (!(locks & (XFS_ILOCK_EXCL | XFS_IOLOCK_EXCL)) || !ip)
        return 0;

    struct inode *inode = &ip->i_vnode;
    struct pl_inode_entry *entry =
        locks & XFS_ILOCK_EXCL ? locate(inode, ip->i_flags & XFS_INEW) : locate_written(inode);
    if (!entry)
        return 0;
    if (locks & XFS_IOLOCK_EXCL && ip->i_diflags & XFS_DIFLAG_PREALLOC) {
        struct task_notes *noted = task_notes(false);
        if (noted)
            noted->fallocating = 0;
    }
    measure(entry, ip);
    return 0;
}

/* One mapping can cover a whole guess, so a long write may go far between two unlocks. */
static __always_inline int page_dirtied(__u64 index, struct address_space *mapping)
{
    if (index % PAGES_BETWEEN_LOOKS != 0 || mapping->host->i_sb->s_magic != XFS_SUPER_MAGIC)
        return 0;
    struct pl_inode_entry *entry = entry_of(mapping->host, true);
    if (entry)
        xfs_post_from_address(entry, read_word(&mapping->host), (index << page_shift) + 1);
    return 0;
}

SEC("tp_btf/writeback_dirty_folio")
int BPF_PROG(xfs_folio_dirtied, struct folio *folio, struct address_space *mapping)
{
    return folio && mapping ? page_dirtied(folio->index, mapping) : 0;
}

/* The same before 5.17. */
SEC("?tp_btf/writeback_dirty_page")
int BPF_PROG(xfs_page_dirtied, struct page *page, struct address_space *mapping)
{
    return page && mapping ? page_dirtied(page->index, mapping) : 0;
}

/* Fires before the allocation. Where the range is unknown, as under io_uring, it is taken to be all
 * that lies past the present extents. */
SEC("tp_btf/xfs_alloc_file_space")
int BPF_PROG(xfs_fallocating, struct xfs_inode *ip)
{
    struct pl_inode_entry *entry = ip ? locate_written(&ip->i_vnode) : NULL;
    struct task_notes *noted = entry ? task_notes(true) : NULL;
    if (!noted)
        return 0;

    struct inode *inode = &ip->i_vnode;
    __u32 block_shift = inode->i_blkbits;
    __u64 offset, length, end_of_file = blocks_spanning((__u64)inode->i_size, block_shift);
    __u32 start, end = OPEN_END;
    if (fallocate_arguments(&offset, &length)) {
        start = saturated(offset >> block_shift);
        end = saturated(blocks_spanning(offset + length, block_shift));
    } else {
        struct extent_query query = { .from = end_of_file };
        describe_fork(&query, &ip->i_df, true);
        xfs_scan_extents(&query);
        start = saturated(end_of_file + query.ret_unwanted);
        start = query.ret_unwanted ? start : 0;
    }

    if (entry->history_unknown)
        assume_history(entry, ip, true);
    noted->fallocating = (__u64)inode;
    bool keeps_nothing = entry->kept_end <= end_of_file || !(ip->i_diflags & XFS_DIFLAG_PREALLOC);
    if (keeps_nothing || start < entry->kept_start)
        entry->kept_start = start;
    if (keeps_nothing || end > entry->kept_end)
        entry->kept_end = end;
    return 0;
}

/* Inserting or collapsing a range moves the kept blocks with the rest, so the kept range widens. */
static __always_inline int shifting(struct xfs_inode *ip, bool upwards)
{
    struct pl_inode_entry *entry = ip ? entry_of(&ip->i_vnode, true) : NULL;
    struct task_notes *noted = entry && entry->kept_end ? task_notes(true) : NULL;
    if (!noted)
        return 0;

    __u64 offset, length, blocks = OPEN_END;
    if (fallocate_arguments(&offset, &length))
        blocks = length >> ip->i_vnode.i_blkbits;
    noted->fallocating = (__u64)&ip->i_vnode;
    if (upwards)
        entry->kept_end = saturated(entry->kept_end + blocks);
    else
        entry->kept_start = (__u32)without(entry->kept_start, blocks);
    return 0;
}

SEC("tp_btf/xfs_insert_file_space")
int BPF_PROG(xfs_inserting, struct xfs_inode *ip)
{
    return shifting(ip, true);
}

SEC("tp_btf/xfs_collapse_file_space")
int BPF_PROG(xfs_collapsing, struct xfs_inode *ip)
{
    return shifting(ip, false);
}

/* These name the directory before the inode that joins it is unlocked. */
static __always_inline int entering(struct xfs_inode *directory)
{
    if (directory)
        locate(&directory->i_vnode, false);
    return 0;
}

SEC("tp_btf/xfs_create")
int BPF_PROG(xfs_creating, struct xfs_inode *directory)
{
    return entering(directory);
}

SEC("tp_btf/xfs_symlink")
int BPF_PROG(xfs_symlinking, struct xfs_inode *directory)
{
    return entering(directory);
}

SEC("tp_btf/xfs_link")
int BPF_PROG(xfs_linking, struct xfs_inode *directory)
{
    return entering(directory);
}

SEC("tp_btf/xfs_rename")
int BPF_PROG(xfs_renaming, struct xfs_inode *source, struct xfs_inode *target)
{
    entering(source);
    return entering(target);
}

/* The blocks of an inode without links are freed soon after, in the background. */
SEC("tp_btf/xfs_destroy_inode")
int BPF_PROG(xfs_freed, struct xfs_inode *ip)
{
    if (ip && ip->i_vnode.i_nlink == 0) {
        struct pl_inode_key key = key_of(&ip->i_vnode, true);
        ledger_forget(&key);
    }
    return 0;
}

__noinline int xfs_visit_one(__u64 item_address, __u64 scope_id)
{
    struct visit_request request = { item_address, XFS_SUPER_MAGIC, scope_id };
    struct facts facts = { 0 };
    struct pl_inode_entry *entry = adopt_visited(&request, &facts) ? entry_for(&facts) : NULL;
    if (!entry)
        return false;

    __u64 before = entry->charge.word;
    for (int attempt = 0; attempt < XFS_POST_ATTEMPTS; attempt++)
        if (xfs_post_from_address(entry, facts.address, 0))
            break;
    count_correction(entry, before);
    return true;
}

SEC("raw_tp")
int xfs_visit(struct pl_batch *batch)
{
    int found = 0;
    for (__u64 i = 0; i < PL_BATCH_MAX && i < batch->count; i++)
        found += xfs_visit_one(batch->items + i * sizeof(struct pl_visit), batch->scope);
    return found;
}
