/* The programs that userspace runs, each on `globals.batch`. */
#include "measure.h"

#define FOR_EACH_ITEM(i) for (__u32 i = 0; i < PL_BATCH_MAX && i < globals.batch.count; i++)

/* Ask before the reading. A write that ends during it would otherwise leave its tail unseen. */
static __always_inline bool is_being_written(__u64 inode)
{
    bool is_locked = inode_is_locked((struct inode *)inode, false);
    order_loads();
    return is_locked;
}

__noinline int visit_one(__u32 index)
{
    struct facts facts = { 0 };
    struct reading reading = { 0 };
    if (index >= PL_BATCH_MAX)
        return 0;
    struct pl_visit *visit = &globals.batch.visits[index];
    if (!adopt_visited(visit, &facts, &reading))
        return 0;
    struct pl_inode_entry *entry = entry_for(&facts);
    if (!entry)
        return 0;

    __s64 change = -pl_charge_bytes(entry->charge);
    note_address(entry, facts.address);
    bool was_locked = is_being_written(facts.address);
    measure(entry, &reading);
    change += pl_charge_bytes(entry->charge);
    if (reading.flags & (READING_UNLINKED | READING_UNSETTLED) || was_locked)
        queue_for_settler(entry, &facts.key);
    globals.batch.ret_corrected_bytes += change < 0 ? -change : change;
    globals.batch.ret_scope = entry->scope;
    return 0;
}

SEC("raw_tp")
int visit(void *context)
{
    FOR_EACH_ITEM(i)
    visit_one(i);
    return 0;
}

static __always_inline void answer(struct pl_look *look, const struct pl_inode_entry *entry,
                                   const struct reading *reading, bool was_locked)
{
    struct inode *inode = (struct inode *)entry->address;
    union pl_charge charge = { PL_ONCE(entry->charge.word) };

    look->scope = entry->scope;
    look->generation = entry->generation;
    look->bytes = pl_charge_bytes(charge);
    look->busy = reading->flags & READING_UNSETTLED || was_locked;
    look->unlinked = charge.unlinked;
    look->directory = (reading->flags & READING_DIRECTORY) != 0;
    /* sync and writeback hold an inode without a dentry. Every open file has one. */
    look->open = charge.unlinked && is_of_era(charge, reading->era) && first_alias(inode);
}

/* Leaves a look as it is if the inode is gone, or is another filesystem's. */
__noinline int settle_one(__u32 index)
{
    if (index >= PL_BATCH_MAX)
        return 0;
    struct pl_look *look = &globals.batch.looks[index];
    struct pl_inode_entry *entry = entry_at(&look->key);
    struct pl_scope_slot *scope = live_scope(entry);
    if (!scope || scope->filesystem != globals.batch.filesystem)
        return 0;
    /* A skipped probe can leave the entry of an inode that has been freed. */
    __u32 generation = PL_ONCE(entry->generation);
    order_loads();
    if (!is_cached(entry, &look->key))
        return entry->charge.unlinked ? ledger_forget_generation(&look->key, generation) : 0;

    struct reading reading = { 0 };
    bool was_locked = is_being_written(entry->address);
    measure(entry, &reading);
    answer(look, entry, &reading, was_locked);
    list_if_unlinked(entry, &look->key);
    return 0;
}

SEC("raw_tp")
int settle(void *context)
{
    FOR_EACH_ITEM(i)
    settle_one(i);
    return 0;
}

/* No scan can find an unlinked file. It stays, unless it has left with its directory. */
static __always_inline bool keep_unlinked(struct pl_inode_entry *entry,
                                          const struct pl_scope_slot *scope,
                                          const struct pl_inode_key *key)
{
    if (!entry->charge.unlinked)
        return false;
    if (!is_of_era(entry->charge, era_of(scope)) && scope->doubts && is_cached(entry, key) &&
        adopt_has_left(entry))
        return false;
    ledger_set_flags(entry, CHARGE_BITS(.epoch = 1), CHARGE_BITS(.epoch = scope->epoch & 1));
    measure_queue(entry, key);
    return true;
}

/* Drops an entry that its scope's last scan did not find, or whose scope is gone. */
__noinline int sweep_one(__u32 index)
{
    if (index >= PL_BATCH_MAX)
        return 0;
    struct pl_inode_key *key = &globals.batch.keys[index];
    struct pl_inode_entry *entry = entry_at(key);
    struct pl_scope_slot *scope = live_scope(entry);
    __u32 generation = entry ? PL_ONCE(entry->generation) : 0;
    order_loads();
    if (!entry || (scope && entry->charge.epoch == scope->epoch && !globals.batch.thinning))
        return 0;
    return scope && keep_unlinked(entry, scope, key) ? 0
                                                     : ledger_forget_generation(key, generation);
}

SEC("raw_tp")
int sweep(void *context)
{
    FOR_EACH_ITEM(i)
    sweep_one(i);
    return 0;
}

/* Run once. Learns the caller's PID namespace, so that writers can be named as it knows them, and
 * where the kernel counts the skipped runs of some programs: each `kind` is a place for one. */
SEC("raw_tp")
int introduce(void *context)
{
    struct task_struct *task = current_task();
    globals.node.observer_pid_level = BPF_CORE_READ(task, thread_pid, level);

    for (__u32 i = 0; i < PL_VITAL_PROBES_MAX && i < globals.batch.count; i++) {
        struct pl_visit *visit = &globals.batch.visits[i];
        struct file *file = file_of_descriptor((__u32)visit->fd);
        struct bpf_prog *program = BPF_CORE_READ(file, private_data);
        globals.node.vital_statistics[visit->kind % PL_VITAL_PROBES_MAX] =
            (__u64)BPF_CORE_READ(program, stats);
    }
    return 0;
}
