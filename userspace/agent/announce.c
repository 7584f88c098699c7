#include "agent/state.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "kube/event.h"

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
        amount(decision->cause, decision->used).text);
}

static void add_up_parts(const struct pl_account *account, struct pl_findings *findings)
{
    for (size_t i = 0; i < account->holding_count; i++) {
        const struct pl_holding *holding = &account->holdings[i];
        enum pl_share share = pl_part_share(&holding->part, PL_CAUSE_POD, NULL, account->counting);
        struct pl_usage usage = pl_scope_read(holding->scope);

        findings->parts[findings->part_count++] =
            (struct pl_record_part){ holding->part, usage, share != PL_SHARE_NONE };
        findings->total_bytes += pl_share_bytes(share, usage);
        findings->unlinked_bytes += share == PL_SHARE_ALL ? usage.unlinked_bytes : 0;
        findings->inodes += share == PL_SHARE_NONE ? 0 : usage.inodes;
    }
}

/* What the kill has freed since is put back from the latch. */
static void add_latches(const struct pl_account *account, struct pl_findings *findings)
{
    for (size_t i = 0; i < account->limits->count; i++) {
        struct pl_gauge_reading gauge = pl_gauge_read(account->watermarks[i].gauge);
        if (gauge.fired || findings->writer.pid == 0)
            findings->writer = gauge.writer;
        if (!gauge.fired)
            continue;
        findings->total_bytes = pl_max(findings->total_bytes, gauge.fired_bytes);
        findings->unlinked_bytes = pl_max(findings->unlinked_bytes, gauge.fired_unlinked_bytes);
        findings->inodes = pl_max(findings->inodes, gauge.fired_inodes);
    }
}

int pl_announce_findings(struct pl_resident *resident, const struct pl_decision *decision,
                         bool fenced, pl_json **ret)
{
    const struct pl_account *account = resident->account;
    bool relief = pl_cause_is_relief(decision->cause);
    const struct pl_limit *limit = relief ? NULL : &resident->limits.items[decision->limit_index];
    PL_AUTO(pl_freep) char *message = relief ? relief_message(decision) : strdup(limit->message);
    PL_AUTO(pl_freep)
    struct pl_record_part *parts = calloc(account->holding_count + 1, sizeof(*parts));
    if (!message || !parts)
        return -ENOMEM;

    struct pl_findings findings = {
        .time_ns = pl_realtime_ns(),
        .node = resident->agent->options->node_name,
        .pod = resident->pod,
        .cause = decision->cause,
        .subject = limit ? limit->subject : NULL,
        .message = message,
        .limit = decision->limit,
        .used = decision->used,
        .fenced = fenced,
        .parts = parts,
    };
    if (limit)
        findings.writer = pl_gauge_read(account->watermarks[decision->limit_index].gauge).writer;
    add_up_parts(account, &findings);
    add_latches(account, &findings);
    return pl_record_findings(&findings, ret);
}

/* The Event is named after the pod's UID and its reason, so no later agent repeats it. */
static int post(const struct pl_resident *resident, const char *reason, const char *action,
                const char *note, const char *record)
{
    PL_AUTO(pl_freep) char *id = pl_text_format("%s-%s", resident->uid, action);
    if (!id || !note)
        return -ENOMEM;
    for (char *letter = id; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);

    struct pl_kube_event event = {
        .id = id,
        .kind = "Pod",
        .namespace = resident->pod->namespace,
        .name = resident->pod->name,
        .uid = resident->uid,
        .warning = true,
        .reason = reason,
        .action = action,
        .note = note,
        .instance = resident->agent->options->node_name,
        .annotation_key = record ? PL_RECORD_ANNOTATION : NULL,
        .annotation_value = record,
    };
    return pl_kube_post_event(resident->agent->kube, &event);
}

