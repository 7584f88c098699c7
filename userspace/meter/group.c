#include <string.h>
#include <utlist.h>

#include "meter/state.h"

_Static_assert(PL_SCOPE_GROUPS == PL_SLOT_GROUPS, "a scope's groups mirror its slot's");

static const struct pl_group_thresholds no_thresholds = { PL_UNLIMITED, PL_UNLIMITED, PL_UNLIMITED,
                                                          PL_UNLIMITED };

static const struct pl_quota no_quota = { 0, PL_UNLIMITED, PL_UNLIMITED, PL_UNLIMITED };

struct pl_group_slot *pl_group_slot(const struct pl_group *group)
{
    return group->id ? &group->tenant->meter->probes.groups[group->id] : NULL;
}

static bool has_inode_thresholds(const struct pl_group *group)
{
    return group &&
           pl_min(group->thresholds.wake_inodes, group->thresholds.fence_inodes) != PL_UNLIMITED;
}

/* Where the scope lists `group`; with NULL, a free place. */
static struct pl_group **place_of(struct pl_scope *scope, const struct pl_group *group)
{
    for (size_t i = 0; i < PL_SCOPE_GROUPS; i++)
        if (scope->groups[i] == group)
            return &scope->groups[i];
    return NULL;
}

static void publish_membership(struct pl_scope *scope, struct pl_group **place,
                               struct pl_membership membership)
{
    if (!scope->id)
        return;
    struct pl_scope_slot *slot = pl_scope_slot(scope);
    slot->memberships[place - scope->groups] = membership;

    bool any = false;
    for (size_t i = 0; i < PL_SCOPE_GROUPS; i++)
        any |= has_inode_thresholds(scope->groups[i]);
    PL_ONCE(slot->has_inode_thresholds) = any;
}

/* The probes follow the list only so far, and then err low. Scopes that a pod writes go first. */
static uint16_t link_members(struct pl_group *group)
{
    uint16_t first = 0;
    for (int fenced = 0; fenced <= 1; fenced++) {
        for (size_t i = 0; i < group->member_count; i++) {
            const struct pl_group_member *member = &group->members[i];
            if (!member->scope->id || member->scope->spec.fenced != fenced)
                continue;
            publish_membership(member->scope, place_of(member->scope, group),
                               (struct pl_membership){
                                   .group = (uint16_t)group->id,
                                   .next = first,
                                   .layer = member->layer ? (uint16_t)member->layer->id : 0,
                                   .of_container = member->of_container,
                                   .linked_only = member->linked_only,
                               });
            first = (uint16_t)member->scope->id;
        }
    }
    return first;
}

/* The probes act on no sum that they take between these two calls. */
static void begin_change(const struct pl_group *group)
{
    if (group->id)
        __atomic_fetch_add(&pl_group_slot(group)->version, 1, __ATOMIC_SEQ_CST);
}

static void publish(struct pl_group *group)
{
    struct pl_group_slot *slot = pl_group_slot(group);
    if (!slot)
        return;

    slot->first_member = link_members(group);
    slot->wake_bytes = group->thresholds.wake_bytes;
    slot->fence_bytes = group->thresholds.fence_bytes;
    slot->wake_inodes = group->thresholds.wake_inodes;
    slot->fence_inodes = group->thresholds.fence_inodes;
    slot->quota_bytes = group->quota.bytes;
    slot->quota_inodes = group->quota.inodes;
    slot->quota_errno = (uint32_t)group->quota.error;
    slot->allowance_bytes = 0;
    slot->possibly_passed = slot->certainly_passed = false;
    __atomic_fetch_add(&slot->version, 1, __ATOMIC_SEQ_CST);

    for (size_t i = 0; i < group->member_count; i++)
        if (group->members[i].scope->id)
            PL_ONCE(pl_scope_slot(group->members[i].scope)->check_above) = 0;
    pl_group_attach_hooks(group);
}

int pl_group_new(struct pl_tenant *tenant, struct pl_group **ret)
{
    struct pl_group *group = malloc(sizeof(*group));
    if (!group)
        return -ENOMEM;

    PL_METER_LOCKED(tenant->meter);
    *group = (struct pl_group){ .tenant = tenant,
                                .id = pl_slot_take(&tenant->meter->group_slots),
                                .thresholds = no_thresholds,
                                .quota = no_quota };
    struct pl_group_slot *slot = pl_group_slot(group);
    if (slot)
        *slot = (struct pl_group_slot){ .version = slot->version, .alert_bytes = PL_UNLIMITED };
    begin_change(group);
    publish(group);
    DL_APPEND(tenant->groups, group);
    *ret = group;
    return 0;
}

static bool is_member(const struct pl_group_member *members, size_t count,
                      const struct pl_scope *scope)
{
    for (size_t i = 0; i < count; i++)
        if (members[i].scope == scope)
            return true;
    return false;
}

