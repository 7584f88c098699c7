/* ext4 holds, for an inode, its allocated blocks and those reserved for delayed allocation. */
#include "edges.h"

#include <bpf/bpf_tracing.h>

#define EXT4_EA_INODE_FL 0x00200000

static __always_inline struct ext4_inode_info *ext4_inode(struct inode *inode)
{
    return OUTER(inode, struct ext4_inode_info, vfs_inode);
}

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
        scope->unit_shift = BPF_CORE_READ(inode, i_blkbits) + BPF_CORE_READ(info, s_cluster_bits);
    }
    return (__u64)units << scope->unit_shift;
}

enum mapping_state {
    MAPPING_AT_REST,
    MAPPING_OURS,
    MAPPING_ANOTHERS
};

static __always_inline enum mapping_state mapping_state(struct inode *inode)
{
    struct ext4_inode_info *info = ext4_inode(inode);
    if (!(BPF_CORE_READ(info, i_data_sem.count.counter) & RWSEM_WRITER_LOCKED))
        return MAPPING_AT_REST;
    return owner_is_current(BPF_CORE_READ(info, i_data_sem.owner.counter)) ? MAPPING_OURS
                                                                           : MAPPING_ANOTHERS;
}

/* While reserved blocks are being allocated, the two figures may both hold them, or neither. The
 * reservation tracepoints see them at moments when they add up, and pass `consistent`, with the
 * units that are about to go. Any other event trusts the sum only if no such change is under way.
 * A reservation always ends in an event, so waiting loses nothing. */
static __always_inline void measure(struct pl_inode_entry *entry, struct inode *inode, bool direct,
                                    __u32 leaving, bool consistent)
{
    for (int attempt = 0; attempt < POST_ATTEMPTS; attempt++) {
        __u64 seen = PL_ONCE(entry->charge.word);
        barrier();
        __u64 sectors = FIELD(direct, inode, i_blocks);
        __u32 reserved = direct && is_directory(inode, true) ? 0 : reserved_units(inode);
        __u64 bytes = sectors * 512 +
                      reserved_bytes(entry, inode, reserved > leaving ? reserved - leaving : 0);

        enum mapping_state state = MAPPING_AT_REST;
        if (reserved > 0 && !consistent) {
            state = mapping_state(inode);
            if (reserved_units(inode) != reserved || FIELD(direct, inode, i_blocks) != sectors)
                continue;
        }
        struct reading reading = { (__u64)inode, seen, state == MAPPING_ANOTHERS ? ~0ULL : bytes,
                                   reading_flags(inode, direct, state == MAPPING_AT_REST) };
        if (ledger_post(entry, &reading))
            return;
    }
    ledger_give_up(entry);
}

/* Where a module defines a tracepoint, the verifier takes its pointers to be possibly NULL. */

SEC("tp_btf/ext4_allocate_inode")
int BPF_PROG(ext4_born, struct inode *inode, struct inode *parent)
{
    struct pl_inode_entry *directory = inode && parent ? entry_of(parent, true) : NULL;
    if (!directory)
        return 0;
    /* An inode that holds a large attribute is charged to the attribute's owner already. */
    struct ext4_inode_info *info = ext4_inode(inode);
    if (BPF_CORE_READ(info, i_flags) & EXT4_EA_INODE_FL)
        return 0;

    struct facts facts;
    identify(&facts, inode, true);
    struct pl_inode_entry *entry = adopt_newborn(&facts, directory) ? entry_for(&facts) : NULL;
    if (entry)
        measure(entry, inode, true, 0, true);
    return 0;
}

SEC("tp_btf/ext4_mark_inode_dirty")
int BPF_PROG(ext4_changed, struct inode *inode)
{
    struct pl_inode_entry *entry = inode ? locate(inode, false) : NULL;
    if (entry)
        measure(entry, inode, true, 0, false);
    return 0;
}

SEC("tp_btf/ext4_da_reserve_space")
int BPF_PROG(ext4_reserved, struct inode *inode)
{
    struct pl_inode_entry *entry = inode ? locate_written(inode) : NULL;
    if (entry)
        measure(entry, inode, true, 0, true);
    return 0;
}

SEC("tp_btf/ext4_da_release_space")
int BPF_PROG(ext4_releasing, struct inode *inode, int units)
{
    struct pl_inode_entry *entry = inode ? entry_of(inode, true) : NULL;
    if (entry)
        measure(entry, inode, true, (__u32)units, true);
    return 0;
}

/* Claimed units are about to become allocated; the others have been allocated already. */
SEC("tp_btf/ext4_da_update_reserve_space")
int BPF_PROG(ext4_converting, struct inode *inode, int units, int claimed)
{
    struct pl_inode_entry *entry = inode ? entry_of(inode, true) : NULL;
    if (entry)
        measure(entry, inode, true, claimed ? 0 : (__u32)units, true);
    return 0;
}

SEC("tp_btf/ext4_free_inode")
int BPF_PROG(ext4_freed, struct inode *inode)
{
    if (inode) {
        struct pl_inode_key key = key_of(inode, true);
        ledger_forget(&key);
    }
    return 0;
}

/* A function of its own, so that its stack does not add to that of adoption. */
__noinline int ext4_measure_address(struct pl_inode_entry *entry, __u64 inode)
{
    if (entry)
        measure(entry, (struct inode *)inode, false, 0, false);
    return 0;
}

__noinline int ext4_visit_one(__u64 item_address, __u64 scope_id)
{
    struct visit_request request = { item_address, EXT4_SUPER_MAGIC, scope_id };
    struct facts facts = { 0 };
    struct pl_inode_entry *entry = adopt_visited(&request, &facts) ? entry_for(&facts) : NULL;
    if (!entry)
        return false;

    __u64 before = entry->charge.word;
    ext4_measure_address(entry, facts.address);
    count_correction(entry, before);
    return true;
}

SEC("raw_tp")
int ext4_visit(struct pl_batch *batch)
{
    int found = 0;
    for (__u64 i = 0; i < PL_BATCH_MAX && i < batch->count; i++)
        found += ext4_visit_one(batch->items + i * sizeof(struct pl_visit), batch->scope);
    return found;
}
