/* XFS's events. Every change to an inode but a buffered write ends in a transaction, which lists
 * all the inodes that it has locked.
 *
 * Programs named vital_ can report freed space, so a skipped run of one starts a new era. Those
 * named fine_ are attached only in the fine gear. Where a module defines a tracepoint, the verifier
 * takes its pointers to be possibly NULL. */
#include "edges.h"
#include "syscall.h"
#include "xfs_size.h"

#include <bpf/bpf_tracing.h>

#define XFS_IOLOCK_EXCL (1 << 0)
#define XFS_ILOCK_EXCL (1 << 2)
#define XFS_INEW (1 << 3)
#define XFS_LI_INODE 0x123b
#define XFS_DATA_FORK 0
/* A delayed extent has ones in bits 17 to 51 of its disk block. */
#define DELAYED_BLOCK (((1ULL << 35) - 1) << 17)

/* A rename has the most: two parents, what it moves, what it replaces, and a whiteout. */
#define TRANSACTION_INODES_MAX 5
/* A new cluster of inodes can add dozens of buffers. */
#define TRANSACTION_ITEMS_MAX 128
/* Inside one long write, look once in this many pages. A large folio starts on such a boundary. */
#define PAGES_BETWEEN_LOOKS 64

const __u32 filesystem_magic = XFS_SUPER_MAGIC;

struct transaction {
    __u64 items; /* the head of its list */
    __u64 inodes[TRANSACTION_INODES_MAX];
    __u32 device;
    __u16 count;
    __u8 renaming;
    __u8 has_tracked_inode;
};

__noinline int xfs_measure_event(struct pl_inode_entry *entry, __u32 causes, __u64 size_floor)
{
    struct pl_scope_slot *scope = live_scope(entry);
    struct reading reading = { .size_floor = size_floor, .flags = READING_EVENT | causes };
    if (!entry || !scope)
        return 0;
    note_writer(scope);
    measure(entry, &reading);
    return 0;
}

/* ---- Transactions ---- */

static __always_inline struct pl_inode_key key_in(const struct transaction *transaction,
                                                  struct inode *inode)
{
    __u64 ino = BPF_CORE_READ(inode, i_ino);
    return (struct pl_inode_key){ (__u32)ino, (__u32)(ino >> 32), transaction->device };
}

__noinline int xfs_take_inode(struct transaction *transaction, __u64 item_address)
{
    struct xfs_inode_log_item *item = (void *)item_address;
    __u32 count = transaction ? transaction->count : TRANSACTION_INODES_MAX;
    if (count >= TRANSACTION_INODES_MAX)
        return 0;

    struct inode *inode = &BPF_CORE_READ(item, ili_inode)->i_vnode;
    transaction->inodes[count] = (__u64)inode;
    transaction->count++;
    if (!transaction->has_tracked_inode) {
        struct pl_inode_key key = key_in(transaction, inode);
        transaction->has_tracked_inode = entry_at(&key) != NULL;
    }
    return 0;
}

/* One read fetches both an item's link and its type. */
__noinline int xfs_list_inodes(struct transaction *transaction)
{
    if (!transaction)
        return 0;
    const __u64 head = transaction->items;
    const __u32 link_offset = bpf_core_field_offset(struct xfs_log_item, li_trans);
    const __u32 type_offset = bpf_core_field_offset(struct xfs_log_item, li_type) - link_offset;
    union {
        __u64 next;
        __u32 words[16];
    } item = { .next = read_word((void *)head) };

    for (int i = 0; i < TRANSACTION_ITEMS_MAX && item.next != head; i++) {
        __u64 link = item.next;
        bpf_probe_read_kernel(&item, sizeof(item), (void *)link);
        if (item.words[type_offset / sizeof(__u32)] == XFS_LI_INODE)
            xfs_take_inode(transaction, link - link_offset);
    }
    return 0;
}

/* A whiteout is made in a transaction of its own, without its directory, and is named later. */
static __always_inline bool is_newborn(struct inode *inode, __u16 type)
{
    struct xfs_inode *ip = OUTER(inode, struct xfs_inode, i_vnode);
    return BPF_CORE_READ(ip, i_flags) & XFS_INEW || (type == S_IFCHR && !first_alias(inode));
}

__noinline int xfs_list_directories(const struct transaction *transaction, struct facts *facts)
{
    if (!transaction || !facts)
        return 0;
    for (__u32 i = 0; i < TRANSACTION_INODES_MAX && i < transaction->count; i++) {
        struct inode *inode = (struct inode *)transaction->inodes[i];
        if (((__u64)inode == facts->address && facts->newborn) || !is_directory(inode, false))
            continue;
        for (int j = OPERATION_DIRECTORIES - 1; j > 0; j--)
            facts->directories[j] = facts->directories[j - 1];
        facts->directories[0] = (__u64)inode;
    }
    return 0;
}

