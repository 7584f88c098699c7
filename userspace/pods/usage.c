#include "pods/usage.h"

#include <utlist.h>

#include "base/clock.h"
#include "base/text.h"

struct pl_pending_survey {
    struct pl_pod_usage *usage;
    pl_survey_done *done;
    void *context;
    struct pl_pending_survey *next;
};

static const struct pl_limit_thresholds no_thresholds = { .wake = PL_UNLIMITED,
                                                          .fence = PL_UNLIMITED,
                                                          .quota = PL_UNLIMITED };

static bool is_on_whole_pod(const struct pl_limit *limit)
{
    return limit->cause == PL_CAUSE_POD || limit->cause == PL_CAUSE_INODES;
}

int pl_pod_usage_new(struct pl_meter *meter, const struct pl_limits *limits,
                     struct pl_counting counting, struct pl_pod_usage **ret)
{
    PL_AUTO(pl_pod_usage_freep) struct pl_pod_usage *usage = calloc(1, sizeof(*usage));
    if (!usage)
        return -ENOMEM;
    usage->counting = counting;
    usage->limits = limits;
    usage->by_limit = calloc(limits->count + 1, sizeof(*usage->by_limit));
    usage->readings = calloc(limits->count + 1, sizeof(*usage->readings));
    if (!usage->by_limit || !usage->readings)
        return -ENOMEM;

    int r = pl_tenant_new(meter, &usage->tenant);
    r = r ?: pl_group_new(usage->tenant, &usage->total);
    for (size_t i = 0; r == 0 && i < limits->count; i++) {
        usage->by_limit[i] =
            (struct pl_limit_usage){ .group = usage->total, .thresholds = no_thresholds };
        if (!is_on_whole_pod(&limits->items[i]))
            r = pl_group_new(usage->tenant, &usage->by_limit[i].group);
    }
    if (r < 0)
        return r;
    *ret = PL_MOVE(usage);
    return 0;
}

static void finish_survey(const struct pl_survey_file *files, size_t count, void *context)
{
    PL_AUTO(pl_freep) struct pl_pending_survey *survey = context;
    LL_DELETE(survey->usage->surveys, survey);
    survey->done(files, count, survey->context);
}

int pl_pod_usage_survey(struct pl_pod_usage *usage, pl_survey_done *done, void *context)
{
    struct pl_pending_survey *survey = malloc(sizeof(*survey));
    if (!survey)
        return -ENOMEM;
    *survey = (struct pl_pending_survey){ .usage = usage, .done = done, .context = context };

    int r = pl_tenant_survey(usage->tenant, finish_survey, survey);
    if (r < 0)
        free(survey);
    else
        LL_PREPEND(usage->surveys, survey);
    return r;
}

static void finish_refresh(void *context)
{
    struct pl_pod_usage *usage = context;
    if (--usage->refreshes == 0 && usage->refreshed)
        PL_MOVE(usage->refreshed)(usage->refreshed_context);
}

int pl_pod_usage_refresh(struct pl_pod_usage *usage, void (*done)(void *context), void *context)
{
    int r = pl_tenant_refresh(usage->tenant, finish_refresh, usage);
    if (r < 0)
        return r;
    usage->refreshes++;
    if (done) {
        usage->refreshed = done;
        usage->refreshed_context = context;
    }
    return 0;
}

bool pl_pod_usage_is_walked(const struct pl_pod_usage *usage)
{
    for (size_t i = 0; i < usage->scope_count; i++)
        if (pl_scope_read(usage->scopes[i].counter).state == PL_SCOPE_WALKED)
            return true;
    return false;
}

bool pl_pod_usage_is_partial(const struct pl_pod_usage *usage)
{
    for (size_t i = 0; i < usage->scope_count; i++) {
        struct pl_usage now = pl_scope_read(usage->scopes[i].counter);
        if (now.state == PL_SCOPE_SCANNING || (now.state == PL_SCOPE_WALKED && now.walked_ns == 0))
            return true;
    }
    return false;
}

