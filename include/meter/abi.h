/* What the probes and userspace share. Scope, group and tenant slots live in arrays that userspace
 * maps into its memory. Slot 0 of each is unused, so 0 means "none".
 *
 * Each inode's charge is stamped with the era in which it was read. Anything that may have spoilt
 * earlier readings starts a new era, and only charges of the present era are certain. */
#pragma once

#include <linux/types.h>

#define PL_ONCE(lvalue) (*(volatile __typeof__(lvalue) *)&(lvalue))
#define PL_INLINE static inline __attribute__((always_inline))

/* ---- Inodes ---- */

/* `device` is the kernel's s_dev, which only the probes ever fill in. */
struct pl_inode_key {
    __u32 ino_low;
    __u32 ino_high;
    __u32 device;
};

#define PL_CHARGE_KIB_MAX ((1ULL << 34) - 1)
#define PL_CHARGE_ERA_MASK 0x3ffU
#define PL_CHARGE_SEQUENCE_MASK 0x3fffU

/* All that an inode adds to its scope's counters, in one word that can be swapped. */
union pl_charge {
    __u64 word;
    struct {
        __u64 kib : 34;
        __u64 unlinked : 1;
        __u64 weightless : 1;     /* tracked for its children's sake alone */
        __u64 unlisted : 1;       /* a directory whose children the scan has yet to visit */
        __u64 linked_outside : 1; /* may have a name outside the scope */
        __u64 epoch : 1;          /* differs from the scope's until a scan has found it again */
        __u64 retired : 1;        /* about to leave the map; adds nothing */
        __u64 era : 10;
        __u64 sequence : 14; /* changes with each swap, so that a stale reading loses */
    };
};

PL_INLINE __s64 pl_charge_bytes(union pl_charge charge)
{
    return (__s64)charge.kib * 1024;
}

struct pl_inode_entry {
    union pl_charge charge;
    __u64 address;         /* where the inode was last seen; it may have been freed since */
    __u32 generation;      /* inode numbers get reused */
    __u32 queued_round;    /* the settling round for which it was last queued */
    __u32 unexplained_kib; /* XFS: blocks that may or may not be the file's own */
    __u32 kept_start;      /* XFS: the blocks that fallocate has asked for */
    __u32 kept_end;
    __u16 scope;
    __u8 links;           /* the low bits of i_nlink, to tell a link from an unlink */
    __u8 history_unknown; /* XFS: fallocate may have touched it unseen */
    __u8 is_directory;
    __u8 reserved[3];
    __u32 descriptors_stamp; /* of the last sum over a task's descriptors that took it in */
};

/* ---- Scopes ---- */

#define PL_SUM_ERA_BITS 20
#define PL_SUM_ERA_MASK ((1U << PL_SUM_ERA_BITS) - 1)

/* A sum that holds for one era alone: a signed amount above the era's low bits. */
typedef __u64 pl_era_sum;

PL_INLINE __s64 pl_era_sum_in(pl_era_sum sum, __u32 era)
{
    __s64 amount = (__s64)sum >> PL_SUM_ERA_BITS;
    return ((__u32)sum ^ era) & PL_SUM_ERA_MASK || amount < 0 ? 0 : amount;
}

#define PL_SLOTS_MAX 32768
#define PL_SLOT_GROUPS 2

/* A group's members form a list through these. */
struct pl_membership {
    __u16 group;
    __u16 next;
    __u16 layer; /* if `of_container`: the root of that container, or 0 if it is not counted */
    __u8 of_container;
    __u8 linked_only;
};

struct pl_writer {
    __u32 thread_group; /* as the kernel numbers it */
    __u32 pid;          /* as userspace does */
    char name[16];
};

struct pl_scope_slot {
    /* Written by the probes. */
    pl_era_sum certain_kib; /* of linked files; never above the truth, even for an instant */
    pl_era_sum certain_inodes;
    __s64 linked_bytes; /* as last read, in whatever era */
    __s64 unlinked_bytes;
    __s64 unexplained_bytes;
    __s64 inodes;
    __s64 check_above;
    pl_era_sum peak_kib; /* of the node's era: it is certain if no probe has been skipped since */
    __s64 entries[2];    /* by epoch */
    __s64 unlisted[2];   /* by epoch */
    __u64 mover;         /* the last task to rename something out */
    struct pl_writer writer;
    __u32 doubts; /* each starts an era; userspace raises some too */
    __u32 rescans_asked;
    __u32 root_moves;
    __u32 root_inodes[2]; /* the low halves of the root's number, and of the workdir's */
    __s32 checked_inodes;
    __u32 speculated_kib; /* XFS: preallocated since userspace last cleared this */
    __u8 unit_shift;      /* ext4: log2 of the allocation unit, read once */
    __u8 root_removed;    /* rather than moved, so what is still counted has not left with it */
    __u8 out_of_entries;
    __u8 untimed; /* its filesystem does not report a write once a tick */

    /* Written by userspace. */
    __u32 root_moves_checked;
    struct pl_membership memberships[PL_SLOT_GROUPS];
    __u16 tenant;
    __u8 filesystem;
    __u8 live;
    __u8 epoch;
    __u8 flat;
    __u8 fenced;
    __u8 sealed;
    __u8 has_inode_thresholds;
    __u8 thinned;
    __u8 reserved[2];
};

/* ---- Groups and tenants ---- */

#define PL_GROUP_MEMBERS_MAX 512

enum pl_latch {
    PL_LATCH_OPEN,
    PL_LATCH_CLOSING,
    PL_LATCH_CLOSED
};