/* The inode's entry, after any change of scope that the transaction stands for. */
static __noinline struct pl_inode_entry *locate(const struct transaction *transaction,
                                                __u64 address, struct pl_inode_key *ret_key)
{
    struct inode *inode = (struct inode *)address;
    __u16 type = BPF_CORE_READ(inode, i_mode) & S_IFMT;
    struct facts facts = { .address = address,
                           .is_directory = type == S_IFDIR,
                           .renaming = transaction->renaming };
    facts.links = BPF_CORE_READ(inode, i_nlink);
    facts.generation = BPF_CORE_READ(inode, i_generation);
    *ret_key = facts.key = key_in(transaction, inode);

    /* A name changes only together with a directory. */
    bool is_alone = transaction->count == 1;
    struct pl_inode_entry *entry = entry_for(&facts);
    facts.newborn = !entry && is_newborn(inode, type);
    if (is_alone && !facts.links && !facts.newborn && inode_is_dying(inode, false))
        return NULL;
    if (!is_alone && !facts.newborn && !facts.is_directory)
        facts.locked = !facts.links || inode_is_locked_by_current(inode, false);

    if (!may_have_moved(&facts, entry, entry || facts.newborn ? 0 : BPF_CORE_READ(inode, i_size)))
        return entry;
    if (!is_alone && facts.links)
        xfs_list_directories(transaction, &facts);
    return follow(&facts, entry);
}

static __always_inline void follow_inode(const struct transaction *transaction, __u64 inode)
{
    struct pl_inode_key key;
    struct pl_inode_entry *entry = locate(transaction, inode, &key);
    if (!entry)
        return;
    note_address(entry, inode);
    xfs_measure_event(entry, READING_MAY_SHRINK | READING_CONSISTENT, 0);
    follow_up(entry, &key);
}

SEC("tp_btf/xfs_trans_commit")
int BPF_PROG(vital_committed, struct xfs_trans *tp)
{
    if (!tp)
        return 0;
    struct super_block *sb = tp->t_mountp->m_super;
    struct transaction transaction = {
        .items = (__u64)&tp->t_items,
        .device = sb->s_dev,
        .renaming = owner_is_current(sb->s_vfs_rename_mutex.owner.counter),
    };
    xfs_list_inodes(&transaction);
    /* Only a file by itself can be an orphan. */
    if (transaction.count > 1 && !transaction.has_tracked_inode && !globals.node.scanning)
        return 0;

    for (__u32 i = 0; i < TRANSACTION_INODES_MAX && i < transaction.count; i++)
        follow_inode(&transaction, transaction.inodes[i]);
    return 0;
}

/* The blocks of an inode without links are freed soon after, in the background. */
SEC("tp_btf/xfs_destroy_inode")
int BPF_PROG(vital_freed, struct xfs_inode *ip)
{
    if (ip && ip->i_vnode.i_nlink == 0) {
        struct pl_inode_key key = key_of(&ip->i_vnode, true);
        ledger_forget(&key);
    }
    return 0;
}

/* ---- Writes ---- */

static __always_inline void follow_write(struct pl_inode_entry *entry, struct inode *inode,
                                         __u64 size_floor)
{
    struct pl_inode_key key = key_of(inode, true);
    note_address(entry, (__u64)inode);
    xfs_measure_event(entry, 0, size_floor);
    follow_up(entry, &key);
}

/* With lazytime, a new timestamp makes no transaction. */
SEC("tp_btf/xfs_update_time")
int BPF_PROG(touched, struct xfs_inode *ip)
{
    bool is_lazy = ip && ip->i_vnode.i_sb->s_flags & SB_LAZYTIME;
    struct pl_inode_entry *entry = is_lazy ? locate_written(&ip->i_vnode) : NULL;
    if (entry)
        follow_write(entry, &ip->i_vnode, 0);
    return 0;
}

/* A delayed extent that runs on past the write is speculation. XFS makes none before the last
 * extent, so nothing that was kept lies beyond it. A direct write's extent is past the end of the
 * file until a kernel worker completes the write, too late for the fence. */
SEC("tp_btf/xfs_iomap_alloc")
int BPF_PROG(vital_mapped, struct xfs_inode *ip, __u64 offset, __u64 length, int fork,
             struct xfs_bmbt_irec *extent)
{
    if (!ip || !extent || fork != XFS_DATA_FORK)
        return 0;
    bool is_delayed = (extent->br_startblock & DELAYED_BLOCK) == DELAYED_BLOCK;
    __u32 block_shift = ip->i_vnode.i_blkbits;
    __u64 end = extent->br_startoff + extent->br_blockcount;
    __u64 speculated = without(
        end, blocks_spanning(larger(offset + length, (__u64)ip->i_vnode.i_size), block_shift));
    struct pl_inode_entry *entry = !is_delayed || speculated ? locate_written(&ip->i_vnode) : NULL;
    struct pl_scope_slot *scope = live_scope(entry);
    if (!scope)
        return 0;

