/* Sums of a scope group, and whose group it is. */
#pragma once

#include "ledger.h"

#define LAYER_UNKNOWN 0xffff

struct figures {
    __s64 bytes;
    __s64 inodes;
};

/* One look at a group, from where the current task stands. */
struct check {
    struct figures possible;
    struct figures certain;
    struct figures proven; /* the same, less other containers, which may have exited */
    __s64 open_bytes;      /* of the unlinked file that the task is changing now, if any */
    __u64 open_inode;
    __s64 other_open_bytes; /* of other unlinked files that are held, and of running calls */
    __u32 flags;            /* the reading's */
    __u16 scope;            /* the one that grew */
    __u16 layer;            /* the task's root */
    __u16 group;
    __u16 next_member;
    __u32 is_open;
    __u32 node_era;    /* from before anything was summed */
    __u32 counts_open; /* the group does */
};
_Static_assert(sizeof(struct check) == 3 * 16 + 3 * 8 + 4 + 4 * 2 + 3 * 4, "no padding");

/* Fills in the check's three sums. Members are read one by one, so space that moves between two
 * could be seen in both. A second sum starts after the first has ended, and cannot see that move.
 */
int group_sum(const struct pl_group_slot *group, struct check *check);
/* Sets `other_open_bytes`, for the next sum. */
int group_add_descriptors(struct check *check, __u32 tenant_id);

/* The scope that is the upper layer of the current task's root, or 0. */
int group_current_layer(void);
int current_is_tenant(__u32 tenant_id);
/* The current task's own, in the hierarchy that the tenant uses. */
__u64 current_cgroup_id(__u32 tenant_id);

static __always_inline bool counts_in_group(const struct pl_scope_slot *scope, __u32 group,
                                            bool is_unlinked)
{
    bool counts = false;
    for (int i = 0; i < PL_SLOT_GROUPS; i++)
        counts |= scope->memberships[i].group == group &&
                  !(is_unlinked && scope->memberships[i].linked_only);
    return counts;
}