void pl_pod_usage_free(struct pl_pod_usage *usage)
{
    if (!usage)
        return;
    while (usage->surveys)
        finish_survey(NULL, 0, usage->surveys);
    for (size_t i = 0; i < usage->scope_count; i++)
        pl_pod_scope_done(&usage->scopes[i]);
    if (usage->tenant)
        pl_tenant_free(usage->tenant);
    free(usage->scopes);
    free(usage->by_limit);
    free(usage->readings);
    free(usage);
}

static struct pl_limit_thresholds thresholds_of(const struct pl_pod_usage *usage,
                                                const struct pl_group *group, bool inodes)
{
    for (size_t i = 0; i < usage->limits->count; i++)
        if (usage->by_limit[i].group == group &&
            (usage->limits->items[i].cause == PL_CAUSE_INODES) == inodes)
            return usage->by_limit[i].thresholds;
    return no_thresholds;
}

static struct pl_scope *running_layer(const struct pl_pod_usage *usage, const char *container)
{
    for (size_t i = 0; i < usage->scope_count; i++) {
        const struct pl_scope_info *info = &usage->scopes[i].info;
        if (info->kind == PL_SCOPE_LAYER && !info->exited && pl_text_equal(info->name, container))
            return usage->scopes[i].counter;
    }
    return NULL;
}

static struct pl_quota quota_of(const struct pl_pod_usage *usage, const struct pl_group *group,
                                enum pl_cause cause, const char *subject)
{
    struct pl_quota quota = { .bytes = thresholds_of(usage, group, false).quota,
                              .inodes = thresholds_of(usage, group, true).quota,
                              .trim_above_bytes = pl_limits_value(usage->limits, cause, subject) };
    if (pl_min(quota.bytes, quota.inodes) != PL_UNLIMITED)
        quota.error = usage->refusal_error;
    return quota;
}

static int set_group(struct pl_pod_usage *usage, struct pl_group *group, enum pl_cause cause,
                     const char *subject)
{
    PL_AUTO(pl_freep)
    struct pl_group_member *members = calloc(usage->scope_count + 1, sizeof(*members));
    if (!members)
        return -ENOMEM;

    size_t count = 0;
    for (size_t i = 0; i < usage->scope_count; i++) {
        const struct pl_pod_scope *scope = &usage->scopes[i];
        enum pl_share share = pl_scope_share(&scope->info, cause, subject, usage->counting);
        if (share != PL_SHARE_NONE)
            members[count++] = (struct pl_group_member){
                .scope = scope->counter,
                .linked_only = share == PL_SHARE_LINKED,
                .of_container = pl_scope_is_of_container(&scope->info),
                .layer = running_layer(usage, scope->info.name),
            };
    }
    struct pl_limit_thresholds bytes = thresholds_of(usage, group, false);
    struct pl_limit_thresholds inodes = thresholds_of(usage, group, true);
    struct pl_group_thresholds thresholds = {
        .wake_bytes = bytes.wake,
        .fence_bytes = bytes.fence,
        .wake_inodes = inodes.wake,
        .fence_inodes = inodes.fence,
    };
    pl_group_set_quota(group, quota_of(usage, group, cause, subject));
    return pl_group_set(group, members, count, thresholds);
}

static int set_groups(struct pl_pod_usage *usage)
{
    int r = set_group(usage, usage->total, PL_CAUSE_POD, NULL);

    for (size_t i = 0; i < usage->limits->count; i++) {
        const struct pl_limit *limit = &usage->limits->items[i];
        if (is_on_whole_pod(limit))
            continue;
        int set = set_group(usage, usage->by_limit[i].group, limit->cause, limit->subject);
        r = r ?: set;
    }
    usage->groups_stale = r < 0;
    return r;
}