    if (!is_delayed) {
        follow_write(entry, &ip->i_vnode, smaller(offset + length, end << block_shift));
        return 0;
    }
    entry->kept_end = saturated(smaller(entry->kept_end, offset >> block_shift));
    entry->history_unknown = false;
    scope->speculated_kib = saturated(scope->speculated_kib + (speculated << block_shift >> 10));
    for (int i = 0; i < PL_SLOT_GROUPS; i++) {
        struct pl_group_slot *group = group_slot(scope->memberships[i].group);
        if (group)
            group->allowance_bytes = 0;
    }
    return 0;
}

/* The range that the current task passed to fallocate(2), if that is the call it is in. */
static __always_inline bool fallocate_arguments(__u64 *ret_offset, __u64 *ret_length)
{
    struct pt_regs *registers = syscall_registers();
    if (!registers || syscall_number(registers, true) != SYSCALL_FALLOCATE)
        return false;
    *ret_offset = syscall_argument(registers, 2);
    *ret_length = syscall_argument(registers, 3);
    return true;
}

/* Fires before the allocation. Under io_uring, and before 5.15, the range cannot be read. */
SEC("tp_btf/xfs_alloc_file_space")
int BPF_PROG(allocating, struct xfs_inode *ip)
{
    struct pl_inode_entry *entry = ip ? locate_written(&ip->i_vnode) : NULL;
    if (!entry)
        return 0;

    __u32 block_shift = ip->i_vnode.i_blkbits;
    __u64 offset, length;
    note_address(entry, (__u64)&ip->i_vnode);
    if (fallocate_arguments(&offset, &length))
        xfs_keep_range(entry, offset >> block_shift, blocks_spanning(offset + length, block_shift));
    else
        xfs_keep_range(entry, 0, OPEN_END);
    return 0;
}

/* Inserting or collapsing a range moves the kept blocks with the rest. */
static __always_inline int shifting(struct xfs_inode *ip, bool upwards)
{
    struct pl_inode_entry *entry = ip ? entry_of(&ip->i_vnode, true) : NULL;
    if (!entry || !entry->kept_end)
        return 0;

    __u64 offset, length, blocks = OPEN_END;
    if (fallocate_arguments(&offset, &length))
        blocks = length >> ip->i_vnode.i_blkbits;
    if (upwards)
        entry->kept_end = saturated(entry->kept_end + blocks);
    else
        entry->kept_start = (__u32)without(entry->kept_start, blocks);
    return 0;
}

SEC("tp_btf/xfs_insert_file_space")
int BPF_PROG(inserting, struct xfs_inode *ip)
{
    return shifting(ip, true);
}

SEC("tp_btf/xfs_collapse_file_space")
int BPF_PROG(collapsing, struct xfs_inode *ip)
{
    return shifting(ip, false);
}

/* ---- The fine gear ---- */

/* Spares the writes that stay inside blocks which are charged already. */
static __always_inline bool may_have_grown(const struct pl_inode_entry *entry, struct xfs_inode *ip)
{
    __u32 block_shift = ip->i_vnode.i_blkbits;
    __u64 blocks = smaller(ip->i_nblocks + ip->i_delayed_blks,
                           blocks_spanning((__u64)ip->i_vnode.i_size, block_shift));
    return (__s64)(blocks << block_shift) > pl_charge_bytes(entry->charge);
}

/* Extents change under the inode lock. i_size changes later, under the I/O lock, and turns
 * speculation into data. */
SEC("tp_btf/xfs_iunlock")
int BPF_PROG(fine_unlocked, struct xfs_inode *ip, unsigned int locks)
{
    if (!(locks & (XFS_ILOCK_EXCL | XFS_IOLOCK_EXCL)) || !ip || ip->i_flags & XFS_INEW ||
        inode_is_dying(&ip->i_vnode, true))
        return 0;
    struct pl_inode_entry *entry = locate_written(&ip->i_vnode);
    if (entry && may_have_grown(entry, ip))
        follow_write(entry, &ip->i_vnode, 0);
    return 0;
}

/* One mapping can cover all of the speculation, so a long write may go far between two unlocks. */
static __always_inline int page_dirtied(__u64 index, struct address_space *mapping)
{
    if (index % PAGES_BETWEEN_LOOKS != 0 || mapping->host->i_sb->s_magic != XFS_SUPER_MAGIC)
        return 0;
    struct pl_inode_entry *entry = entry_of(mapping->host, true);
    if (!entry)
        return 0;
    note_address(entry, (__u64)mapping->host);
    return xfs_measure_event(entry, 0, (index << globals.node.page_shift) + 1);
}

/* Userspace loads whichever of these two the kernel has. The first came with 5.17. */
SEC("tp_btf/writeback_dirty_folio")
int BPF_PROG(fine_folio_dirtied, struct folio *folio, struct address_space *mapping)
{
    return folio && mapping ? page_dirtied(folio->index, mapping) : 0;
}

SEC("tp_btf/writeback_dirty_page")
int BPF_PROG(fine_page_dirtied, struct page *page, struct address_space *mapping)
{
    return page && mapping ? page_dirtied(page->index, mapping) : 0;
}
