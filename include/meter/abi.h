/* What the probes and userspace share. Scope, gauge and tenant slots live in arrays that userspace
 * maps into its memory. Slot 0 of each is unused, so 0 means "none". */
#pragma once

#include <linux/types.h>

/* Gauges are summed at most once in this much growth of a scope, unless a mark is nearer. */
#define PL_CHECK_STRIDE_BYTES (64 << 10)

/* `device` is the kernel's s_dev, which only the probes ever fill in. */
struct pl_inode_key {
    __u32 ino_low;
    __u32 ino_high;
    __u32 device;
};

/* All that an inode adds to its scope's counters, in one word that can be swapped. */
union pl_charge {
    __u64 word;
    struct {
        __u64 sectors : 40;
        __u64 unlinked : 1;
        __u64 weightless : 1;     /* tracked for its children's sake alone */
        __u64 unlisted : 1;       /* a directory whose children the scan has yet to visit */
        __u64 linked_outside : 1; /* may have a name outside the scope */
        __u64 epoch : 1;          /* differs from the scope's until a scan has found it again */
        __u64 retired : 1;        /* about to leave the map; adds nothing */
        __u64 sequence : 18;      /* changes with each swap, so that a stale reading loses */
    };
};

static inline __attribute__((always_inline)) __s64 pl_charge_bytes(union pl_charge charge)
{
    return (__s64)charge.sectors * 512;
}

struct pl_inode_entry {
    union pl_charge charge;
    __u32 generation; /* inode numbers get reused */
    __u16 scope;
    __u8 links;           /* the low bits of i_nlink, to tell a link from an unlink */
    __u8 history_unknown; /* XFS: adopted rather than born, and not yet read */
    __u32 kept_start;     /* XFS: the blocks that fallocate has asked for; see xfs.bpf.c */
    __u32 kept_end;
};

#define PL_SLOT_GAUGES 2

struct pl_scope_slot {
    /* Written by the probes. Neither byte count ever passes the truth, even for an instant. */
    __s64 linked_bytes;
    __s64 unlinked_bytes;
    __s64 excused_bytes; /* unlinked while our own scan may have been what held them */
    __s64 peak_bytes;
    __s64 check_above_bytes;
    __s64 inodes;
    __s64 entries[2];  /* by epoch */
    __s64 unlisted[2]; /* by epoch */
    __u32 rescans_asked;
    __u32 doubts_raised; /* a directory left: the counters may be too high until a scan ends */
    __u32 unit_shift;    /* ext4: log2 of the allocation unit, read once */
    __u32 out_of_entries;
    __s32 checked_inodes;
    __s32 excused_inodes;
    __u32 root_inode;  /* the low half of its number */
    __u8 root_removed; /* rather than moved, so what is still counted has not left with it */
    __u8 reserved[2];

    /* Written by userspace. */
    __u8 live;
    __u32 doubts_settled;
    __u16 tenant;
    __u16 gauges[PL_SLOT_GAUGES];
    __u8 epoch;
    __u8 flat;
    __u8 fenced;
    __u8 sealed;
    __u8 visited; /* we hold descriptors of its files right now */
    __u8 has_inode_marks;
};

#define PL_GAUGE_MEMBERS 68
#define PL_MEMBER_LINKED_ONLY 0x8000
#define PL_SLOTS_MAX PL_MEMBER_LINKED_ONLY

enum pl_latch {
    PL_LATCH_OPEN,
    PL_LATCH_CLOSING,
    PL_LATCH_CLOSED
};

/* A gauge keeps no sum of its own, so changing its members cannot make it drift. */
struct pl_gauge_slot {
    /* Written by userspace, while `version` is odd. */
    __s64 wake_bytes;
    __s64 fence_bytes;
    __s64 wake_inodes;
    __s64 fence_inodes;
    __u32 version;
    __u32 member_count;
    __u16 members[PL_GAUGE_MEMBERS];

    /* Written by the probes. */
    __s64 peak_bytes;
    __s64 fired_bytes;
    __s64 fired_unlinked_bytes;
    __s64 fired_inodes;
    __u32 latch;
    __u32 woken; /* userspace clears it to hear of the next crossing */
    __u32 writer_pid;
    char writer_name[16];
    __u32 reserved[5];
};