/* The pod's two limits share a group and its latch: the figures say which of them was passed. */
static struct pl_reading read_limit(struct pl_pod_usage *usage, size_t index)
{
    const struct pl_limit *limit = &usage->limits->items[index];
    struct pl_limit_usage *state = &usage->by_limit[index];
    struct pl_group_reading now = pl_group_read(state->group);
    bool inodes = limit->cause == PL_CAUSE_INODES;
    int64_t fired_at = inodes ? now.fired_inodes : now.fired_bytes;
    int64_t refusals = inodes ? now.refused_inodes : now.refused_writes;

    if (refusals > state->refusals)
        usage->refused_ns = pl_monotonic_ns();
    state->refusals = refusals;
    return (struct pl_reading){
        .used = inodes ? now.inodes : now.bytes,
        .shown = inodes ? now.shown_inodes : now.shown_bytes,
        .fired = now.fired && fired_at > limit->value,
        .fired_at = fired_at,
        .peak = !inodes && now.peak_bytes > state->excused_peak ? now.peak_bytes : 0,
    };
}

int pl_pod_usage_read(struct pl_pod_usage *usage)
{
    int r = usage->groups_stale ? set_groups(usage) : 0;

    for (size_t i = 0; i < usage->limits->count; i++) {
        usage->readings[i] = read_limit(usage, i);
        /* A group that could not be set may still hold an exited container. */
        if (r < 0)
            usage->readings[i].used = 0;
    }
    return r;
}

int pl_pod_usage_arm(struct pl_pod_usage *usage, const struct pl_judge_input *pod)
{
    usage->groups_stale |= usage->refusal_error != pod->policy.refusal_error;
    usage->refusal_error = pod->policy.refusal_error;
    for (size_t i = 0; i < usage->limits->count; i++) {
        struct pl_limit_thresholds thresholds = pl_judge_thresholds(pod, i),
                                   *old = &usage->by_limit[i].thresholds;
        usage->groups_stale |= thresholds.wake != old->wake || thresholds.fence != old->fence ||
                               thresholds.quota != old->quota;
        *old = thresholds;
        if (usage->readings[i].peak > 0 &&
            (pod->policy.mode != PL_MODE_OBSERVE || pod->policy.blocker))
            usage->by_limit[i].excused_peak = usage->readings[i].peak;
    }
    return usage->groups_stale ? set_groups(usage) : 0;
}

int64_t pl_pod_usage_room(const struct pl_pod_usage *usage, const struct pl_scope_info *scope,
                          bool inodes)
{
    int64_t room = PL_UNLIMITED;

    for (size_t i = 0; i < usage->limits->count; i++) {
        const struct pl_limit *limit = &usage->limits->items[i];
        int64_t fence =
            pl_min(usage->by_limit[i].thresholds.fence, usage->by_limit[i].thresholds.quota);
        if (fence != PL_UNLIMITED && (limit->cause == PL_CAUSE_INODES) == inodes &&
            pl_scope_share(scope, limit->cause, limit->subject, usage->counting) != PL_SHARE_NONE)
            room = pl_min(room, fence - usage->readings[i].shown);
    }
    return room;
}

void pl_pod_usage_sample(struct pl_pod_usage *usage, int64_t now_ns)
{
    for (size_t i = 0; i < usage->scope_count; i++) {
        struct pl_usage now = pl_scope_read(usage->scopes[i].counter);
        int64_t time_ns = now.state == PL_SCOPE_WALKED ? now.walked_ns : now_ns;
        /* A first scan or walk finds what was there already, which is no growth. */
        if (now.state == PL_SCOPE_SCANNING || time_ns == 0)
            continue;
        pl_trend_add(&usage->scopes[i].bytes, time_ns, now.bytes);
        pl_trend_add(&usage->scopes[i].inodes, time_ns, now.inodes);
    }
    for (size_t i = 0; i < usage->limits->count; i++)
        pl_trend_add(&usage->by_limit[i].trend, now_ns, usage->readings[i].shown);
}
