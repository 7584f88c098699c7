/* The ledger: one entry for each tracked inode, and the counters that sum them. */
#pragma once

#include "maps.h"

/* A rename locks two parents, and at times what it moves and what it replaces. */
#define OPERATION_DIRECTORIES 4

/* An inode, as one event saw it. No struct that a global function takes may have hidden padding:
 * older verifiers refuse stack that was never written. */
struct facts {
    __u64 address;
    /* Those that the current task has just changed, latest first. They may be stale pointers. */
    __u64 directories[OPERATION_DIRECTORIES];
    struct pl_inode_key key;
    __u32 generation;
    __u32 links;
    bool is_directory;
    bool locked;   /* by the current task, as for a link, an unlink or a buffered write */
    bool renaming; /* the current task is in a rename between directories of its filesystem */
    bool newborn;  /* still being created */
};
_Static_assert(sizeof(struct facts) == 8 + 32 + 12 + 4 + 4 + 4, "no padding");

enum reading_flags {
    /* Why it is taken. */
    READING_EVENT = 1 << 0,      /* the current task is changing the inode */
    READING_MAY_SHRINK = 1 << 1, /* and may have freed some of it */
    READING_CONSISTENT = 1 << 2, /* and holds its lock, at a moment when its figures add up */
    READING_CAUSES = READING_EVENT | READING_MAY_SHRINK | READING_CONSISTENT,

    /* What it found. */
    READING_IN_SCOPE = 1 << 3, /* as of its era */
    READING_UNLINKED = 1 << 4,
    READING_DIRECTORY = 1 << 5,
    READING_UNSETTLED = 1 << 6, /* taken in mid-change, so it has no size */

    /* What came of posting it. */
    READING_GREW = 1 << 7, /* by enough for a look at the thresholds */
    READING_NEW_INODE = 1 << 8,
    READING_JUST_UNLINKED = 1 << 9,
};

struct reading {
    __u64 name;       /* a dentry of the inode, or 0 for any */
    __u64 size_floor; /* XFS: stands in for i_size, which lags inside a write */
    __u64 seen;       /* the charge before the inode was read */
    __u64 bytes;
    __u64 unexplained_bytes;
    __u32 era;
    __u32 flags;
};
_Static_assert(sizeof(struct reading) == 5 * 8 + 4 + 4, "no padding");

static __always_inline struct pl_inode_key key_of(struct inode *inode, bool direct)
{
    struct super_block *sb = FIELD(direct, inode, i_sb);
    __u64 ino = FIELD(direct, inode, i_ino);
    return (struct pl_inode_key){ (__u32)ino, (__u32)(ino >> 32), FIELD(direct, sb, s_dev) };
}

static __always_inline bool is_directory(struct inode *inode, bool direct)
{
    return (FIELD(direct, inode, i_mode) & S_IFMT) == S_IFDIR;
}

static __always_inline void identify(struct facts *facts, struct inode *inode, bool direct)
{
    *facts = (struct facts){
        .address = (__u64)inode,
        .key = key_of(inode, direct),
        .generation = FIELD(direct, inode, i_generation),
        .links = FIELD(direct, inode, i_nlink),
        .is_directory = is_directory(inode, direct),
    };
}

static __always_inline struct pl_inode_entry *entry_at(const struct pl_inode_key *inode_key)
{
    /* Before 6.2, a key must be on the stack. */
    struct pl_inode_key key = *inode_key;
    return bpf_map_lookup_elem(&inodes, &key);
}

static __always_inline struct pl_inode_entry *entry_for(const struct facts *facts)
{
    struct pl_inode_entry *entry = entry_at(&facts->key);
    return entry && entry->generation == facts->generation ? entry : NULL;
}

static __always_inline struct pl_inode_entry *entry_of(struct inode *inode, bool direct)
{
    struct pl_inode_key key = key_of(inode, direct);
    struct pl_inode_entry *entry = bpf_map_lookup_elem(&inodes, &key);
    return entry && entry->generation == FIELD(direct, inode, i_generation) ? entry : NULL;
}

/* The scope of an entry, unless userspace has let that scope go. */
static __always_inline struct pl_scope_slot *live_scope(const struct pl_inode_entry *entry)
{
    struct pl_scope_slot *scope = entry ? scope_slot(entry->scope) : NULL;
    return scope && scope->live ? scope : NULL;
}

static __always_inline bool is_of_era(union pl_charge charge, __u32 era)
{
    return charge.era == (era & PL_CHARGE_ERA_MASK);
}

/* Records a reading. If another task has posted since `seen` was loaded, the reading may be stale,
 * and this returns false. */
int ledger_post(struct pl_inode_entry *entry, struct reading *reading);

int ledger_try_insert(const struct facts *facts, __u32 scope_id, __u64 charge);
/* Gives the bits of `mask` in the entry's charge the values that they have in `bits`. */
int ledger_set_flags(struct pl_inode_entry *entry, __u64 mask, __u64 bits);

#define ANY_GENERATION (~0ULL)
/* For a caller that does not hold the inode, whose number may be another's by now. */
int ledger_forget_generation(const struct pl_inode_key *inode_key, __u64 generation);

static __always_inline int ledger_forget(const struct pl_inode_key *inode_key)
{
    return ledger_forget_generation(inode_key, ANY_GENERATION);
}

/* Another task may have inserted this very inode first; anything else under its key is left over,
 * and is replaced. The new entry is empty until its first post. */
static __always_inline bool ledger_insert(const struct facts *facts, __u32 scope_id, __u64 charge)
{
    int r = ledger_try_insert(facts, scope_id, charge);
    if (r != -EEXIST)
        return r == 0;
    struct pl_inode_entry *entry = entry_for(facts);
    if (entry && entry->scope == scope_id)
        return true;
    ledger_forget(&facts->key);
    return ledger_try_insert(facts, scope_id, charge) == 0;
}

#define CHARGE_BITS(...) (((union pl_charge){ __VA_ARGS__ }).word)

/* Thresholds are looked at when this passes `check_above`. It rises with either bound. */
static __always_inline __s64 scope_level(const struct pl_scope_slot *scope)
{
    return scope->linked_bytes + scope->unlinked_bytes + scope->unexplained_bytes +
           pl_era_sum_in(scope->certain_kib, era_of(scope)) * 1024;
}

/* The most that the level rises between two looks. */
#define CHECK_STRIDE (128 << 10)
