/* The ledger: one entry for each tracked inode, and the counters that sum them. */
#pragma once

#include "maps.h"

/* Each lost swap means that another task has just posted, so a few attempts are plenty. */
#define POST_ATTEMPTS 8

/* An inode, as one event saw it. */
struct facts {
    __u64 address;
    struct pl_inode_key key;
    __u32 generation;
    __u32 links;
    bool is_directory;
    bool locked;   /* by the current task, as for a link, an unlink or a buffered write */
    bool renaming; /* the current task is in a rename between directories of its filesystem */
    bool newborn;  /* XFS: still being created */
};

/* Where and how a new entry goes. */
struct placement {
    __u32 scope_id;
    union pl_charge charge;
};

enum reading_flags {
    READING_UNLINKED = 1,
    READING_DIRECTORY = 2,
    READING_UNSETTLED = 4, /* taken in mid-change: it may lower a charge, but not raise it */
};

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

static __always_inline struct pl_inode_entry *entry_for(const struct facts *facts)
{
    /* Before 6.2, a key must be on the stack. */
    struct pl_inode_key key = facts->key;
    struct pl_inode_entry *entry = bpf_map_lookup_elem(&inodes, &key);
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

static __always_inline __u32 reading_flags(struct inode *inode, bool direct, bool settled)
{
    return (FIELD(direct, inode, i_nlink) ? 0 : READING_UNLINKED) |
           (is_directory(inode, direct) ? READING_DIRECTORY : 0) |
           (settled ? 0 : READING_UNSETTLED);
}

/* Records a size. Load `seen` from the entry first and read the inode after: if another task has
 * posted since, the reading may be stale, and this returns false. */
struct reading {
    __u64 address; /* of the inode */
    __u64 seen;
    __u64 bytes;
    __u32 flags;
};
int ledger_post(struct pl_inode_entry *entry, const struct reading *reading);
int ledger_give_up(const struct pl_inode_entry *entry);

/* Replaces whatever entry has the same key. The new one is empty until its first post. */
int ledger_insert(const struct facts *facts, const struct placement *placement);
/* Gives the bits of `mask` in the entry's charge the values that they have in `bits`. */
int ledger_set_flags(struct pl_inode_entry *entry, __u64 mask, __u64 bits);
int ledger_forget(const struct pl_inode_key *inode_key);

static __always_inline void count_correction(const struct pl_inode_entry *entry, __u64 before)
{
    __s64 change = pl_charge_bytes(entry->charge) - pl_charge_bytes((union pl_charge){ before });
    shared.corrected_bytes += change < 0 ? -change : change;
}

#define CHARGE_BITS(...) (((union pl_charge){ __VA_ARGS__ }).word)
