#include <string.h>
#include <utlist.h>

#include "meter/state.h"

_Static_assert(PL_SCOPE_GAUGES == PL_SLOT_GAUGES, "a scope's gauges mirror its slot's");

static const struct pl_gauge_marks no_marks = { PL_UNLIMITED, PL_UNLIMITED, PL_UNLIMITED,
                                                PL_UNLIMITED };

static struct pl_gauge_slot *slot_of(const struct pl_gauge *gauge)
{
    return gauge->id ? &gauge->tenant->meter->probes.gauges[gauge->id] : NULL;
}

static bool has_inode_marks(const struct pl_gauge *gauge)
{
    return gauge && pl_min(gauge->marks.wake_inodes, gauge->marks.fence_inodes) != PL_UNLIMITED;
}

static void publish_scope(const struct pl_scope *scope)
{
    if (!scope->id)
        return;
    struct pl_scope_slot *slot = pl_scope_slot(scope);
    bool inode_marks = false;
    for (size_t i = 0; i < PL_SCOPE_GAUGES; i++) {
        PL_ONCE(slot->gauges[i]) = scope->gauges[i] ? (uint16_t)scope->gauges[i]->id : 0;
        inode_marks |= has_inode_marks(scope->gauges[i]);
    }
    PL_ONCE(slot->has_inode_marks) = inode_marks;
    PL_ONCE(slot->check_above_bytes) = 0;
}

/* Members past the slot's capacity are left out of the kernel's sum, which then errs low. Scopes
 * that a pod writes itself go first. */
static void publish(const struct pl_gauge *gauge)
{
    struct pl_gauge_slot *slot = slot_of(gauge);
    if (!slot)
        return;

    __atomic_fetch_add(&slot->version, 1, __ATOMIC_SEQ_CST);
    uint32_t count = 0;
    for (int fenced = 1; fenced >= 0; fenced--) {
        for (size_t i = 0; i < gauge->member_count && count < PL_GAUGE_MEMBERS; i++) {
            const struct pl_gauge_member *member = &gauge->members[i];
            if (member->scope->id && member->scope->spec.fenced == fenced)
                slot->members[count++] =
                    (uint16_t)(member->scope->id |
                               (member->linked_only ? PL_MEMBER_LINKED_ONLY : 0));
        }
    }
    slot->member_count = count;
    slot->wake_bytes = gauge->marks.wake_bytes;
    slot->fence_bytes = gauge->marks.fence_bytes;
    slot->wake_inodes = gauge->marks.wake_inodes;
    slot->fence_inodes = gauge->marks.fence_inodes;
    slot->woken = false;
    __atomic_fetch_add(&slot->version, 1, __ATOMIC_SEQ_CST);

    for (size_t i = 0; i < gauge->member_count; i++)
        publish_scope(gauge->members[i].scope);
}

int pl_gauge_new(struct pl_tenant *tenant, struct pl_gauge **ret)
{
    struct pl_gauge *gauge = malloc(sizeof(*gauge));
    if (!gauge)
        return -ENOMEM;

    PL_METER_LOCKED(tenant->meter);
    *gauge = (struct pl_gauge){ .tenant = tenant,
                                .id = pl_slot_take(&tenant->meter->gauge_slots),
                                .marks = no_marks };
    struct pl_gauge_slot *slot = slot_of(gauge);
    if (slot)
        *slot = (struct pl_gauge_slot){ .version = slot->version };
    publish(gauge);
    DL_APPEND(tenant->gauges, gauge);
    *ret = gauge;
    return 0;
}

/* Where the scope lists `gauge`; with NULL, a free place. */
static struct pl_gauge **place_of(struct pl_scope *scope, const struct pl_gauge *gauge)
{
    for (size_t i = 0; i < PL_SCOPE_GAUGES; i++)
        if (scope->gauges[i] == gauge)
            return &scope->gauges[i];
    return NULL;
}

static bool is_member(const struct pl_gauge_member *members, size_t count,
                      const struct pl_scope *scope)
{
    for (size_t i = 0; i < count; i++)
        if (members[i].scope == scope)
            return true;
    return false;
}

static void unlink_scope(const struct pl_gauge *gauge, struct pl_scope *scope)
{
    *place_of(scope, gauge) = NULL;
    publish_scope(scope);
}

/* Owns `members`. A scope that stays is never without its gauge in between. */
static void replace_members(struct pl_gauge *gauge, struct pl_gauge_member *members, size_t count)
{
    for (size_t i = 0; i < gauge->member_count; i++)
        if (!is_member(members, count, gauge->members[i].scope))
            unlink_scope(gauge, gauge->members[i].scope);
    for (size_t i = 0; i < count; i++)
        if (!place_of(members[i].scope, gauge))
            *place_of(members[i].scope, NULL) = gauge;

    free(gauge->members);
    gauge->members = members;
    gauge->member_count = count;
}

void pl_gauge_remove_member(struct pl_gauge *gauge, struct pl_scope *scope)
{
    size_t kept = 0;
    for (size_t i = 0; i < gauge->member_count; i++)
        if (gauge->members[i].scope != scope)
            gauge->members[kept++] = gauge->members[i];
    gauge->member_count = kept;
    unlink_scope(gauge, scope);
    publish(gauge);
}

