#include "agent/account.h"

#include <utlist.h>

struct pl_pending_survey {
    struct pl_account *account;
    pl_survey_done *done;
    void *context;
    struct pl_pending_survey *next;
};

static const struct pl_marks no_marks = { .wake = PL_UNLIMITED, .fence = PL_UNLIMITED };

static bool is_on_whole_pod(const struct pl_limit *limit)
{
    return limit->cause == PL_CAUSE_POD || limit->cause == PL_CAUSE_INODES;
}

int pl_account_new(struct pl_meter *meter, const struct pl_limits *limits,
                   struct pl_counting counting, struct pl_account **ret)
{
    PL_AUTO(pl_account_freep) struct pl_account *account = calloc(1, sizeof(*account));
    if (!account)
        return -ENOMEM;
    account->counting = counting;
    account->limits = limits;
    account->watermarks = calloc(limits->count + 1, sizeof(*account->watermarks));
    account->readings = calloc(limits->count + 1, sizeof(*account->readings));
    if (!account->watermarks || !account->readings)
        return -ENOMEM;

    int r = pl_tenant_new(meter, &account->tenant);
    r = r ?: pl_gauge_new(account->tenant, &account->total);
    for (size_t i = 0; r == 0 && i < limits->count; i++) {
        account->watermarks[i] =
            (struct pl_watermark){ .gauge = account->total, .marks = no_marks };
        if (!is_on_whole_pod(&limits->items[i]))
            r = pl_gauge_new(account->tenant, &account->watermarks[i].gauge);
    }
    if (r < 0)
        return r;
    *ret = PL_MOVE(account);
    return 0;
}

static void finish_survey(const struct pl_survey_file *files, size_t count, void *context)
{
    PL_AUTO(pl_freep) struct pl_pending_survey *survey = context;
    LL_DELETE(survey->account->surveys, survey);
    survey->done(files, count, survey->context);
}

int pl_account_survey(struct pl_account *account, pl_survey_done *done, void *context)
{
    struct pl_pending_survey *survey = malloc(sizeof(*survey));
    if (!survey)
        return -ENOMEM;
    *survey = (struct pl_pending_survey){ .account = account, .done = done, .context = context };

    int r = pl_tenant_survey(account->tenant, finish_survey, survey);
    if (r < 0)
        free(survey);
    else
        LL_PREPEND(account->surveys, survey);
    return r;
}

void pl_account_free(struct pl_account *account)
{
    if (!account)
        return;
    while (account->surveys)
        finish_survey(NULL, 0, account->surveys);
    for (size_t i = 0; i < account->holding_count; i++)
        pl_holding_done(&account->holdings[i]);
    if (account->tenant)
        pl_tenant_free(account->tenant);
    free(account->holdings);
    free(account->watermarks);
    free(account->readings);
    free(account);
}

static struct pl_marks marks_of(const struct pl_account *account, const struct pl_gauge *gauge,
                                bool inodes)
{
    for (size_t i = 0; i < account->limits->count; i++)
        if (account->watermarks[i].gauge == gauge &&
            (account->limits->items[i].cause == PL_CAUSE_INODES) == inodes)
            return account->watermarks[i].marks;
    return no_marks;
}

static int set_gauge(struct pl_account *account, struct pl_gauge *gauge, enum pl_cause cause,
                     const char *subject)
{
    PL_AUTO(pl_freep)
    struct pl_gauge_member *members = calloc(account->holding_count + 1, sizeof(*members));
    if (!members)
        return -ENOMEM;

    size_t count = 0;
    for (size_t i = 0; i < account->holding_count; i++) {
        const struct pl_holding *holding = &account->holdings[i];
        enum pl_share share = pl_part_share(&holding->part, cause, subject, account->counting);
        if (share != PL_SHARE_NONE)
            members[count++] = (struct pl_gauge_member){ holding->scope, share == PL_SHARE_LINKED };
    }
    struct pl_marks bytes = marks_of(account, gauge, false);
    struct pl_marks inodes = marks_of(account, gauge, true);
    struct pl_gauge_marks marks = {
        .wake_bytes = bytes.wake,
        .fence_bytes = bytes.fence,
        .wake_inodes = inodes.wake,
        .fence_inodes = inodes.fence,
    };
    return pl_gauge_set(gauge, members, count, marks);
}