#define PL_WATCHED_FILES 12

struct pl_tenant_slot {
    __s64 entries;
    __s64 max_entries;
    __u64 cgroup_id;
    __u32 cgroup_is_v1;
    __u32 reserved;
    __u64 watched[PL_WATCHED_FILES]; /* the addresses of its largest unlinked inodes */
};

struct pl_shared {
    __s64 failed_updates;
    __s64 corrected_bytes; /* by visits */
    __u32 wake_pending;    /* keeps the ring buffer to one record, so that it cannot fill */
    __u32 scans_running;
    __u32 visiting_unlinked; /* we may be the last holder of some unlinked file right now */
    __u32 observer_pid_level;
};

/* Userspace shows the probes an inode by holding a descriptor of it, which also keeps it alive. */
enum pl_visit_kind {
    PL_VISIT_FOUND,           /* belongs where its ancestors do */
    PL_VISIT_WEIGHTLESS,      /* the same, without a charge */
    PL_VISIT_UNLINKED,        /* the same, if it has no links */
    PL_VISIT_ROOT,            /* belongs to the request's scope */
    PL_VISIT_WEIGHTLESS_ROOT, /* the same, without a charge */
    PL_VISIT_WORKDIR,         /* the same, beside the root */
    PL_VISIT_LISTED,          /* a directory whose children have all been visited */
    PL_VISIT_QUERY,           /* only asks whether it is in the request's scope */
};

struct pl_visit {
    __s32 fd;
    __u32 kind;
};

#define PL_BATCH_MAX 128

/* The argument of the programs that userspace runs. A visit returns how many inodes it found in
 * the scope. */
struct pl_batch {
    __u64 items; /* the address of pl_visit or pl_inode_key items */
    __u64 count;
    __u64 scope;
    __u64 keep_unlinked; /* for a sweep */
};

_Static_assert(sizeof(struct pl_inode_key) == 12, "keys are hashed as bytes");
_Static_assert(sizeof(struct pl_inode_entry) == 24, "with its key, fills a 96-byte slab object");
_Static_assert(sizeof(struct pl_scope_slot) == 128, "two cache lines");
_Static_assert(sizeof(struct pl_gauge_slot) == 256, "four cache lines");
_Static_assert(sizeof(struct pl_tenant_slot) == 128, "both sides must agree on the layout");

#define PL_ONCE(lvalue) (*(volatile __typeof__(lvalue) *)&(lvalue))

struct pl_slot_figures {
    __s64 linked_bytes;
    __s64 unlinked_bytes;
    __s64 inodes;
};

/* What may be held against a scope: never more than it truly holds. */
static inline __attribute__((always_inline)) struct pl_slot_figures
pl_slot_figures(const struct pl_scope_slot *scope, const struct pl_shared *shared)
{
    /* A file moving between the two counters could be read in both; reading one twice rules
     * that out. */
    __s64 before = PL_ONCE(scope->unlinked_bytes) - PL_ONCE(scope->excused_bytes);
    __s64 linked = PL_ONCE(scope->linked_bytes);
    __s64 after = PL_ONCE(scope->unlinked_bytes) - PL_ONCE(scope->excused_bytes);
    __s64 unlinked = before < after ? before : after;
    __s32 excused_before = PL_ONCE(scope->excused_inodes);
    __s64 inodes = PL_ONCE(scope->inodes);
    __s32 excused_after = PL_ONCE(scope->excused_inodes);
    inodes -= excused_before > excused_after ? excused_before : excused_after;

    if (!PL_ONCE(scope->live) || PL_ONCE(scope->doubts_raised) != PL_ONCE(scope->doubts_settled))
        return (struct pl_slot_figures){ 0 };
    if (unlinked < 0 || PL_ONCE(shared->visiting_unlinked))
        unlinked = 0;
    return (struct pl_slot_figures){ linked < 0 ? 0 : linked, unlinked, inodes < 0 ? 0 : inodes };
}
