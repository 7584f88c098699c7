#include "report/reporter.h"

#include <fcntl.h>
#include <poll.h>

#include "base/log.h"
#include "base/text.h"
#include "base/timer.h"
#include "history/summaries.h"
#include "kube/watch.h"
#include "report/cadence.h"
#include "report/capacity.h"
#include "report/evictions.h"
#include "report/slots.h"
#include "report/volumes.h"

/* Leaves half of the promised second for the write. */
#define SAMPLE_PERIOD_NS (500 * PL_MILLISECOND)
#define DEFAULT_STUCK_AFTER_NS (2 * PL_MINUTE)

struct pl_reporter {
    struct pl_reporter_options options;
    struct event *timer;
    int failure; /* of the last sample, so that it is logged once */

    char *node_uid;
    bool has_allocatable;

    struct pl_disks disks;

    int mountinfo_fd; /* polled, never read */
    bool mounts_are_stale;
    struct pl_mounts mounts;
    struct pl_csi_mounts csi_mounts;
    struct pl_volumes *volumes;
    struct pl_slots slots;
    struct pl_watch *csi_node_watch;
    bool csi_node_was_asked;

    struct pl_report *current; /* owns the evictions, which pass from each to the next */
    bool has_sampled;
    struct pl_publisher *publisher;
};

static int refresh_mounts(struct pl_reporter *reporter, struct pl_error *error)
{
    const struct pl_reporter_options *options = &reporter->options;
    struct pollfd changes = { .fd = reporter->mountinfo_fd, .events = POLLPRI };
    struct pl_mounts mounts;

    reporter->mounts_are_stale |=
        poll(&changes, 1, 0) != 0 || pl_csi_mounts_retry(&reporter->csi_mounts) > 0;
    if (!reporter->mounts_are_stale)
        return 0;
    int r = pl_mounts_read(options->mountinfo_path, &mounts);
    if (r < 0)
        return pl_fail(error, r, "%s: %m", options->mountinfo_path);
    pl_mounts_done(&reporter->mounts);
    reporter->mounts = mounts;

    const char *kubelet_root = pl_text_after(options->kubelet_root, options->host_root);
    r = pl_csi_mounts_update(&reporter->csi_mounts, &mounts, kubelet_root ? options->host_root : "",
                             kubelet_root ?: options->kubelet_root)
            ?: pl_volumes_set_mounts(reporter->volumes, &reporter->csi_mounts);
    reporter->mounts_are_stale = r < 0;
    return r;
}

static int note_unknown_thresholds(const struct pl_kubelet_state *kubelet, struct pl_gaps *gaps)
{
    const struct pl_threshold *hard = kubelet->config.thresholds.hard;

    if (!kubelet->asked ||
        (!pl_text_equal(hard[PL_SIGNAL_NODEFS_BYTES].source, PL_THRESHOLD_UNKNOWN) &&
         !pl_text_equal(hard[PL_SIGNAL_IMAGEFS_BYTES].source, PL_THRESHOLD_UNKNOWN)))
        return 0;
    return pl_gaps_add(gaps, PL_GAP_KUBELET_UNKNOWN, NULL, NULL,
                       "the kubelet's thresholds are not known: %s", kubelet->problem.text);
}