static int set_gauges(struct pl_account *account)
{
    int r = set_gauge(account, account->total, PL_CAUSE_POD, NULL);

    for (size_t i = 0; i < account->limits->count; i++) {
        const struct pl_limit *limit = &account->limits->items[i];
        if (is_on_whole_pod(limit))
            continue;
        int set = set_gauge(account, account->watermarks[i].gauge, limit->cause, limit->subject);
        r = r ?: set;
    }
    account->gauges_stale = r < 0;
    return r;
}

/* The pod's two limits share a gauge and its latch: the figures say which of them was passed. */
static struct pl_reading read_limit(const struct pl_limit *limit,
                                    const struct pl_watermark *watermark)
{
    struct pl_gauge_reading now = pl_gauge_read(watermark->gauge);
    bool inodes = limit->cause == PL_CAUSE_INODES;
    int64_t fired_at = inodes ? now.fired_inodes : now.fired_bytes;

    return (struct pl_reading){
        .used = inodes ? now.inodes : now.bytes,
        .fired = now.fired && fired_at > limit->value,
        .fired_at = fired_at,
        .peak = !inodes && now.peak_bytes > watermark->excused_peak ? now.peak_bytes : 0,
    };
}

int pl_account_read(struct pl_account *account)
{
    int r = account->gauges_stale ? set_gauges(account) : 0;

    for (size_t i = 0; i < account->limits->count; i++) {
        account->readings[i] = read_limit(&account->limits->items[i], &account->watermarks[i]);
        /* A gauge that could not be set may still hold an exited container. */
        if (r < 0)
            account->readings[i].used = 0;
    }
    return r;
}

int pl_account_arm(struct pl_account *account, const struct pl_case *pod)
{
    for (size_t i = 0; i < account->limits->count; i++) {
        struct pl_marks marks = pl_judge_marks(pod, i), *old = &account->watermarks[i].marks;
        account->gauges_stale |= marks.wake != old->wake || marks.fence != old->fence;
        *old = marks;
        if (account->readings[i].peak > 0 &&
            (pod->policy.mode != PL_MODE_OBSERVE || pod->policy.blocker))
            account->watermarks[i].excused_peak = account->readings[i].peak;
    }
    return account->gauges_stale ? set_gauges(account) : 0;
}

int64_t pl_account_room(const struct pl_account *account, const struct pl_part *part, bool inodes)
{
    int64_t room = PL_UNLIMITED;

    for (size_t i = 0; i < account->limits->count; i++) {
        const struct pl_limit *limit = &account->limits->items[i];
        int64_t fence = account->watermarks[i].marks.fence;
        if (fence != PL_UNLIMITED && (limit->cause == PL_CAUSE_INODES) == inodes &&
            pl_part_share(part, limit->cause, limit->subject, account->counting) != PL_SHARE_NONE)
            room = pl_min(room, fence - account->readings[i].used);
    }
    return room;
}

void pl_account_sample(struct pl_account *account, int64_t now_ns)
{
    for (size_t i = 0; i < account->holding_count; i++) {
        struct pl_usage usage = pl_scope_read(account->holdings[i].scope);
        int64_t time_ns = usage.state == PL_SCOPE_WALKED ? usage.walked_ns : now_ns;
        /* A first scan or walk finds what was there already, which is no growth. */
        if (usage.state == PL_SCOPE_SCANNING || time_ns == 0)
            continue;
        pl_trend_add(&account->holdings[i].bytes, time_ns, usage.bytes);
        pl_trend_add(&account->holdings[i].inodes, time_ns, usage.inodes);
    }
    for (size_t i = 0; i < account->limits->count; i++)
        pl_trend_add(&account->watermarks[i].trend, now_ns, account->readings[i].used);
}
