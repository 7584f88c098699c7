#include "quota.h"

#include "measure.h"
#include "runs.h"
#include "skips.h"

/* Far from a threshold, calls that ask for this much in all go unexamined. */
#define ALLOWANCE_MAX (4 << 20)

/* With the rest of the blocks at its two ends. */
static __always_inline __s64 cost_of(__u64 length)
{
    return (__s64)smaller(length, TO_THE_END) + (8 << 10);
}

static __always_inline __s64 byte_threshold(const struct pl_group_slot *group)
{
    return group->quota_errno ? group->quota_bytes : group->fence_bytes;
}

__noinline int quota_covers(const struct pl_inode_entry *entry, __u64 length)
{
    struct pl_scope_slot *scope = live_scope(entry);
    __s64 cost = cost_of(length);
    bool covered = true;

    for (int i = 0; scope && scope->fenced && i < PL_SLOT_GROUPS; i++) {
        __u32 id = scope->memberships[i].group;
        struct pl_group_slot *group = id ? group_slot(id) : NULL;
        if (!group || byte_threshold(group) == __INT64_MAX__)
            continue;
        if (PL_ONCE(group->allowance_bytes) >= cost)
            __sync_fetch_and_add(&group->allowance_bytes, -cost);
        else
            covered = false;
    }
    return covered;
}

static __always_inline void count_refusal(struct pl_group_slot *group, __s64 *counter)
{
    if (group->latch == PL_LATCH_OPEN)
        fence_name_writer(&group->writer);
    if (__sync_fetch_and_add(counter, 1) == 0)
        wake_userspace();
}

/* A refusal ends nothing, so unlike a kill it may trust the agent that other containers still run.
 */
static __always_inline bool passes(const struct pl_group_slot *group, const struct check *check,
                                   const struct growth *growth)
{
    __s64 held = group->quota_errno ? check->certain.bytes : check->proven.bytes;
    return growth->bytes > byte_threshold(group) - held;
}

/* The sum comes before the growth, or what another task writes in between would be in both. */
static __always_inline bool would_pass(const struct pl_group_slot *group,
                                       const struct pl_inode_entry *entry, struct request *request,
                                       struct check *check, struct growth *ret_growth)
{
    struct pl_scope_slot *scope = live_scope(entry);
    if (!scope)
        return false;

    bool has_doubt = check->possible.bytes > check->certain.bytes - check->other_open_bytes;
    check->other_open_bytes = 0;
    if (has_doubt)
        group_add_descriptors(check, scope->tenant);
    if (has_doubt && group->quota_errno)
        unlinked_add_open(check, scope->tenant);
    if (group->quota_errno)
        pending_add(check, entry);
    group_sum(group, check);
    order_loads();
    growth_of(entry, request, ret_growth);
    bool counts = !check->is_open || check->counts_open;
    return counts && ret_growth->bytes > 0 && passes(group, check, ret_growth);
}

static __always_inline bool is_still_valid(const struct pl_group_slot *group, __u32 version)
{
    order_loads();
    return !(version & 1) && version == PL_ONCE(group->version) && !skips_notice();
}

/* What is surely left. Under a quota, the smallest write may add all of XFS's speculation. */
static __always_inline __s64 room_of(const struct pl_group_slot *group,
                                     const struct pl_inode_entry *entry, const struct check *check)
{
    struct pl_scope_slot *scope = group->quota_errno ? live_scope(entry) : NULL;
    return byte_threshold(group) - check->possible.bytes - check->other_open_bytes -
           (scope ? (__s64)scope->speculated_kib << 10 : 0);
}

__noinline int quota_judge_in_group(const struct pl_inode_entry *entry, struct request *request,
                                    struct check *check)
{
    struct pl_group_slot *group = group_slot(check ? check->group : 0);
    if (!entry || !request || !check || !group || byte_threshold(group) == __INT64_MAX__)
        return 0;

    __u32 version = PL_ONCE(group->version);
    order_loads();
    check->other_open_bytes = 0;
    if (group->quota_errno)
        pending_add(check, entry);
    group_sum(group, check);
    __s64 room = room_of(group, entry, check), cost = cost_of(request->length);
    group->allowance_bytes = (room >> 2 < ALLOWANCE_MAX ? room >> 2 : ALLOWANCE_MAX) - cost;
    if (cost <= room)
        return 0;

