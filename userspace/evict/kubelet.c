#include "evict/kubelet.h"

#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "disk/figures.h"
#include "pods/refusals.h"

#define FIGURES_LIFE_NS (500 * PL_MILLISECOND)
#define GROWERS_RECORDED 3
#define MAX_MESSAGE_BYTES 512

static void add_scope(struct pl_last_figures *last, struct pl_last_scope scope)
{
    size_t place = last->scope_count;
    for (; place > 0 && last->scopes[place - 1].bytes < scope.bytes; place--)
        if (place < PL_LAST_SCOPES)
            last->scopes[place] = last->scopes[place - 1];
    if (place < PL_LAST_SCOPES)
        last->scopes[place] = scope;
    last->scope_count += last->scope_count < PL_LAST_SCOPES;
}

static void take_figures(struct pl_last_figures *last, const struct pl_pod_usage *usage,
                         int64_t now_ns)
{
    *last = (struct pl_last_figures){ .taken_ns = now_ns };
    for (size_t i = 0; i < usage->scope_count; i++) {
        const struct pl_scope_info *info = &usage->scopes[i].info;
        if (info->kind == PL_SCOPE_MEMORY_DIR)
            continue;
        struct pl_usage now = pl_scope_read(usage->scopes[i].counter);
        struct pl_last_scope scope = {
            .kind = info->kind,
            .enforced = pl_scope_share(info, PL_CAUSE_POD, NULL, usage->counting) != PL_SHARE_NONE,
            .bytes = now.bytes,
            .unlinked_bytes = now.unlinked_bytes,
            .peak_bytes = now.peak_bytes,
            .inodes = now.inodes,
        };
        snprintf(scope.name, sizeof(scope.name), "%s", info->name);
        add_scope(last, scope);
        last->total_bytes += now.bytes;
        last->unlinked_bytes += now.unlinked_bytes;
        last->inodes += now.inodes;
    }
}

/* The disk that is nearest to its threshold. By now the eviction may have freed some of it. */
static size_t tightest_disk(const struct pl_report *report)
{
    size_t tightest = 0;
    double least = 1;

    for (size_t i = 0; i < report->filesystem_count; i++) {
        const struct pl_report_filesystem *fs = &report->filesystems[i];
        double room = (double)(fs->available_bytes - fs->threshold_bytes) /
                      (double)pl_max(fs->capacity_bytes, 1);
        if (fs->roles != PL_ROLE_LOGS && room < least) {
            tightest = i;
            least = room;
        }
    }
    return tightest;
}

static int add_growers(struct pl_json_builder *json, const struct pl_disk_monitor *monitor,
                       size_t disk)
{
    PL_AUTO(pl_json_freep) pl_json *growers = NULL;
    int r = pl_disk_growers_json(monitor, disk, PL_BY_AMOUNT, GROWERS_RECORDED, &growers);
    pl_json_add_copy(json, PL_RECORD_GROWERS, growers);
    return r;
}

/* For a limit of the pod's own, the figure is that of the limit. */
static void add_limit(struct pl_snapshot *snapshot, const struct pl_tracked_pod *pod)
{
    for (size_t i = 0; i < pod->limits.count; i++) {
        const struct pl_limit *limit = &pod->limits.items[i];
        if (!pl_text_equal(limit->message, pod->object->eviction_message))
            continue;
        snapshot->cause = limit->cause;
        snapshot->subject = limit->subject;
        snapshot->limit = limit->value;
        snapshot->used = pl_group_read(pod->usage->by_limit[i].group).peak_bytes;
        if (pod->usage->refusal_error)
            snapshot->why_not_refused = pl_refusals_why_passed(pod->usage, i);
        return;
    }
}

