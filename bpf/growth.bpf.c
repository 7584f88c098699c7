#include "growth.h"

#include "measure.h"
#include "runs.h"

/* The rest of a range that is more fragmented is unknown. */
#define RUNS_MAX 1024

#define HOLES (1 << RUN_HOLE)
#define DATA (1 << RUN_DATA)
#define HELD (1 << RUN_DATA | 1 << RUN_UNWRITTEN)

/* The blocks of some kinds, in a range of a file. */
struct tally {
    struct run run;
    __u64 end;
    __u32 kinds;
    __u32 ret_kinds_seen;
    __u64 ret_blocks;
};

/* Returns whether there is more of the range. */
__noinline int growth_add_run(struct tally *tally)
{
    if (!tally || tally->run.block >= tally->end)
        return false;
    filesystem_find_run(&tally->run);
    __u64 blocks = without(smaller(tally->run.ret_end, tally->end), tally->run.block);
    __u32 kind = 1U << tally->run.ret_kind;
    tally->ret_kinds_seen |= kind;
    if (tally->kinds & kind)
        tally->ret_blocks += blocks;
    tally->run.block += blocks;
    return blocks > 0;
}

/* Adds to `ret_blocks`. */
__noinline int growth_count(struct tally *tally, __u64 first, __u64 end, __u32 kinds)
{
    if (!tally)
        return 0;
    tally->run.block = first;
    tally->end = end;
    tally->kinds = kinds;
    for (int i = 0; i < RUNS_MAX && growth_add_run(tally); i++)
        continue;
    return 0;
}

__noinline int growth_count_new(const struct pl_inode_entry *entry, struct request *request,
                                struct growth *growth)
{
    if (!entry || !request || !growth)
        return 0;
    struct inode *inode = (struct inode *)entry->address;
    struct tally tally = { .run.inode = entry->address };
    __u32 block_shift = BPF_CORE_READ(inode, i_blkbits);
    __u64 first = request->offset >> block_shift;
    __u64 end = blocks_spanning(request->offset + request->length, block_shift);

    tally.run.block = blocks_spanning((__u64)BPF_CORE_READ(inode, i_size), block_shift);
    filesystem_find_kept_end(entry, &tally.run);
    /* Speculative preallocation that the end of the file jumps over stays for good. */
    __u64 kept_end = tally.run.ret_end;
    growth_count(&tally, kept_end, first, HELD);
    if (tally.ret_blocks)
        request->flags |= REQUEST_DOUBTFUL;
    __u64 past_kept = without(end, larger(first, kept_end));
    growth_count(&tally, first, end - past_kept, HOLES);
    __u64 blocks = tally.ret_blocks + past_kept;

    /* The range can have no more than what the file holds, less what is known to lie elsewhere. */
    if (tally.ret_kinds_seen & 1 << RUN_UNKNOWN) {
        tally.ret_blocks = 0;
        growth_count(&tally, 0, first, HELD);
        growth_count(&tally, end, TO_THE_END, HELD);
        order_loads();
        filesystem_count_held(&tally.run);
        blocks = larger(blocks, without(end - first, without(tally.run.ret_end, tally.ret_blocks)));
    }
    growth->bytes = (__s64)(blocks << block_shift);
    return 0;
}

static __noinline bool can_share_blocks(__u64 source_address, __u64 inode_address)
{
    struct inode *source = (struct inode *)source_address, *inode = (struct inode *)inode_address;
    return filesystem_traits(inode_address) & CAN_CLONE &&
           BPF_CORE_READ(source, i_sb) == BPF_CORE_READ(inode, i_sb);
}

__noinline int growth_leave_out_holes(const struct pl_inode_entry *entry, struct request *request,
                                      struct growth *growth)
{
    if (!entry || !request || !growth)
        return 0;
    struct inode *source = (struct inode *)request->source;
    struct tally tally = { .run.inode = request->source };
    __u32 block_shift = BPF_CORE_READ(source, i_blkbits);
    __u64 first = request->source_offset >> block_shift;
    __u64 end = blocks_spanning(request->source_offset + request->length, block_shift);

    if (can_share_blocks(request->source, entry->address)) {
        bool counts_unwritten = !(filesystem_traits(request->source) & WAS_PREALLOCATED);
        growth_count(&tally, first, end, counts_unwritten ? HELD : DATA);
        if (tally.ret_kinds_seen & tally.kinds & 1 << RUN_UNWRITTEN)
            request->flags |= REQUEST_DOUBTFUL;
    } else {
        /* This is a copy-up, which leaves out unwritten blocks too. A signal cuts it short. */
        request->flags |= REQUEST_DOUBTFUL;
        bool is_ours = BPF_CORE_READ(source, i_sb, s_magic) == filesystem_magic;
        if (is_ours && filesystem_traits(request->source) & WAS_PREALLOCATED)
            growth_count(&tally, first, end, 1 << RUN_UNWRITTEN);
        tally.run.ret_end = BPF_CORE_READ(source, i_blocks) * 512 >> block_shift;
        if (is_ours)
            filesystem_count_held(&tally.run);
        tally.ret_blocks = without(tally.run.ret_end, tally.ret_blocks);
    }
    growth->bytes =
        (__s64)without((__u64)growth->bytes, without(end - first, tally.ret_blocks) << block_shift);
    return 0;
}
