#include "evict/snapshot.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "pods/refusals.h"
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

struct pl_quantity_text pl_amount_text(enum pl_cause cause, int64_t value)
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
        pl_amount_text(decision->cause, decision->limit).text,
        pl_amount_text(decision->cause, decision->available).text,
        pl_amount_text(decision->cause, decision->verdict.used).text);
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
        snapshot->call_bytes = pl_max(snapshot->call_bytes, group.fired_call_bytes);
        snapshot->total_bytes =
            pl_max(snapshot->total_bytes, group.fired_bytes - group.fired_call_bytes);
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
        .outside_bytes = decision->outside_bytes,
        .fenced = fenced,
        .scopes = scopes,
    };
    if (limit)
        snapshot.writer = pl_group_read(usage->by_limit[decision->verdict.limit].group).writer;
    add_up_scopes(usage, &snapshot);
    add_latches(usage, &snapshot);
    /* An observed burst may be over, and the pod then held at least that. */
    if (limit && limit->cause != PL_CAUSE_INODES)
        snapshot.total_bytes = pl_max(snapshot.total_bytes, snapshot.used - snapshot.call_bytes);
    if (limit && decision->policy.refusal_error)
        snapshot.why_not_refused = pl_refusals_why_passed(usage, decision->verdict.limit);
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