/* Takes the sample's gaps. */
static int build_report(struct pl_reporter *reporter, struct pl_sample *sample)
{
    PL_AUTO(pl_report_freep) struct pl_report *report = calloc(1, sizeof(*report));
    const struct pl_kubelet_state *kubelet = reporter->options.kubelet;

    if (!report)
        return -ENOMEM;
    report->observed_ns = pl_realtime_ns();
    report->expires_ns = report->observed_ns + PL_REPORT_LIFETIME_NS;
    report->isolation = reporter->has_allocatable && kubelet->config.isolation;
    report->log_retention_bytes = pl_kubelet_log_retention_bytes(&kubelet->config);
    report->summaries = reporter->options.summaries;
    report->gaps = sample->gaps;
    sample->gaps = (struct pl_gaps){ 0 };

    int r = pl_text_assign(&report->node_name, reporter->options.node_name)
                ?: pl_text_assign(&report->node_uid, reporter->node_uid)
                ?: pl_text_assign(&report->meter, sample->meter)
                ?: note_unknown_thresholds(kubelet, &report->gaps)
 ?: pl_capacity_describe(&reporter->disks, &kubelet->config.thresholds, sample, report)
                ?: pl_volumes_describe(reporter->volumes, report)
                ?: pl_slots_describe(&reporter->slots, report, report->observed_ns);
    if (r < 0)
        return r;
    report->evictions = PL_MOVE(reporter->current->evictions);
    pl_report_free(reporter->current);
    reporter->current = PL_MOVE(report);
    reporter->has_sampled = true;
    return 0;
}

static void sample_done(struct pl_sample *sample)
{
    free(sample->pods);
    pl_gaps_done(&sample->gaps);
}

static int take_sample(struct pl_reporter *reporter, struct pl_error *error)
{
    const struct pl_reporter_options *options = &reporter->options;
    PL_AUTO(sample_done) struct pl_sample sample = { 0 };
    int64_t now_ns = pl_monotonic_ns();

    pl_volumes_poll(reporter->volumes);
    int r = refresh_mounts(reporter, error) ?: options->sample(&sample, options->context);
    if (r < 0)
        return r;

    struct pl_disk_paths paths = { .host_root = options->host_root,
                                   .mounts = &reporter->mounts,
                                   .kubelet_root = options->kubelet_root,
                                   .layers = sample.layer_path,
                                   .logs = options->pod_logs_root };
    return pl_disks_measure(&reporter->disks, &paths, now_ns, error)
               ?: build_report(reporter, &sample);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct pl_reporter *reporter = context;
    struct pl_error error = { "out of memory" };

    (void)fd, (void)what;
    pl_timer_start(reporter->timer, SAMPLE_PERIOD_NS);
    int r = take_sample(reporter, &error);
    if (r < 0 && r != -EAGAIN && r != reporter->failure)
        pl_warn("cannot measure the node, so its report will expire: %s", error.text);
    reporter->failure = r;
    if (r == 0 && reporter->node_uid && reporter->csi_node_was_asked &&
        reporter->options.kubelet->asked)
        pl_publisher_offer(reporter->publisher, reporter->current);
}

static int recall(const struct pl_report *stored, const pl_json *object, void *context)
{
    struct pl_reporter *reporter = context;
    /* A Node of the same name may be another machine, with other limits. */
    bool same_node = pl_text_equal(stored->node_uid, reporter->node_uid);

    if (reporter->options.summaries &&
        pl_summaries_recall(reporter->options.summaries,
                            pl_json_at(object, "status.podSummaries")) < 0)
        return -ENOMEM;
    return pl_evictions_append(&reporter->current->evictions, stored->evictions)
               ?: pl_volumes_recall(reporter->volumes, stored)
               ?: (same_node ? pl_slots_recall(&reporter->slots, stored) : 0);
}

/* ---- The CSINode ---- */

static int on_csi_node(const struct pl_object_key *key, const pl_json *object, void *context)
{
    struct pl_reporter *reporter = context;

    (void)key;
    return pl_slots_set_csi_node(&reporter->slots, object, pl_realtime_ns());
}

static void on_csi_node_removed(const struct pl_object_key *key, void *reporter)
{
    on_csi_node(key, NULL, reporter);
}

static void on_csi_node_synced(void *reporter)
{
    ((struct pl_reporter *)reporter)->csi_node_was_asked = true;
}

/* The disks are still worth reporting. The drivers' limits read as unknown. */
static void on_csi_node_failed(int error, void *reporter)
{
    (void)error;
    on_csi_node_synced(reporter);
}