static void unlink_scope(const struct pl_group *group, struct pl_scope *scope)
{
    struct pl_group **place = place_of(scope, group);
    *place = NULL;
    publish_membership(scope, place, (struct pl_membership){ 0 });
}

/* Owns `members`. A scope that stays is never without its group in between. */
static void replace_members(struct pl_group *group, struct pl_group_member *members, size_t count)
{
    for (size_t i = 0; i < group->member_count; i++)
        if (!is_member(members, count, group->members[i].scope))
            unlink_scope(group, group->members[i].scope);
    for (size_t i = 0; i < count; i++)
        if (!place_of(members[i].scope, group))
            *place_of(members[i].scope, NULL) = group;

    free(group->members);
    group->members = members;
    group->member_count = count;
}

void pl_group_forget_scope(struct pl_group *group, struct pl_scope *scope)
{
    size_t kept = 0;
    begin_change(group);
    for (size_t i = 0; i < group->member_count; i++) {
        if (group->members[i].layer == scope)
            group->members[i].layer = NULL;
        if (group->members[i].scope == scope)
            unlink_scope(group, scope);
        else
            group->members[kept++] = group->members[i];
    }
    group->member_count = kept;
    publish(group);
}

static void replace_quota(struct pl_group *group, struct pl_quota quota)
{
    int change = (quota.error != 0) - (group->quota.error != 0);
    group->quota = quota;
    if (change && group->id)
        pl_tenant_count_quota(group->tenant, change);
}

void pl_group_destroy(struct pl_group *group)
{
    begin_change(group);
    replace_quota(group, no_quota);
    replace_members(group, NULL, 0);
    group->thresholds = no_thresholds;
    publish(group);
    pl_slot_return(&group->tenant->meter->group_slots, group->id);
    DL_DELETE(group->tenant->groups, group);
    free(group);
}

static bool has_members(const struct pl_group *group, const struct pl_group_member *members,
                        size_t count)
{
    for (size_t i = 0; count == group->member_count && i < count; i++)
        if (members[i].scope != group->members[i].scope ||
            members[i].linked_only != group->members[i].linked_only ||
            members[i].of_container != group->members[i].of_container ||
            members[i].layer != group->members[i].layer)
            return false;
    return count == group->member_count;
}

static int set_members(struct pl_group *group, const struct pl_group_member *members, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct pl_scope *scope = members[i].scope;
        if (scope->tenant != group->tenant || is_member(members, i, scope) ||
            (!place_of(scope, group) && !place_of(scope, NULL)))
            return -EINVAL;
    }
    struct pl_group_member *copy = count ? reallocarray(NULL, count, sizeof(*copy)) : NULL;
    if (count && !copy)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        copy[i] = members[i];
    replace_members(group, copy, count);
    return 0;
}

int pl_group_set(struct pl_group *group, const struct pl_group_member *members, size_t count,
                 struct pl_group_thresholds thresholds)
{
    PL_METER_LOCKED(group->tenant->meter);
    bool same_members = has_members(group, members, count);
    if (same_members && memcmp(&thresholds, &group->thresholds, sizeof(thresholds)) == 0)
        return 0;

    begin_change(group);
    int r = same_members ? 0 : set_members(group, members, count);
    if (r == 0)
        group->thresholds = thresholds;
    publish(group);

    /* New members are no growth. The next growth of any size has the settler set a new alert. */
    if (group->id) {
        group->paced_bytes = pl_group_counted_bytes(group);
        group->paced_ns = pl_monotonic_ns();
        pl_group_slot(group)->alert_bytes =
            group->thresholds.fence_bytes == PL_UNLIMITED ? PL_UNLIMITED : group->paced_bytes;
    }
    pl_worker_nudge(group->tenant->meter);
    return r;
}

void pl_group_set_quota(struct pl_group *group, struct pl_quota quota)
{
    PL_METER_LOCKED(group->tenant->meter);
    const struct pl_quota *old = &group->quota;
    if (!quota.error)
        quota = no_quota;
    if (quota.error == old->error && quota.bytes == old->bytes && quota.inodes == old->inodes &&
        quota.trim_above_bytes == old->trim_above_bytes)
        return;

    begin_change(group);
    replace_quota(group, quota);
    publish(group);
}

/* ---- Reading ---- */

static struct pl_bounds sum_once(const struct pl_group *group)
{
    struct pl_bounds sum = { 0 };
    for (size_t i = 0; i < group->member_count; i++) {
        struct pl_bounds bounds =
            pl_scope_bounds(group->members[i].scope, group->members[i].linked_only);
        pl_bounds_add(&sum, &bounds);
    }
    return sum;
}

/* Space that moves between two members could be seen in both by one sum, but not by the next too.
 * A figure that has risen also waits until it is known that no probe was skipped. */
static struct pl_amount certain_sum(struct pl_group *group, struct pl_bounds *ret_bounds)
{
    *ret_bounds = sum_once(group);
    struct pl_amount first = pl_bounds_certain(ret_bounds);
    if (first.bytes > group->last_read.bytes || first.inodes > group->last_read.inodes)
        pl_probes_notice_skips(&group->tenant->meter->probes);

