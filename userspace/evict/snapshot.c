#include "evict/snapshot.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "pods/tracker.h"

struct pl_decision pl_decision_of(const struct pl_tracked_pod *pod,
                                  const struct pl_judgement *judgement)
{
    struct pl_decision decision = { .verdict = judgement->verdict, .policy = judgement->policy };

    if (decision.verdict.action != PL_ACTION_NONE) {
        decision.cause = pod->limits.items[decision.verdict.limit].cause;
        decision.limit = pod->limits.items[decision.verdict.limit].value;
    }
    return decision;
}

static struct pl_quantity_text amount(enum pl_cause cause, int64_t value)
{
    struct pl_quantity_text text = pl_size_format(value);
    if (cause == PL_CAUSE_INODES || cause == PL_CAUSE_NODE_INODES)
        snprintf(text.text, sizeof(text.text), "%" PRId64 " inodes", value);
    return text;
}

/* It begins as the kubelet's does. */
static char *relief_message(const struct pl_decision *decision)
{
    return pl_text_format(
        "The node was low on resource: %s. Threshold quantity: %s, available: %s and falling. "
        "This pod was filling it, and was using %s. ",
        decision->cause == PL_CAUSE_NODE_INODES ? "inodes" : "ephemeral-storage",
        amount(decision->cause, decision->limit).text,
        amount(decision->cause, decision->available).text,
        amount(decision->cause, decision->verdict.used).text);
}

static void add_up_scopes(const struct pl_pod_usage *usage, struct pl_snapshot *snapshot)
{
    for (size_t i = 0; i < usage->scope_count; i++) {
        const struct pl_pod_scope *scope = &usage->scopes[i];
        enum pl_share share = pl_scope_share(&scope->info, PL_CAUSE_POD, NULL, usage->counting);
        struct pl_usage now = pl_scope_read(scope->counter);

        if (snapshot->scopes)
            snapshot->scopes[snapshot->scope_count++] =
                (struct pl_record_scope){ scope->info, now, share != PL_SHARE_NONE };
        snapshot->total_bytes += pl_share_bytes(share, now);
        snapshot->unlinked_bytes += share == PL_SHARE_ALL ? now.unlinked_bytes : 0;
        snapshot->inodes += share == PL_SHARE_NONE ? 0 : now.inodes;
    }
}

/* What the kill has freed since is put back from the latch. */
static void add_latches(const struct pl_pod_usage *usage, struct pl_snapshot *snapshot)
{
    for (size_t i = 0; i < usage->limits->count; i++) {
        struct pl_group_reading group = pl_group_read(usage->by_limit[i].group);
        if (group.fired || snapshot->writer.pid == 0)
            snapshot->writer = group.writer;
        if (!group.fired)
            continue;
        snapshot->total_bytes = pl_max(snapshot->total_bytes, group.fired_bytes);
        snapshot->unlinked_bytes = pl_max(snapshot->unlinked_bytes, group.fired_unlinked_bytes);
        snapshot->inodes = pl_max(snapshot->inodes, group.fired_inodes);
    }
}

int pl_snapshot_take(const struct pl_tracked_pod *pod, const struct pl_decision *decision,
                     bool fenced, pl_json **ret)
{
    const struct pl_pod_usage *usage = pod->usage;
    bool relief = pl_cause_is_relief(decision->cause);
    const struct pl_limit *limit = relief ? NULL : &pod->limits.items[decision->verdict.limit];
    PL_AUTO(pl_freep) char *message = relief ? relief_message(decision) : strdup(limit->message);
    PL_AUTO(pl_freep)
    struct pl_record_scope *scopes = calloc(usage->scope_count + 1, sizeof(*scopes));
    if (!message || !scopes)
        return -ENOMEM;

    struct pl_snapshot snapshot = {
        .time_ns = pl_realtime_ns(),
        .node = pod->tracker->options->node_name,
        .pod = pod->object,
        .cause = decision->cause,
        .subject = limit ? limit->subject : NULL,
        .message = message,
        .limit = decision->limit,
        .used = decision->verdict.used,
        .fenced = fenced,
        .scopes = scopes,
    };
    if (limit)
        snapshot.writer = pl_group_read(usage->by_limit[decision->verdict.limit].group).writer;
    add_up_scopes(usage, &snapshot);
    add_latches(usage, &snapshot);
    /* An observed burst may be over, and the pod then held at least that. */
    if (limit && limit->cause != PL_CAUSE_INODES)
        snapshot.total_bytes = pl_max(snapshot.total_bytes, snapshot.used);
    return pl_snapshot_to_json(&snapshot, ret);
}

bool pl_snapshot_is_outgrown(const pl_json *snapshot, const struct pl_tracked_pod *pod)
{
    struct pl_snapshot now = { 0 };

    add_up_scopes(pod->usage, &now);
    return now.total_bytes - pod->tracker->options->slack_bytes >
               pl_json_integer_or(snapshot, "totalBytes", 0) ||
           now.inodes - PL_SLACK_INODES > pl_json_integer_or(snapshot, "inodes", 0);
}

/* "EmptyDir volume data uses 86Mi of its limit of 100Mi" */
static char *describe_usage(const struct pl_tracked_pod *pod, const struct pl_decision *decision)
{
    const struct pl_limit *limit = &pod->limits.items[decision->verdict.limit];
    const char *kind = limit->cause == PL_CAUSE_EMPTY_DIR ? "EmptyDir volume " : "Container ";

    return pl_text_format("%s%s uses %s of its limit of %s", limit->subject ? kind : "The pod",
                          limit->subject ?: "", amount(limit->cause, decision->verdict.used).text,
                          limit->text.text);
}

char *pl_warning_note(const struct pl_tracked_pod *pod, const struct pl_decision *decision)
{
    const struct pl_trend *trend = &pod->usage->by_limit[decision->verdict.limit].trend;
    int64_t rate = pl_trend_rate_until(trend, pl_monotonic_ns(), decision->verdict.used);
    PL_AUTO(pl_freep) char *gist = describe_usage(pod, decision);

    if (!gist || rate <= 0)
        return gist ? pl_text_format("%s.", gist) : NULL;
    __int128 left_ns = (__int128)(decision->limit - decision->verdict.used) * PL_SECOND / rate;
    return pl_text_format(
        "%s. At %s a second it is full in %s.", gist, amount(decision->cause, rate).text,
        pl_duration_format(left_ns < INT64_MAX / 2 ? (int64_t)left_ns : INT64_MAX / 2).text);
}

char *pl_deferral_note(const struct pl_tracked_pod *pod, const struct pl_decision *decision)
{
    PL_AUTO(pl_freep) char *gist = describe_usage(pod, decision);
    return gist ? pl_text_format("%s. %s defers its eviction, up to twice the limit or the "
                                 "node's threshold. The kubelet may still evict it.",
                                 gist, decision->policy.blocker)
                : NULL;
}