static int watch_csi_node(struct pl_reporter *reporter, struct pl_kube *kube)
{
    PL_AUTO(pl_freep)
    char *path = pl_kube_path("/apis/storage.k8s.io/v1/csinodes?fieldSelector=metadata.name%%3D%s",
                              reporter->options.node_name);
    struct pl_watch_spec spec = { .path = path,
                                  .changed = on_csi_node,
                                  .removed = on_csi_node_removed,
                                  .synced = on_csi_node_synced,
                                  .failed = on_csi_node_failed,
                                  .context = reporter };
    return pl_watch_new(kube, &spec, &reporter->csi_node_watch);
}

/* ---- The interface ---- */

int pl_reporter_new(struct pl_kube *kube, const struct pl_reporter_options *options,
                    struct pl_reporter **ret, struct pl_error *error)
{
    PL_AUTO(pl_reporter_freep) struct pl_reporter *reporter = calloc(1, sizeof(*reporter));
    int64_t stuck_after_ns = options->settings.stuck_after_ns ?: DEFAULT_STUCK_AFTER_NS;
    struct pl_error cause;

    if (!reporter)
        return pl_fail(error, -ENOMEM, "%m");
    reporter->options = *options;
    reporter->options.host_root = options->host_root ?: "";
    reporter->mounts_are_stale = true;
    reporter->mountinfo_fd = open(options->mountinfo_path, O_RDONLY | O_CLOEXEC);
    int r = pl_slots_reserve(&reporter->slots, options->settings.reserved_slots ?: "", &cause);
    if (r < 0)
        return pl_fail(error, r, "--reserved-slots: %s", cause.text);

    reporter->current = calloc(1, sizeof(*reporter->current));
    reporter->timer = evtimer_new(pl_kube_base(kube), on_timer, reporter);
    if (!reporter->current || !reporter->timer ||
        pl_volumes_new(kube, options->node_name, stuck_after_ns, &reporter->volumes) < 0 ||
        pl_publisher_new(kube, options->node_name, recall, reporter, &reporter->publisher) < 0 ||
        watch_csi_node(reporter, kube) < 0)
        return pl_fail(error, -ENOMEM, "%m");
    pl_timer_start(reporter->timer, 0);
    *ret = PL_MOVE(reporter);
    return 0;
}

void pl_reporter_free(struct pl_reporter *reporter)
{
    if (!reporter)
        return;
    pl_event_free(reporter->timer);
    pl_publisher_free(reporter->publisher);
    pl_watch_free(reporter->csi_node_watch);
    pl_volumes_free(reporter->volumes);
    pl_slots_done(&reporter->slots);
    pl_csi_mounts_done(&reporter->csi_mounts);
    pl_mounts_done(&reporter->mounts);
    pl_closep(&reporter->mountinfo_fd);
    pl_report_free(reporter->current);
    free(reporter->node_uid);
    free(reporter);
}

int pl_reporter_set_node(struct pl_reporter *reporter, const pl_json *node)
{
    reporter->has_allocatable = pl_json_at(node, "status.allocatable.ephemeral-storage");
    return pl_text_assign(&reporter->node_uid, pl_json_string(node, "metadata.uid"))
               ?: pl_volumes_set_node(reporter->volumes, node);
}

int pl_reporter_add_eviction(struct pl_reporter *reporter, const pl_json *record, bool is_new)
{
    pl_publisher_invalidate(reporter->publisher);
    return pl_evictions_prepend(&reporter->current->evictions, record, is_new);
}

void pl_reporter_flush(struct pl_reporter *reporter)
{
    pl_publisher_invalidate(reporter->publisher);
    pl_timer_start(reporter->timer, 0);
}

bool pl_reporter_is_behind(const struct pl_reporter *reporter)
{
    return pl_publisher_is_behind(reporter->publisher);
}

const struct pl_report *pl_reporter_current(const struct pl_reporter *reporter)
{
    return reporter->has_sampled ? reporter->current : NULL;
}

struct pl_reporter_counters pl_reporter_counters(const struct pl_reporter *reporter)
{
    return pl_publisher_counters(reporter->publisher);
}