    /* Twice, since neither the members nor the extents are read under a lock. */
    struct growth growth = { 0 };
    for (int i = 0; i < 2; i++)
        if (!would_pass(group, entry, request, check, &growth))
            return 0;
    __u32 error = group->quota_errno;
    if (!is_still_valid(group, version))
        return 0;
    if (error) {
        count_refusal(group, &group->refused_writes);
        return -(int)error;
    }
    bool is_sure = !(request->flags & REQUEST_DOUBTFUL);
    return is_sure && fence_fire(group, check, growth.bytes) ? -EDQUOT : 0;
}

/* The ledger has a file as it was before its latest write, and the call that was examined last may
 * have been a large one. */
__noinline int quota_catch_up(struct pl_inode_entry *entry)
{
    struct pl_scope_slot *scope = live_scope(entry);
    if (!entry || !scope)
        return 0;
    struct pl_inode_key key = key_of((struct inode *)entry->address, false);

    for (int i = 0; i < PL_SLOT_GROUPS; i++) {
        __u32 id = scope->memberships[i].group;
        struct pl_group_slot *group = id ? group_slot(id) : NULL;
        if (!group)
            continue;
        if (group->examined.ino_low != key.ino_low)
            measure_file_again(&group->examined);
        group->examined = key;
    }
    measure_recent_files();
    return measure_file_again(&key);
}

__noinline int quota_examine(struct pl_inode_entry *entry, struct request *request)
{
    struct pl_scope_slot *scope = live_scope(entry);
    if (!entry || !request || !scope)
        return 0;

    struct check check = { .scope = entry->scope, .layer = LAYER_UNKNOWN };
    union pl_charge charge = { PL_ONCE(entry->charge.word) };
    /* The file may have left the scope inside a directory. */
    if (!is_of_era(charge, era_of(scope)))
        return 0;
    if (charge.unlinked) {
        check.open_bytes = pl_charge_bytes(charge);
        check.is_open = true;
        check.open_inode = entry->address;
    }
    for (int i = 0; i < PL_SLOT_GROUPS; i++) {
        check.group = PL_ONCE(scope->memberships[i].group);
        int error = check.group ? quota_judge_in_group(entry, request, &check) : 0;
        if (error)
            return error;
    }
    return 0;
}

/* ---- New inodes ---- */

/* Returns the counter of the quota that a birth would pass, or NULL. */
static __always_inline __s64 *passed_by_birth(struct pl_group_slot *group, struct check *check,
                                              const struct growth *growth)
{
    group_sum(group, check);
    if (growth->inodes > group->quota_inodes - check->certain.inodes)
        return &group->refused_inodes;
    return passes(group, check, growth) ? &group->refused_writes : NULL;
}

__noinline int quota_judge_birth_in_group(struct check *check, const struct growth *growth,
                                          __u32 tenant_id)
{
    struct pl_group_slot *group = group_slot(check ? check->group : 0);
    if (!check || !growth || !group)
        return 0;

    __u32 version = PL_ONCE(group->version);
    order_loads();
    __u32 error = group->quota_errno;
    if (!error || !passed_by_birth(group, check, growth))
        return 0;
    order_loads();
    __s64 *counter = passed_by_birth(group, check, growth);
    if (!counter || !current_is_tenant(tenant_id) || !is_still_valid(group, version))
        return 0;
    count_refusal(group, counter);
    return -(int)error;
}

__noinline int quota_judge_birth(__u32 scope_id, const struct growth *growth)
{
    struct pl_scope_slot *scope = scope_slot(scope_id);
    if (!scope || !growth || !scope->fenced)
        return 0;

    struct check check = { .scope = (__u16)scope_id, .layer = LAYER_UNKNOWN };
    for (int i = 0; i < PL_SLOT_GROUPS; i++) {
        check.group = PL_ONCE(scope->memberships[i].group);
        int error = check.group ? quota_judge_birth_in_group(&check, growth, scope->tenant) : 0;
        if (error)
            return error;
    }
    return 0;
}
