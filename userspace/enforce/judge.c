#include "enforce/judge.h"

#include "base/array.h"
#include "base/number.h"

/* A quota stays below its limit, which the kubelet checks on a figure of its own. Metadata and
 * writers that race need little of that room. Logs need more: nothing can refuse them. */
#define VOLUME_RESERVE(limit) pl_min((limit) / 64, 8 * PL_MIB)
#define LOGS_RESERVE(limit) pl_min((limit) / 16, 64 * PL_MIB)

static bool is_judged(const struct pl_judge_input *pod)
{
    return !pod->ended &&
           (pod->policy.mode == PL_MODE_ENFORCE || pod->policy.mode == PL_MODE_OBSERVE);
}

static bool counts_inodes(const struct pl_judge_input *pod, size_t i)
{
    return pod->limits->items[i].cause == PL_CAUSE_INODES;
}

/* Above this the pod is evicted: its limit or, while it has a blocker, the ceiling. */
static int64_t threshold(const struct pl_judge_input *pod, size_t i)
{
    int64_t limit = pod->limits->items[i].value;
    if (!pod->policy.blocker)
        return limit;

    int64_t room = counts_inodes(pod, i) ? pod->node_room_inodes : pod->node_room_bytes;
    int64_t node_is_full_at = pl_add_saturating(pod->readings[i].used, room);
    return pl_max(limit, pl_min(pl_add_saturating(limit, limit), node_is_full_at));
}

static int64_t threshold_with_slack(const struct pl_judge_input *pod, size_t i)
{
    return pl_add_saturating(threshold(pod, i),
                             counts_inodes(pod, i) ? PL_SLACK_INODES : pod->slack_bytes);
}

static int64_t fence(const struct pl_judge_input *pod, size_t i)
{
    if (!is_judged(pod) || pod->policy.mode != PL_MODE_ENFORCE || pod->limits->items[i].capped)
        return PL_UNLIMITED;
    return threshold_with_slack(pod, i);
}

static int64_t quota(const struct pl_judge_input *pod, size_t i)
{
    const struct pl_limit *limit = &pod->limits->items[i];

    if (fence(pod, i) == PL_UNLIMITED || !pod->policy.refusal_error || !pod->readings[i].can_refuse)
        return PL_UNLIMITED;
    if (counts_inodes(pod, i))
        return limit->value;
    return limit->value - (limit->cause == PL_CAUSE_EMPTY_DIR ? VOLUME_RESERVE(limit->value)
                                                              : LOGS_RESERVE(limit->value));
}

/* Writers that race can carry a pod a little past its quota, and it asked to live. */
static int64_t eviction_level(const struct pl_judge_input *pod, size_t i)
{
    return quota(pod, i) == PL_UNLIMITED ? threshold(pod, i) : threshold_with_slack(pod, i);
}

static int64_t warning_level(const struct pl_judge_input *pod, size_t i)
{
    if (pod->warned || pod->warn_percent == 0)
        return PL_UNLIMITED;
    return (int64_t)((__int128)pod->limits->items[i].value * pod->warn_percent / 100);
}

/* A kill frees unlinked files and ends containers, so the figures of its moment stand. Those of a
 * container were part of its pod's total too. */
static int64_t usage(const struct pl_judge_input *pod, size_t i)
{
    const struct pl_reading *readings = pod->readings;
    int64_t used = readings[i].fired ? readings[i].fired_at : readings[i].used;

    /* However brief, a burst that a fence would have latched is owed its record. */
    if (pod->policy.mode == PL_MODE_OBSERVE && readings[i].peak > threshold_with_slack(pod, i))
        used = pl_max(used, readings[i].peak);
    if (pod->limits->items[i].cause == PL_CAUSE_POD)
        for (size_t j = 0; j < pod->limits->count; j++)
            if (readings[j].fired && pod->limits->items[j].cause == PL_CAUSE_CONTAINER)
                used = pl_max(used, readings[j].fired_at);
    return used;
}

static enum pl_action action_for(const struct pl_judge_input *pod, size_t i, int64_t used)
{
    if (pod->readings[i].fired)
        return PL_ACTION_EVICT;
    if (!is_judged(pod))
        return PL_ACTION_NONE;
    if (pod->limits->items[i].capped)
        used = pl_min(used, pod->limits->items[i].value);
    if (used > eviction_level(pod, i))
        return pod->policy.mode == PL_MODE_ENFORCE ? PL_ACTION_EVICT : PL_ACTION_OBSERVE;
    if (used > pod->limits->items[i].value && pod->policy.blocker)
        return PL_ACTION_DEFER;
    return used > warning_level(pod, i) ? PL_ACTION_WARN : PL_ACTION_NONE;
}

struct pl_verdict pl_judge(const struct pl_judge_input *pod)
{
    struct pl_verdict verdict = { .action = PL_ACTION_NONE };

    for (size_t i = 0; i < pod->limits->count; i++) {
        int64_t used = usage(pod, i);
        enum pl_action action = action_for(pod, i, used);
        if (action > verdict.action) {
            verdict.action = action;
            verdict.limit = i;
            verdict.used = used;
        }
        verdict.fired |= pod->readings[i].fired;
        verdict.past_fence |= used > fence(pod, i);
        if (action >= PL_ACTION_DEFER)
            verdict.excess = pl_add_saturating(
                verdict.excess, pl_max(used, pod->readings[i].shown) - pod->limits->items[i].value);
    }
    return verdict;
}

struct pl_limit_thresholds pl_judge_thresholds(const struct pl_judge_input *pod, size_t limit)
{
    struct pl_limit_thresholds thresholds = { .wake = PL_UNLIMITED,
                                              .fence = fence(pod, limit),
                                              .quota = quota(pod, limit) };
    int64_t levels[] = { warning_level(pod, limit), pod->limits->items[limit].value,
                         threshold(pod, limit), thresholds.fence };

    for (size_t i = 0; is_judged(pod) && i < PL_COUNT(levels); i++)
        if (levels[i] >= pod->readings[limit].used)
            thresholds.wake = pl_min(thresholds.wake, levels[i]);
    return thresholds;
}