    *ret_bounds = sum_once(group);
    struct pl_amount second = pl_bounds_certain(ret_bounds);
    group->last_read = (struct pl_amount){ pl_min(first.bytes, second.bytes),
                                           pl_min(first.inodes, second.inodes) };
    group->peak.bytes = pl_max(group->peak.bytes, group->last_read.bytes);
    return group->last_read;
}

static bool passes_wake(const struct pl_group *group, struct pl_amount amount)
{
    return amount.bytes > group->thresholds.wake_bytes ||
           amount.inodes > group->thresholds.wake_inodes;
}

bool pl_group_has_passed(const struct pl_group *group)
{
    struct pl_bounds bounds = sum_once(group);
    return passes_wake(group, pl_bounds_certain(&bounds));
}

int64_t pl_group_counted_bytes(const struct pl_group *group)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < group->member_count; i++) {
        const struct pl_group_member *member = &group->members[i];
        if (!pl_scope_is_counted(member->scope))
            continue;
        const struct pl_scope_slot *slot = pl_scope_slot(member->scope);
        bytes += PL_ONCE(slot->linked_bytes) + PL_ONCE(slot->unexplained_bytes) +
                 (member->linked_only ? 0 : PL_ONCE(slot->unlinked_bytes));
    }
    return bytes;
}

static int64_t room_below(int64_t figure, int64_t wake, int64_t fence)
{
    int64_t threshold = pl_min(wake, fence);
    return threshold == PL_UNLIMITED ? PL_UNLIMITED : pl_max(0, threshold - figure);
}

void pl_group_room(const struct pl_group *group, struct pl_amount *room)
{
    struct pl_amount now = sum_once(group).possible;
    const struct pl_group_thresholds *at = &group->thresholds;
    room->bytes = pl_min(room->bytes, room_below(now.bytes, at->wake_bytes, at->fence_bytes));
    room->inodes = pl_min(room->inodes, room_below(now.inodes, at->wake_inodes, at->fence_inodes));
}

static bool lies_between(int64_t threshold, int64_t certain, int64_t possible)
{
    return certain <= threshold && threshold < possible;
}

bool pl_group_is_in_doubt(const struct pl_group *group)
{
    struct pl_bounds bounds = sum_once(group);
    struct pl_amount low = pl_bounds_certain(&bounds), high = bounds.possible;
    const struct pl_group_thresholds *at = &group->thresholds;
    return lies_between(at->wake_bytes, low.bytes, high.bytes) ||
           lies_between(at->fence_bytes, low.bytes, high.bytes) ||
           lies_between(at->wake_inodes, low.inodes, high.inodes) ||
           lies_between(at->fence_inodes, low.inodes, high.inodes);
}

static void read_slot(struct pl_group *group, struct pl_group_slot *slot,
                      const struct pl_bounds *bounds, struct pl_group_reading *reading)
{
    reading->fired = __atomic_load_n(&slot->latch, __ATOMIC_ACQUIRE) == PL_LATCH_CLOSED;
    if (reading->fired) {
        reading->fired_bytes = slot->fired_bytes;
        reading->fired_unlinked_bytes = slot->fired_unlinked_bytes;
        reading->fired_call_bytes = slot->fired_call_bytes;
        reading->fired_inodes = slot->fired_inodes;
    }
    reading->refused_writes = PL_ONCE(slot->refused_writes);
    reading->refused_inodes = PL_ONCE(slot->refused_inodes);
    pl_peak_update(&group->peak, &slot->peak_kib, &group->tenant->meter->probes);
    group->peak.bytes = pl_max(group->peak.bytes, reading->fired_bytes - reading->fired_call_bytes);
    reading->writer.pid = (pid_t)slot->writer.pid;
    memcpy(reading->writer.name, slot->writer.name, sizeof(reading->writer.name) - 1);

    if ((PL_ONCE(slot->possibly_passed) && !passes_wake(group, bounds->possible)) ||
        (PL_ONCE(slot->certainly_passed) && !passes_wake(group, group->last_read))) {
        begin_change(group);
        publish(group);
    }
}

struct pl_group_reading pl_group_read(struct pl_group *group)
{
    PL_METER_LOCKED(group->tenant->meter);
    struct pl_bounds bounds;
    struct pl_amount certain = certain_sum(group, &bounds);
    struct pl_group_reading reading = {
        .bytes = certain.bytes,
        .inodes = certain.inodes,
        .shown_bytes = bounds.shown.bytes,
        .shown_inodes = bounds.shown.inodes,
        .possible_bytes = bounds.possible.bytes,
    };
    if (group->id)
        read_slot(group, pl_group_slot(group), &bounds, &reading);
    reading.peak_bytes = group->peak.bytes;
    return reading;
}
