/* A scope group's quota: what the hooks need for it, and keeping `du` below the limit on XFS. */
#include <bpf/bpf.h>
#include <string.h>
#include <utlist.h>

#include "meter/state.h"

/* A trim takes the speculation of every file on the filesystem. */
#define TRIM_PERIOD_NS (200 * PL_MILLISECOND)

const char *pl_meter_why_no_refusal(struct pl_meter *meter)
{
    struct pl_meter_health health = pl_meter_health(meter);
    const char *why = health.probes[0].problem;

    for (size_t i = 0; i < PL_FILESYSTEM_COUNT; i++) {
        if (!health.probes[i].problem && !health.probes[i].hook_problem)
            return NULL;
        if (!health.probes[i].problem)
            why = health.probes[i].hook_problem;
    }
    return why;
}

const char *pl_scope_why_no_refusal(struct pl_scope *scope)
{
    struct pl_meter *meter = scope->tenant->meter;
    PL_METER_LOCKED(meter);
    if (!scope->spec.fenced)
        return NULL;
    if (scope->why_walked)
        return scope->why_walked;
    const struct pl_error *problem = &meter->probes.filesystems[scope->filesystem].hooks.problem;
    return *problem->text ? problem->text : NULL;
}

void pl_group_attach_hooks(const struct pl_group *group)
{
    if (!group->quota.error && group->thresholds.fence_bytes == PL_UNLIMITED)
        return;
    for (size_t i = 0; i < group->member_count; i++) {
        const struct pl_scope *scope = group->members[i].scope;
        if (scope->id && scope->spec.fenced)
            pl_hooks_attach(&group->tenant->meter->probes.filesystems[scope->filesystem].hooks);
    }
}

/* Without a list, as when the map is full, a task is charged for its own unlinked files alone. */
void pl_tenant_count_quota(struct pl_tenant *tenant, int change)
{
    const struct pl_probes *probes = &tenant->meter->probes;
    int lists = pl_probes_map_fd(probes, "quota_files");

    __atomic_fetch_add(&probes->globals->node.quotas, (uint32_t)change, __ATOMIC_SEQ_CST);
    tenant->quotas += change;
    if (tenant->quotas > 0)
        bpf_map_update_elem(lists, &tenant->id, &(struct pl_tenant_files){ 0 }, BPF_NOEXIST);
    else
        bpf_map_delete_elem(lists, &tenant->id);
}

static bool speculates(const struct pl_scope *scope)
{
    return pl_scope_is_counted(scope) && scope->filesystem == PL_FILESYSTEM_XFS;
}

/* What XFS did before the probes came is unknown, and is at most twice what the files hold. */
static int64_t speculation_bound(const struct pl_scope *scope)
{
    const struct pl_scope_slot *slot = pl_scope_slot(scope);
    int64_t most = 2 * PL_ONCE(slot->linked_bytes);
    return scope->was_trimmed ? pl_min(most, (int64_t)PL_ONCE(slot->speculated_kib) * PL_KIB)
                              : most;
}

static bool needs_trim(const struct pl_group *group)
{
    int64_t speculation = 0;
    for (size_t i = 0; i < group->member_count; i++)
        if (speculates(group->members[i].scope))
            speculation += speculation_bound(group->members[i].scope);
    return speculation > 0 &&
           pl_group_counted_bytes(group) + speculation > group->quota.trim_above_bytes;
}

static void trim(struct pl_meter *meter, const struct pl_group *group)
{
    for (size_t i = 0; i < group->member_count; i++) {
        struct pl_scope *scope = group->members[i].scope;
        if (!speculates(scope) || speculation_bound(scope) == 0)
            continue;
        uint32_t *speculated_kib = &pl_scope_slot(scope)->speculated_kib;
        uint32_t before = __atomic_exchange_n(speculated_kib, 0, __ATOMIC_SEQ_CST);
        if (pl_trimmer_ask(&meter->trimmer, scope->spec.path) == 0)
            scope->was_trimmed = scope->scanned;
        else
            __atomic_fetch_add(speculated_kib, before, __ATOMIC_SEQ_CST);
    }
}

bool pl_trim_speculation(struct pl_meter *meter, int64_t now_ns)
{
    bool is_due = now_ns >= meter->trimmed_ns + TRIM_PERIOD_NS;
    struct pl_tenant *tenant;
    struct pl_group *group;

    DL_FOREACH (meter->trimmer.pid ? meter->tenants : NULL, tenant) {
        DL_FOREACH (tenant->groups, group) {
            if (!group->quota.error || !needs_trim(group))
                continue;
            if (!is_due)
                return true;
            trim(meter, group);
            meter->trimmed_ns = now_ns;
        }
    }
    return false;
}
