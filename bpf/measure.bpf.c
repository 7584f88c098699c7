#include "measure.h"

#include <bpf/bpf_tracing.h>

/* Each lost swap means that another task has just posted. */
#define MEASURE_ATTEMPTS 8
#define RECENT_FILES 4

struct recent_files {
    struct pl_inode_key keys[RECENT_FILES];
    __u32 next;
};

/* Each filesystem has its own. A task that is preempted while it writes here loses only a hint. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct recent_files);
} own_recents SEC(".maps");

__noinline int measure_and_post(struct pl_inode_entry *entry, struct reading *reading)
{
    struct pl_scope_slot *scope = live_scope(entry);
    if (!entry || !reading || !scope)
        return 0;

    for (int attempt = 0; attempt < MEASURE_ATTEMPTS; attempt++) {
        begin_reading(entry, scope, reading);
        filesystem_read(entry, reading);
        if (ledger_post(entry, reading))
            return 0;
    }
    reading->flags |= READING_UNSETTLED;
    if (reading->flags & READING_MAY_SHRINK) {
        count_failure();
        raise_doubt(scope);
    }
    return 0;
}

__noinline int measure_queue(struct pl_inode_entry *entry, const struct pl_inode_key *inode_key)
{
    if (!entry || !inode_key)
        return 0;
    struct pl_inode_key key = *inode_key;
    entry->queued_round = PL_ONCE(globals.node.round);
    if (bpf_ringbuf_output(&written, &key, sizeof(key), 0) < 0)
        ask_for_rescan(live_scope(entry));
    return 0;
}

static __always_inline int measure_again(const struct pl_inode_key *key)
{
    struct pl_inode_entry *entry = key->device ? entry_at(key) : NULL;
    if (!entry || !is_cached(entry, key))
        return 0;
    struct reading reading = { 0 };
    measure(entry, &reading);
    return 0;
}

static __always_inline struct recent_files *recent_files(void)
{
    __u32 only = 0;
    return bpf_map_lookup_elem(&own_recents, &only);
}

__noinline int measure_remember(const struct pl_inode_key *key)
{
    struct recent_files *recent = recent_files();
    if (!recent || !key)
        return 0;
    for (int i = 0; i < RECENT_FILES; i++)
        if (recent->keys[i].ino_low == key->ino_low && recent->keys[i].device == key->device)
            return 0;

    struct pl_inode_key *oldest = &recent->keys[recent->next++ % RECENT_FILES];
    struct pl_inode_key displaced = *oldest;
    *oldest = *key;
    return measure_again(&displaced);
}

__noinline int measure_file_again(const struct pl_inode_key *key)
{
    return key ? measure_again(key) : 0;
}

__noinline int measure_recent_files(void)
{
    struct recent_files *recent = recent_files();
    for (int i = 0; recent && i < RECENT_FILES; i++)
        measure_again(&recent->keys[i]);
    return 0;
}

/* A task comes here to be throttled each time that it has dirtied about the square root of the
 * pages that may still be dirtied: every 4 MiB, on a machine of 24 GiB. */
SEC("tp_btf/global_dirty_state")
int BPF_PROG(dirtied_more)
{
    return current_is_kernel_thread() ? 0 : measure_recent_files();
}
