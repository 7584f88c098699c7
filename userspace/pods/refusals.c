#include "pods/refusals.h"

#include "base/clock.h"

static bool counts_against(const struct pl_pod_usage *usage, const struct pl_pod_scope *scope,
                           size_t index)
{
    const struct pl_limit *limit = &usage->limits->items[index];
    return pl_scope_share(&scope->info, limit->cause, limit->subject, usage->counting) !=
           PL_SHARE_NONE;
}

const char *pl_refusals_why_none(const struct pl_pod_usage *usage, size_t limit)
{
    const char *why = NULL;

    if (usage->limits->items[limit].capped)
        return NULL;
    for (size_t i = 0; !why && i < usage->scope_count; i++)
        if (counts_against(usage, &usage->scopes[i], limit))
            why = pl_scope_why_no_refusal(usage->scopes[i].counter);
    if (!why && usage->scope_count > 0 && usage->lacks_cgroup)
        why = "its processes cannot be told from others, since its cgroup cannot be read";
    return why;
}

int64_t pl_refusals_total(const struct pl_pod_usage *usage)
{
    int64_t total = 0;
    for (size_t i = 0; i < usage->limits->count; i++)
        total += usage->by_limit[i].refusals;
    return total;
}

bool pl_refusals_are_recent(const struct pl_pod_usage *usage, int64_t now_ns)
{
    return usage->refused_ns != 0 && now_ns - usage->refused_ns < PL_MINUTE;
}

/* Those of exited containers too, since the pod may have ended. */
static int64_t log_bytes(const struct pl_pod_usage *usage, size_t limit)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < usage->scope_count; i++) {
        struct pl_pod_scope scope = usage->scopes[i];
        scope.info.exited = false;
        if (scope.info.kind == PL_SCOPE_LOGS && counts_against(usage, &scope, limit))
            bytes += pl_scope_read(scope.counter).peak_bytes;
    }
    return bytes;
}

const char *pl_refusals_why_passed(const struct pl_pod_usage *usage, size_t limit)
{
    const struct pl_reading *reading = &usage->readings[limit];
    int64_t excess = pl_max(1, pl_group_read(usage->by_limit[limit].group).peak_bytes -
                                   usage->limits->items[limit].value);
    const char *why_none = pl_refusals_why_none(usage, limit);

    if (why_none)
        return why_none;
    if (usage->limits->items[limit].cause != PL_CAUSE_INODES && !reading->fired &&
        log_bytes(usage, limit) >= excess)
        return "its logs took it past the limit, and the runtime writes those";
    return "it grew by stores through a mapping, by writers that raced each other, or while no "
           "agent was running";
}
