#include "evict/notices.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"

/* "EmptyDir volume data uses 86Mi of its limit of 100Mi" */
static char *describe_usage(const struct pl_tracked_pod *pod, const struct pl_decision *decision)
{
    const struct pl_limit *limit = &pod->limits.items[decision->verdict.limit];
    const char *kind = limit->cause == PL_CAUSE_EMPTY_DIR ? "EmptyDir volume " : "Container ";

    return pl_text_format(
        "%s%s uses %s of its limit of %s", limit->subject ? kind : "The pod", limit->subject ?: "",
        pl_amount_text(limit->cause, decision->verdict.used).text, limit->text.text);
}

static char *warning_note(const struct pl_tracked_pod *pod, const struct pl_decision *decision)
{
    const struct pl_trend *trend = &pod->usage->by_limit[decision->verdict.limit].trend;
    int64_t rate = pl_trend_rate_until(trend, pl_monotonic_ns(), decision->verdict.used);
    PL_AUTO(pl_freep) char *gist = describe_usage(pod, decision);

    if (!gist || rate <= 0)
        return gist ? pl_text_format("%s.", gist) : NULL;
    __int128 left_ns = (__int128)(decision->limit - decision->verdict.used) * PL_SECOND / rate;
    return pl_text_format(
        "%s. At %s a second it is full in %s.", gist, pl_amount_text(decision->cause, rate).text,
        pl_duration_format(left_ns < INT64_MAX / 2 ? (int64_t)left_ns : INT64_MAX / 2).text);
}

static char *deferral_note(const struct pl_tracked_pod *pod, const struct pl_decision *decision)
{
    PL_AUTO(pl_freep) char *gist = describe_usage(pod, decision);
    return gist ? pl_text_format("%s. %s defers its eviction, up to twice the limit or the "
                                 "node's threshold. The kubelet may still evict it.",
                                 gist, decision->policy.blocker)
                : NULL;
}

static char *refusal_note(const struct pl_tracked_pod *pod, size_t i)
{
    const struct pl_pod_usage *usage = pod->usage;
    struct pl_decision at = { .verdict = { .limit = i, .used = usage->readings[i].shown } };
    struct pl_process writer = pl_group_read(usage->by_limit[i].group).writer;
    PL_AUTO(pl_freep) char *gist = describe_usage(pod, &at);
    return gist
               ? pl_text_format(
                     "%s. A call by %s that would have passed its quota of %s failed "
                     "with %s. The pod runs on, and can write again once it frees space.",
                     gist, writer.name,
                     pl_amount_text(pod->limits.items[i].cause, usage->by_limit[i].thresholds.quota)
                         .text,
                     strerrorname_np(usage->refusal_error))
               : NULL;
}

/* Takes the note. */
static void tell(struct pl_records *records, const struct pl_tracked_pod *pod, const char *reason,
                 const char *action, char *note)
{
    pl_records_tell(records, pod->object, reason, action, note);
    free(note);
}

static bool is_first(bool *given)
{
    bool first = !*given;
    *given = true;
    return first;
}

static void tell_of_refusals(struct pl_notices *given, struct pl_records *records,
                             const struct pl_tracked_pod *pod)
{
    const char *typo = pl_refusal_typo(pod->object), *why = pl_tracked_pod_why_no_refusal(pod);

    if (typo && is_first(&given->of_typo))
        tell(records, pod, "InvalidAnnotation", "Read", strdup(typo));
    if (why && is_first(&given->of_no_refusal))
        tell(records, pod, "RefusalUnavailable", "FallBack",
             pl_text_format("The pod will be evicted at its limit, since its writes cannot be "
                            "refused: %s.",
                            why));
    for (size_t i = 0; i < pod->limits.count; i++) {
        const struct pl_limit_usage *limit = &pod->usage->by_limit[i];
        if (limit->refusals > 0 && limit->thresholds.quota != PL_UNLIMITED &&
            is_first(&given->of_refusal))
            tell(records, pod, "WriteRefused", "Refuse", refusal_note(pod, i));
    }
}

void pl_notices_give(struct pl_notices *given, struct pl_records *records,
                     struct pl_tracked_pod *pod, const struct pl_decision *decision)
{
    if (decision->verdict.action == PL_ACTION_WARN) {
        pod->warned = true;
        records->counters->warnings_total++;
        tell(records, pod, "EphemeralStorageNearLimit", "Warn", warning_note(pod, decision));
    } else if (decision->verdict.action == PL_ACTION_DEFER && is_first(&given->of_deferral)) {
        tell(records, pod, "EvictionDeferred", "Defer", deferral_note(pod, decision));
    }
    if (pod->usage)
        tell_of_refusals(given, records, pod);
}