static int publish(const struct pl_last_figures *last, const struct pl_tracked_pod *pod,
                   const struct pl_disk_monitor *monitor, struct pl_records *records)
{
    const struct pl_report *report = pl_reporter_current(monitor->reporter);
    size_t disk = report ? tightest_disk(report) : 0;
    struct pl_record_scope scopes[PL_LAST_SCOPES];
    char message[MAX_MESSAGE_BYTES];
    struct pl_snapshot snapshot = {
        .time_ns = pl_realtime_ns(),
        .node = records->node_name,
        .pod = pod->object,
        .cause = PL_CAUSE_COUNT,
        .message = message,
        .total_bytes = last->total_bytes,
        .unlinked_bytes = last->unlinked_bytes,
        .outside_bytes = pl_disk_outside_bytes(monitor, pod->object),
        .inodes = last->inodes,
        .scopes = scopes,
        .scope_count = last->scope_count,
    };
    snprintf(message, sizeof(message), "%s", pod->object->eviction_message);

    if (report && pl_text_after(message, "The node was low on resource: ephemeral-storage")) {
        snapshot.cause = PL_CAUSE_NODE_BYTES;
        snapshot.limit = report->filesystems[disk].threshold_bytes;
        snapshot.used = last->total_bytes;
    } else if (report && pl_text_after(message, "The node was low on resource: inodes")) {
        snapshot.cause = PL_CAUSE_NODE_INODES;
        snapshot.limit = report->filesystems[disk].threshold_inodes;
        snapshot.used = last->inodes;
    } else if (pod->usage) {
        add_limit(&snapshot, pod);
    }
    if (snapshot.cause == PL_CAUSE_COUNT) /* it was for memory, or the like */
        return 0;
    for (size_t i = 0; i < last->scope_count; i++) {
        const struct pl_last_scope *scope = &last->scopes[i];
        scopes[i] = (struct pl_record_scope){ { .kind = scope->kind, .name = scope->name },
                                              { .bytes = scope->bytes,
                                                .unlinked_bytes = scope->unlinked_bytes,
                                                .peak_bytes = scope->peak_bytes,
                                                .inodes = scope->inodes },
                                              scope->enforced };
    }

    PL_AUTO(pl_json_freep) pl_json *figures = NULL;
    PL_AUTO(pl_json_freep) pl_json *record = NULL;
    PL_AUTO(pl_json_discard) struct pl_json_builder json = { 0 };
    PL_AUTO(pl_freep) char *id = pl_text_format("%s-kubelet", pod->uid);
    int r = id ? pl_snapshot_to_json(&snapshot, &figures) : -ENOMEM;

    pl_json_open_object(&json, NULL);
    pl_json_add_string(&json, "id", id);
    pl_json_add_string(&json, "outcome", PL_OUTCOME_BY_KUBELET);
    PL_JSON_FOREACH (member, figures)
        pl_json_add_copy(&json, pl_json_key(member), member);
    if (snapshot.cause == PL_CAUSE_NODE_BYTES)
        r = r ?: add_growers(&json, monitor, disk);
    return r ?: pl_json_finish(&json, &record)
                    ?: pl_records_publish(records, pod->object, record, PL_RECORD_NEW);
}

int pl_kubelet_eviction_follow(struct pl_last_figures *last, const struct pl_tracked_pod *pod,
                               const struct pl_disk_monitor *monitor, struct pl_records *records)
{
    int64_t now_ns = pl_monotonic_ns();

    if (!pl_pod_has_ended(pod->object)) {
        if (pod->usage && pl_tracked_pod_is_running(pod) &&
            now_ns - last->taken_ns >= FIGURES_LIFE_NS)
            take_figures(last, pod->usage, now_ns);
        return 0;
    }
    /* The agent's own evictions have the same reason. */
    bool is_news = last->taken_ns && pod->object->eviction_message &&
                   !pod->object->has_evicted_condition && !pl_eviction_is_committed(&pod->eviction);
    last->taken_ns = 0;
    return is_news ? publish(last, pod, monitor, records) : 0;
}
