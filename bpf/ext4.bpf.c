/* ext4 holds, for an inode, its allocated blocks and those reserved for delayed allocation.
 *
 * Programs named vital_ can report freed space, so a skipped run of one starts a new era. Those
 * named fine_ are attached only in the fine gear. Where a module defines a tracepoint, the verifier
 * takes its pointers to be possibly NULL. */
#include "edges.h"

#include <bpf/bpf_tracing.h>

#define EXT4_EA_INODE_FL 0x00200000
/* Inodes of 128 bytes keep their times in whole seconds. */
#define TICK_NS_MIN 1000000

const __u32 filesystem_magic = EXT4_SUPER_MAGIC;

struct changed_directories {
    __u64 addresses[OPERATION_DIRECTORIES];
};

/* Each inode of an operation has an event of its own, and the task may sleep in between. */
struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct changed_directories);
} own_directories SEC(".maps");

/* ---- Sizes ---- */

static __always_inline __u32 reserved_units(struct inode *inode)
{
    struct ext4_inode_info *info = ext4_inode(inode);
    return BPF_CORE_READ(info, i_reserved_data_blocks);
}

/* Reservations are counted in clusters, which are blocks unless the filesystem is bigalloc. */
static __always_inline __u64 reserved_bytes(const struct pl_inode_entry *entry, struct inode *inode,
                                            __u32 units)
{
    struct pl_scope_slot *scope = units ? scope_slot(entry->scope) : NULL;
    if (!scope)
        return 0;
    if (!scope->unit_shift) {
        struct ext4_sb_info *info = BPF_CORE_READ(inode, i_sb, s_fs_info);
        scope->unit_shift =
            (__u8)(BPF_CORE_READ(inode, i_blkbits) + BPF_CORE_READ(info, s_cluster_bits));
    }
    return (__u64)units << scope->unit_shift;
}

/* While reserved blocks are being allocated, both figures may hold them. If the current task is
 * the one at work, it has another event to come before its call returns. */
static __always_inline void check_at_rest(struct reading *reading, struct inode *inode, bool direct,
                                          __u64 sectors, __u32 units)
{
    struct ext4_inode_info *info = ext4_inode(inode);
    order_loads();
    if (BPF_CORE_READ(info, i_data_sem.count.counter) & RWSEM_WRITER_LOCKED) {
        reading->flags |= READING_UNSETTLED;
        if (owner_is_current(BPF_CORE_READ(info, i_data_sem.owner.counter)))
            reading->flags &= ~(__u32)READING_MAY_SHRINK;
        return;
    }
    order_loads();
    if (reserved_units(inode) < units || FIELD(direct, inode, i_blocks) != sectors)
        reading->flags |= READING_UNSETTLED;
}

static __always_inline void read_inode(const struct pl_inode_entry *entry, struct reading *reading,
                                       struct inode *inode, bool direct)
{
    reading->flags |= kind_flags(inode, direct);
    __u64 sectors = FIELD(direct, inode, i_blocks);
    order_loads();
    __u32 units = reading->flags & READING_DIRECTORY ? 0 : reserved_units(inode);
    reading->bytes = sectors * 512 + reserved_bytes(entry, inode, units);
    if (units && !(reading->flags & READING_CONSISTENT))
        check_at_rest(reading, inode, direct, sectors, units);
}

/* A write's only event in the coarse gear is that its timestamp dirties the inode. */
static __always_inline void check_timestamps(struct pl_scope_slot *scope, struct inode *inode,
                                             bool direct)
{
    struct super_block *sb = FIELD(direct, inode, i_sb);
    bool untimed =
        FIELD(direct, sb, s_flags) & SB_LAZYTIME || FIELD(direct, sb, s_time_gran) > TICK_NS_MIN;
    if (scope->untimed != untimed) {
        scope->untimed = untimed;
        alert_settler();
    }
}

__noinline int filesystem_read(struct pl_inode_entry *entry, struct reading *reading)
{
    if (!entry || !reading)
        return 0;
    struct inode *inode = (struct inode *)entry->address;
    read_inode(entry, reading, inode, false);

    struct pl_scope_slot *scope = reading->name ? scope_slot(entry->scope) : NULL;
    if (scope && (reading->flags & READING_DIRECTORY || scope->inodes == 1))
        check_timestamps(scope, inode, false);
    return 0;
}

/* As measure(), but its first attempt reads the tracepoint's own pointer, which is cheaper. */
static __noinline void measure_event(struct pl_inode_entry *entry, struct inode *inode,
                                     __u32 causes)
{
    struct pl_scope_slot *scope = live_scope(entry);
    struct reading reading = { .flags = READING_EVENT | causes };
    if (!scope)
        return;

    note_address(entry, (__u64)inode);
    note_writer(scope);
    check_timestamps(scope, inode, true);
    begin_reading(entry, scope, &reading);
    read_inode(entry, &reading, inode, true);
    if (!ledger_post(entry, &reading))
        measure_and_post(entry, &reading);
    check_thresholds(entry, &reading);
}