static int publish(struct pl_resident *resident, enum pl_outcome outcome)
{
    PL_AUTO(pl_json_freep) pl_json *record = NULL;
    int r =
        pl_record_complete(resident->eviction.findings, resident->eviction.files, outcome, &record);
    if (r < 0)
        return r;

    bool observed = outcome == PL_OUTCOME_OBSERVED;
    pl_log_record(PL_LOG_WARNING, observed ? "pod would be evicted" : "pod evicted", "eviction",
                  record);
    PL_AUTO(pl_freep) char *note = pl_record_note(record);
    PL_AUTO(pl_freep) char *text = pl_json_print(record);
    r = observed ? post(resident, "WouldEvict", "Observe", note, text)
                 : post(resident, "Evicted", "Evict", note, text);
    return pl_reporter_add_eviction(resident->agent->reporter, record) ?: r;
}

void pl_announce_record(struct pl_resident *resident, enum pl_outcome outcome)
{
    enum pl_cause cause = pl_record_cause(resident->eviction.findings);
    resident->agent->counters.evictions_total[cause][outcome]++;

    int r = publish(resident, outcome);
    if (r < 0)
        pl_warn_errno(r, "pod %s/%s: the record of its eviction is incomplete",
                      resident->pod->namespace, resident->pod->name);
}

bool pl_announce_has_record(const struct pl_resident *resident)
{
    const struct pl_report *report = pl_reporter_current(resident->agent->reporter);
    PL_JSON_FOREACH (record, report ? report->evictions : NULL)
        if (pl_json_string_is(record, "id", resident->uid))
            return true;
    return false;
}

/* "EmptyDir volume data uses 86Mi of its limit of 100Mi" */
static char *describe_usage(const struct pl_resident *resident, const struct pl_decision *decision)
{
    const struct pl_limit *limit = &resident->limits.items[decision->limit_index];
    const char *kind = limit->cause == PL_CAUSE_EMPTY_DIR ? "EmptyDir volume " : "Container ";

    return pl_text_format("%s%s uses %s of its limit of %s", limit->subject ? kind : "The pod",
                          limit->subject ?: "", amount(limit->cause, decision->used).text,
                          limit->text.text);
}

static void tell(const struct pl_resident *resident, const char *reason, const char *action,
                 const char *note)
{
    int r = post(resident, reason, action, note, NULL);
    pl_log(r < 0 ? PL_LOG_WARNING : PL_LOG_INFO, r, "pod %s/%s: %s", resident->pod->namespace,
           resident->pod->name, note ?: reason);
}

void pl_announce_warning(struct pl_resident *resident, const struct pl_decision *decision)
{
    const struct pl_trend *trend = &resident->account->watermarks[decision->limit_index].trend;
    int64_t rate = pl_trend_rate_until(trend, pl_monotonic_ns(), decision->used);
    PL_AUTO(pl_freep) char *usage = describe_usage(resident, decision);
    PL_AUTO(pl_freep) char *note = NULL;

    if (usage && rate > 0) {
        __int128 left_ns = (__int128)(decision->limit - decision->used) * PL_SECOND / rate;
        note = pl_text_format(
            "%s. At %s a second it is full in %s.", usage, amount(decision->cause, rate).text,
            pl_duration_format(left_ns < INT64_MAX / 2 ? (int64_t)left_ns : INT64_MAX / 2).text);
    } else if (usage) {
        note = pl_text_format("%s.", usage);
    }
    resident->agent->counters.warnings_total++;
    tell(resident, "EphemeralStorageNearLimit", "Warn", note);
}

void pl_announce_deferral(struct pl_resident *resident, const struct pl_decision *decision)
{
    PL_AUTO(pl_freep) char *usage = describe_usage(resident, decision);
    PL_AUTO(pl_freep)
    char *note = usage ? pl_text_format("%s. %s defers its eviction, up to twice the limit or the "
                                        "node's threshold. The kubelet may still evict it.",
                                        usage, decision->policy.blocker)
                       : NULL;
    tell(resident, "EvictionDeferred", "Defer", note);
}