void pl_gauge_destroy(struct pl_gauge *gauge)
{
    replace_members(gauge, NULL, 0);
    gauge->marks = no_marks;
    publish(gauge);
    pl_slot_return(&gauge->tenant->meter->gauge_slots, gauge->id);
    DL_DELETE(gauge->tenant->gauges, gauge);
    free(gauge);
}

void pl_gauge_free(struct pl_gauge *gauge)
{
    if (!gauge)
        return;
    PL_METER_LOCKED(gauge->tenant->meter);
    pl_gauge_destroy(gauge);
}

static bool has_members(const struct pl_gauge *gauge, const struct pl_gauge_member *members,
                        size_t count)
{
    for (size_t i = 0; count == gauge->member_count && i < count; i++)
        if (members[i].scope != gauge->members[i].scope ||
            members[i].linked_only != gauge->members[i].linked_only)
            return false;
    return count == gauge->member_count;
}

static int set_members(struct pl_gauge *gauge, const struct pl_gauge_member *members, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct pl_scope *scope = members[i].scope;
        if (scope->tenant != gauge->tenant || is_member(members, i, scope) ||
            (!place_of(scope, gauge) && !place_of(scope, NULL)))
            return -EINVAL;
    }
    struct pl_gauge_member *copy = count ? reallocarray(NULL, count, sizeof(*copy)) : NULL;
    if (count && !copy)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        copy[i] = members[i];
    replace_members(gauge, copy, count);
    return 0;
}

int pl_gauge_set(struct pl_gauge *gauge, const struct pl_gauge_member *members, size_t count,
                 struct pl_gauge_marks marks)
{
    PL_METER_LOCKED(gauge->tenant->meter);
    bool same_members = has_members(gauge, members, count);
    if (same_members && memcmp(&marks, &gauge->marks, sizeof(marks)) == 0)
        return 0;

    int r = same_members ? 0 : set_members(gauge, members, count);
    if (r < 0)
        return r;
    gauge->marks = marks;
    publish(gauge);
    pl_worker_nudge(gauge->tenant->meter);
    return 0;
}

static struct pl_gauge_reading sum_once(const struct pl_gauge *gauge)
{
    struct pl_gauge_reading sum = { 0 };
    for (size_t i = 0; i < gauge->member_count; i++) {
        struct pl_usage usage = pl_scope_usage(gauge->members[i].scope);
        sum.bytes += usage.bytes - (gauge->members[i].linked_only ? usage.unlinked_bytes : 0);
        sum.inodes += usage.inodes;
    }
    return sum;
}

/* Space moving between two members could be seen in both by one sum, but not by the next too. */
static struct pl_gauge_reading sum(const struct pl_gauge *gauge)
{
    struct pl_gauge_reading first = sum_once(gauge), second = sum_once(gauge);
    return (struct pl_gauge_reading){ .bytes = pl_min(first.bytes, second.bytes),
                                      .inodes = pl_min(first.inodes, second.inodes) };
}

static int64_t room_below(int64_t figure, int64_t wake, int64_t fence)
{
    int64_t mark = pl_min(wake, fence);
    return mark == PL_UNLIMITED ? PL_UNLIMITED : pl_max(0, mark - figure);
}

void pl_gauge_room(const struct pl_gauge *gauge, int64_t *room_bytes, int64_t *room_inodes)
{
    struct pl_gauge_reading now = sum_once(gauge);
    const struct pl_gauge_marks *marks = &gauge->marks;
    *room_bytes = pl_min(*room_bytes, room_below(now.bytes, marks->wake_bytes, marks->fence_bytes));
    *room_inodes =
        pl_min(*room_inodes, room_below(now.inodes, marks->wake_inodes, marks->fence_inodes));
}

static void read_slot(const struct pl_gauge *gauge, struct pl_gauge_slot *slot,
                      struct pl_gauge_reading *reading)
{
    reading->fired = __atomic_load_n(&slot->latch, __ATOMIC_ACQUIRE) == PL_LATCH_CLOSED;
    if (reading->fired) {
        reading->fired_bytes = slot->fired_bytes;
        reading->fired_unlinked_bytes = slot->fired_unlinked_bytes;
        reading->fired_inodes = slot->fired_inodes;
    }
    reading->peak_bytes = PL_ONCE(slot->peak_bytes);
    reading->writer.pid = (pid_t)slot->writer_pid;
    memcpy(reading->writer.name, slot->writer_name, sizeof(reading->writer.name) - 1);

    if (PL_ONCE(slot->woken) && reading->bytes <= gauge->marks.wake_bytes &&
        reading->inodes <= gauge->marks.wake_inodes)
        publish(gauge);
}

struct pl_gauge_reading pl_gauge_read(struct pl_gauge *gauge)
{
    PL_METER_LOCKED(gauge->tenant->meter);
    struct pl_gauge_reading reading = sum(gauge);
    struct pl_gauge_slot *slot = slot_of(gauge);
    if (slot)
        read_slot(gauge, slot, &reading);

    gauge->peak_bytes = pl_max(gauge->peak_bytes, pl_max(reading.peak_bytes, reading.bytes));
    reading.peak_bytes = gauge->peak_bytes;
    return reading;
}
