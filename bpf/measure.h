/* Reading an inode into the ledger, at an event or afterwards.
 *
 * In the coarse gear, a file that is being written has an event once a tick, before the write. So
 * each event also arranges for later readings: by the settler, and by this CPU once it has moved on
 * to other files or has dirtied a few more megabytes. */
#pragma once

#include "adopt.h"
#include "fence.h"
#include "unlinked.h"

/* Each filesystem's file defines these. */
extern const __u32 filesystem_magic;
/* Fills in the sizes and flags of a reading, from the inode at the entry's address. */
int filesystem_read(struct pl_inode_entry *entry, struct reading *reading);

/* A skipped probe may have hidden a move, but a pod cannot move anything out of its volumes. */
static __always_inline bool has_kept_all(const struct pl_scope_slot *scope)
{
    return !scope->doubts && !scope->mover && (scope->sealed || !globals.node.era);
}

/* The order matters. What a skipped probe would have reported must not be missed by a reading of
 * the era that the skip began, and a swap must not undo the stamp of a later era. */
static __always_inline void begin_reading(const struct pl_inode_entry *entry,
                                          const struct pl_scope_slot *scope,
                                          struct reading *reading)
{
    union pl_charge seen = { PL_ONCE(entry->charge.word) };
    order_loads();
    reading->era = era_of(scope);
    order_loads();
    reading->seen = seen.word;
    reading->flags &= READING_CAUSES;
    if (is_of_era(seen, reading->era) || has_kept_all(scope) ||
        adopt_is_still_inside(entry, reading->name, reading->era))
        reading->flags |= READING_IN_SCOPE;
}

static __always_inline __u32 kind_flags(struct inode *inode, bool direct)
{
    return (FIELD(direct, inode, i_nlink) ? 0 : READING_UNLINKED) |
           (is_directory(inode, direct) ? READING_DIRECTORY : 0);
}

/* Reads and posts, until no other task gets in between. */
int measure_and_post(struct pl_inode_entry *entry, struct reading *reading);

static __always_inline void check_thresholds(const struct pl_inode_entry *entry,
                                             const struct reading *reading)
{
    if (reading->flags & (READING_GREW | READING_NEW_INODE))
        fence_check(entry, reading);
}

static __always_inline void note_address(struct pl_inode_entry *entry, __u64 inode)
{
    if (entry->address != inode)
        entry->address = inode;
}

/* The caller must know that the entry's address is still its inode's. */
static __always_inline void measure(struct pl_inode_entry *entry, struct reading *reading)
{
    measure_and_post(entry, reading);
    check_thresholds(entry, reading);
}

/* Whether the entry's address is still that of its inode. Inodes are freed by RCU, so it then stays
 * so until the program ends. */
static __always_inline bool is_cached(const struct pl_inode_entry *entry,
                                      const struct pl_inode_key *key)
{
    struct inode *inode = (struct inode *)entry->address;
    if (!inode_is_cached(inode))
        return false;
    order_loads();
    return (__u32)BPF_CORE_READ(inode, i_ino) == key->ino_low &&
           BPF_CORE_READ(inode, i_generation) == entry->generation;
}

int measure_queue(struct pl_inode_entry *entry, const struct pl_inode_key *key);
int measure_remember(const struct pl_inode_key *key);
/* Each does nothing for an inode that has left the cache. The second takes this CPU's last few. */
int measure_file_again(const struct pl_inode_key *key);
int measure_recent_files(void);

static __always_inline void queue_for_settler(struct pl_inode_entry *entry,
                                              const struct pl_inode_key *key)
{
    if (entry->queued_round != PL_ONCE(globals.node.round))
        measure_queue(entry, key);
}

/* After an event that a write may follow. */
static __always_inline void follow_up(struct pl_inode_entry *entry, const struct pl_inode_key *key)
{
    queue_for_settler(entry, key);
    list_if_unlinked(entry, key);
    if (!entry->is_directory)
        measure_remember(key);
}