/* ---- Names ---- */

/* Without its notes, a task could take anything anywhere unseen. */
static __always_inline void lose_track(const struct facts *facts, struct pl_inode_entry *entry)
{
    count_failure();
    if (facts->renaming)
        __sync_fetch_and_add(&globals.node.era, 1);
    ask_for_rescan(live_scope(entry));
}

/* Brings the directories that the task has changed into the facts, and notes this one. */
__noinline int ext4_recall_directories(struct facts *facts, struct pl_inode_entry *entry)
{
    if (!facts)
        return 0;
    bool is_needed = entry || facts->renaming;
    struct changed_directories *noted =
        bpf_task_storage_get(&own_directories, bpf_get_current_task_btf(), NULL,
                             is_needed ? BPF_LOCAL_STORAGE_GET_F_CREATE : 0);
    if (!noted) {
        if (is_needed)
            lose_track(facts, entry);
        return 0;
    }
    if (facts->is_directory && facts->locked && noted->addresses[0] != facts->address) {
        for (int i = OPERATION_DIRECTORIES - 1; i > 0; i--)
            noted->addresses[i] = noted->addresses[i - 1];
        noted->addresses[0] = facts->address;
    }
    for (int i = 0; i < OPERATION_DIRECTORIES; i++)
        facts->directories[i] = noted->addresses[i];
    return 0;
}

/* ---- Events ---- */

/* These two keep the facts off the stack of what follows them. */

static __noinline struct pl_inode_entry *adopt(struct inode *inode,
                                               struct pl_inode_entry *directory)
{
    /* An inode that holds a large attribute is charged to the attribute's owner already. */
    struct ext4_inode_info *info = ext4_inode(inode);
    if (BPF_CORE_READ(info, i_flags) & EXT4_EA_INODE_FL)
        return NULL;

    struct facts facts;
    identify(&facts, inode, true);
    facts.newborn = true;
    return adopt_newborn(&facts, directory) ? entry_for(&facts) : NULL;
}

/* The inode's entry, after any change of scope that the event stands for. */
static __noinline struct pl_inode_entry *locate(struct inode *inode)
{
    struct facts facts;
    identify(&facts, inode, true);
    facts.locked = inode_is_locked_by_current(inode, true);
    facts.renaming = owner_is_current(inode->i_sb->s_vfs_rename_mutex.owner.counter);

    struct pl_inode_entry *entry = entry_for(&facts);
    bool moved = may_have_moved(&facts, entry, inode->i_size);
    if (facts.is_directory ? facts.locked && (entry || moved) : moved && facts.links)
        ext4_recall_directories(&facts, entry);
    return moved ? follow(&facts, entry) : entry;
}

static __always_inline int follow_event(struct pl_inode_entry *entry, struct inode *inode,
                                        __u32 causes)
{
    if (!entry)
        return 0;
    struct pl_inode_key key = key_of(inode, true);
    measure_event(entry, inode, causes);
    follow_up(entry, &key);
    return 0;
}

SEC("tp_btf/ext4_allocate_inode")
int BPF_PROG(vital_born, struct inode *inode, struct inode *parent)
{
    struct pl_inode_entry *directory = inode && parent ? entry_of(parent, true) : NULL;
    return directory ? follow_event(adopt(inode, directory), inode, 0) : 0;
}

static __always_inline bool is_nameless_and_empty(struct inode *inode)
{
    return !inode->i_dentry.first && inode->i_blocks == 0 && inode->i_size == 0;
}

SEC("tp_btf/ext4_mark_inode_dirty")
int BPF_PROG(vital_changed, struct inode *inode)
{
    /* Most of a short-lived file's events come while it is being made or freed. */
    if (!inode || inode_is_dying(inode, true) || is_nameless_and_empty(inode))
        return 0;
    return follow_event(locate(inode), inode, READING_MAY_SHRINK);
}

SEC("tp_btf/ext4_free_inode")
int BPF_PROG(vital_freed, struct inode *inode)
{
    if (inode) {
        struct pl_inode_key key = key_of(inode, true);
        ledger_forget(&key);
    }
    return 0;
}

SEC("tp_btf/ext4_da_reserve_space")
int BPF_PROG(fine_reserved, struct inode *inode)
{
    struct pl_inode_entry *entry = inode ? locate_written(inode) : NULL;
    if (entry) {
        struct pl_inode_key key = key_of(inode, true);
        measure_event(entry, inode, READING_CONSISTENT);
        queue_for_settler(entry, &key);
    }
    return 0;
}