/* A group keeps no sum of its own, so changing its members cannot make it drift. */
struct pl_group_slot {
    /* Written by userspace, while `version` is odd. */
    __s64 wake_bytes;
    __s64 fence_bytes;
    __s64 wake_inodes;
    __s64 fence_inodes;
    __s64 quota_bytes;
    __s64 quota_inodes;
    __u32 quota_errno; /* 0 if it has no quota */
    __u32 version;
    __u32 first_member;
    __u32 reserved0;

    __s64 alert_bytes; /* past this, the settler is asked to look at the group's pace */

    /* Written by the probes. */
    pl_era_sum peak_kib; /* as a scope's */
    __s64 fired_bytes;
    __s64 fired_unlinked_bytes;
    __s64 fired_inodes;
    __s64 fired_call_bytes; /* the part of fired_bytes that a call asked for, and did not get */
    __s64 allowance_bytes;  /* what calls may ask for before one is examined again */
    __s64 refused_writes;
    __s64 refused_inodes;
    struct pl_inode_key examined; /* the file of the last call that was */
    struct pl_writer writer;
    __u32 latch;
    __u8 possibly_passed; /* userspace clears these to hear of the next crossing */
    __u8 certainly_passed;
    __u8 reserved[2];
    __u32 fired_tenant;
    __u64 fired_cgroup_id; /* the last killed writer's own: its container's, or one within that */
};

struct pl_tenant_slot {
    __s64 entries;
    __s64 max_entries;
    __u64 cgroup_id;
    __u32 cgroup_is_v1;
    __u32 summing_descriptors;
    __u32 descriptors_stamp;
    __u32 reserved[7];
};

#define PL_UNLINKED_FILES 32
#define PL_PENDING_CALLS 16

struct pl_pending_call {
    struct pl_inode_key key;
    __u32 digest;    /* of its number and arguments */
    __u64 registers; /* where its task keeps those */
    __u32 growth_kib;
    __u32 final_kib; /* the file's charge, once it has ended */
};

/* For a tenant that has a quota. Each is at the place that its inode's or task's number gives. */
struct pl_tenant_files {
    struct pl_inode_key unlinked[PL_UNLINKED_FILES];
    struct pl_pending_call pending[PL_PENDING_CALLS];
};

/* ---- The node ---- */

#define PL_VITAL_PROBES_MAX 8

struct pl_shared {
    __u32 era;
    __u32 round;         /* of settling */
    __u32 scanning;      /* scopes that may hold any inode without an entry */
    __u32 thinned;       /* scopes that keep no entries for small files */
    __u32 quotas;        /* groups that have one */
    __u32 wake_pending;  /* each of these keeps a ring buffer to one record, */
    __u32 alert_pending; /* so that it cannot fill */
    __u32 observer_pid_level;
    __u32 page_shift;
    __u32 cpu_count;
    __u32 last_fired_group;
    __u32 reserved;
    __s64 failed_updates;
    __u64 skipped_runs; /* of vital probes, as of the present era */
    /* Where the kernel counts those, for each probe that can report freed space. */
    __u64 vital_statistics[PL_VITAL_PROBES_MAX];
    /* The hooks refuse a write to this inode that ends at this address, to show that they run. */
    __u64 trial_inode;
    __u64 trial_last_byte;
};

PL_INLINE __u32 pl_era(const struct pl_scope_slot *scope, const struct pl_shared *node)
{
    return PL_ONCE(scope->doubts) + PL_ONCE(node->era);
}

/* ---- Calls from userspace ---- */

/* Userspace shows the probes an inode by holding a descriptor of it, which also keeps it alive. */
enum pl_visit_kind {
    PL_VISIT_FOUND,           /* belongs where its ancestors do */
    PL_VISIT_WEIGHTLESS,      /* the same, without a charge */
    PL_VISIT_UNLINKED,        /* the same, if it has no links */
    PL_VISIT_ROOT,            /* belongs to the batch's scope */
    PL_VISIT_WEIGHTLESS_ROOT, /* the same, without a charge */
    PL_VISIT_WORKDIR,         /* the same, beside the root */
    PL_VISIT_LISTED,          /* a directory whose children have all been visited */
    PL_VISIT_QUERY,           /* only asks whether it is the scope's root */
};

struct pl_visit {
    __s32 fd;
    __u32 kind;
};

/* A request to read an inode again, and its answer. */
struct pl_look {
    struct pl_inode_key key;
    __u32 generation;
    __s64 bytes;
    __u16 scope; /* 0 if it is gone */
    __u8 busy;   /* in the middle of a change */
    __u8 unlinked;
    __u8 open; /* unlinked, surely in its scope, and held by more than the kernel's own work */
    __u8 directory;
    __u8 reserved[2];
};

#define PL_BATCH_MAX 128

struct pl_batch {
    __u32 count;
    __u16 scope;      /* for a visit */
    __u16 filesystem; /* for looks: the one whose program is running */
    __u32 ret_scope;  /* of the last visited inode that has one */
    __u32 thinning;   /* a sweep drops even entries that are up to date */
    __s64 ret_corrected_bytes;
    union {
        struct pl_visit visits[PL_BATCH_MAX];
        struct pl_look looks[PL_BATCH_MAX];
        struct pl_inode_key keys[PL_BATCH_MAX];
    };
};

/* The probes' only global variable. */
struct pl_globals {
    struct pl_shared node;
    struct pl_batch batch;
};

_Static_assert(sizeof(struct pl_inode_key) == 12, "keys are hashed as bytes");
_Static_assert(sizeof(struct pl_inode_entry) == 48, "with its key, fits a 128-byte slab object");
_Static_assert(sizeof(struct pl_scope_slot) == 192, "three cache lines");
_Static_assert(sizeof(struct pl_group_slot) == 192, "three cache lines");
_Static_assert(sizeof(struct pl_tenant_slot) == 64, "one cache line");
_Static_assert(sizeof(struct pl_look) == 32, "both sides must agree on the layout");
