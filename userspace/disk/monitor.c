#include "disk/monitor.h"

#include <string.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "base/timer.h"
#include "disk/figures.h"
#include "kube/event.h"

#define ROUND_NS PL_SECOND
#define READER_POLL_NS (20 * PL_MILLISECOND)
/* A round then ends without the readings, so that no pace goes stale. */
#define READER_PATIENCE_NS (500 * PL_MILLISECOND)
#define STARTING_POLL_NS (100 * PL_MILLISECOND)
#define SITE_LIFE_NS (5 * PL_MINUTE)
#define ATTENTION_NS (30 * PL_SECOND)

/* What a pod's own scopes held on each disk. */
struct held {
    const char *uid;
    int64_t bytes[PL_MAX_DISKS];
    bool is_known;
};

unsigned pl_role_of_scope(enum pl_scope_kind kind)
{
    if (kind == PL_SCOPE_LAYER || kind == PL_SCOPE_IMAGE_VOLUME)
        return PL_ROLE_IMAGEFS;
    return kind == PL_SCOPE_LOGS ? PL_ROLE_LOGS : kind == PL_SCOPE_MEMORY_DIR ? 0 : PL_ROLE_NODEFS;
}

/* ---- Disks ---- */

static void follow_report(struct pl_disk_monitor *monitor, const struct pl_report *report)
{
    monitor->disk_count = (size_t)pl_min((int64_t)report->filesystem_count, PL_MAX_DISKS);
    for (size_t i = 0; i < monitor->disk_count; i++) {
        const struct pl_report_filesystem *fs = &report->filesystems[i];
        struct pl_monitored_disk *disk = &monitor->disks[i];
        if (pl_text_equal(disk->name, fs->device) && disk->roles == fs->roles)
            continue;
        char *colon;
        unsigned major = (unsigned)strtoul(fs->device, &colon, 10);
        *disk = (struct pl_monitored_disk){
            .device = makedev(major, (unsigned)strtoul(colon + 1, NULL, 10)),
            .roles = fs->roles,
        };
        snprintf(disk->name, sizeof(disk->name), "%s", fs->device);
        monitor->located_ns = 0;
    }
}

/* Until the layers are known, a pod's writes to its own would pass for a hostPath's. */
static void locate_sites(struct pl_disk_monitor *monitor, int64_t now_ns)
{
    const struct pl_node_view *view = monitor->tracker->view;
    PL_AUTO(pl_mounts_done) struct pl_mounts mounts = { 0 };
    dev_t devices[PL_MAX_DISKS];
    size_t count = 0;
    if ((monitor->located_ns && now_ns - monitor->located_ns < SITE_LIFE_NS) || !view->layer_path ||
        pl_mounts_read(view->layout.host.mountinfo, &mounts) < 0)
        return;

    monitor->located_ns = now_ns;
    for (size_t i = 0; i < PL_MAX_DISKS; i++)
        pl_disk_site_done(&monitor->sites[i]);
    for (size_t i = 0; i < monitor->disk_count; i++) {
        struct pl_monitored_disk *disk = &monitor->disks[i];
        int r = pl_disk_site_locate(&view->layout, &mounts, view->layer_path, disk->device,
                                    &monitor->sites[i]);
        if (r == 0)
            devices[count++] = disk->device;
        else if (r != disk->site_error)
            pl_warn_errno(r, "disk %s: growth outside pods' own storage is not named", disk->name);
        disk->site_error = r;
    }
    pl_writes_watch(monitor->writes, devices, count);
}

/* ---- Files outside pods ---- */

static void plan_reading(const struct pl_write *write, void *context)
{
    struct pl_disk_monitor *monitor = context;
    for (size_t i = 0; write->paced && i < monitor->disk_count; i++)
        pl_ledger_note_pacing(&monitor->ledger, monitor->disks[i].device, &write->writer);

    struct pl_file_reading *reading =
        write->file.device ? PL_APPEND(monitor->readings, monitor->reading_count) : NULL;
    if (reading)
        reading->write = *write;
}

static void *read_files(void *context)
{
    struct pl_disk_monitor *monitor = context;
    pl_files_read(monitor->sites, PL_MAX_DISKS, monitor->readings, monitor->reading_count);
    return NULL;
}

static void drop_readings(struct pl_disk_monitor *monitor)
{
    for (size_t i = 0; i < monitor->reading_count; i++)
        free(monitor->readings[i].path);
    free(PL_MOVE(monitor->readings));
    monitor->reading_count = 0;
}

static void start_reading(struct pl_disk_monitor *monitor, int64_t now_ns)
{
    locate_sites(monitor, now_ns);
    pl_writes_collect(monitor->writes, plan_reading, monitor);
    for (struct pl_followed_file *file = monitor->ledger.files; file; file = file->hh.next)
        if (pl_followed_file_is_due(file, now_ns))
            plan_reading(
                &(struct pl_write){ .file = file->id,
                                    .writer.kind = (enum pl_grower_kind)file->grower->key.kind },
                monitor);
    if (monitor->reading_count > 0 && pl_job_start(&monitor->reader, read_files, monitor) < 0)
        drop_readings(monitor);
}

static void post_readings(struct pl_disk_monitor *monitor, int64_t now_ns)
{
    for (size_t i = 0; i < monitor->reading_count; i++) {
        struct pl_file_reading *reading = &monitor->readings[i];
        if (reading->state == PL_FILE_UNREADABLE && reading->error && !monitor->reading_error)
            monitor->reading_error = pl_warn_errno(
                reading->error, "cannot open a file by its handle, so its growth is not named");
        pl_ledger_post(&monitor->ledger, reading, now_ns);
    }
    drop_readings(monitor);
}

/* ---- Pods ---- */

/* A pod that started after the agent has written all that it holds. */
static struct held *held_by(struct pl_disk_monitor *monitor, const struct pl_tracked_pod *pod)
{
    struct held *known = pl_table_get(&monitor->pods, pod->uid);
    if (known)
        return known;
    PL_AUTO(pl_freep) struct held *held = calloc(1, sizeof(*held));
    if (!held || !(held->uid = pl_table_add(&monitor->pods, pod->uid, held)))
        return NULL;
    held->is_known = !pod->object->start_ns || pod->object->start_ns >= monitor->started_ns;
    return PL_MOVE(held);
}

/* What a pod's end frees is not posted: it may still be asked who filled the disk. */
static void post_pod(struct pl_disk_monitor *monitor, const struct pl_tracked_pod *pod,
                     int64_t now_ns)
{
    int64_t bytes[PL_MAX_DISKS] = { 0 };

    for (size_t s = 0; s < pod->usage->scope_count; s++) {
        const struct pl_pod_scope *scope = &pod->usage->scopes[s];
        struct pl_usage usage = pl_scope_read(scope->counter);
        for (size_t i = 0; i < monitor->disk_count; i++) {
            if (!(monitor->disks[i].roles & pl_role_of_scope(scope->info.kind)))
                continue;
            bytes[i] += usage.bytes;
            monitor->disks[i].pods_unlinked_bytes += usage.unlinked_bytes;
        }
    }

    struct held *held = held_by(monitor, pod);
    if (!held || pl_pod_usage_is_partial(pod->usage))
        return;
    for (size_t i = 0; i < monitor->disk_count; i++)
        if (held->is_known && (pl_tracked_pod_is_running(pod) ? bytes[i] != held->bytes[i]
                                                              : bytes[i] > held->bytes[i]))
            pl_ledger_post_own(&monitor->ledger, monitor->disks[i].device, pod->object->node_uid,
                               bytes[i] - held->bytes[i], now_ns);
    memcpy(held->bytes, bytes, sizeof(bytes));
    held->is_known = true;
}

static void name_grower(struct pl_disk_monitor *monitor, const struct pl_pod *pod)
{
    for (size_t i = 0; i < monitor->disk_count; i++) {
        struct pl_grower *grower = pl_ledger_find(&monitor->ledger, monitor->disks[i].device,
                                                  PL_GROWER_POD, pod->node_uid);
        if (grower && !grower->pod && pl_text_assign(&grower->namespace, pod->namespace) == 0)
            pl_text_assign(&grower->pod, pod->name);
    }
}

static void forget_if_gone(void *value, void *context)
{
    struct pl_disk_monitor *monitor = context;
    struct held *held = value;
    if (!pl_tracker_find(monitor->tracker, held->uid))
        free(pl_table_remove(&monitor->pods, held->uid));
}

/* ---- Rounds ---- */

const char *pl_path_on_disk(const struct pl_node_view *view, unsigned roles)
{
    return roles & PL_ROLE_NODEFS    ? view->kubelet_path
           : roles & PL_ROLE_IMAGEFS ? view->layer_path
                                     : view->logs_path;
}

/* The report's own figures are of another moment than the growers'. */
static void sample_disk(struct pl_disk_monitor *monitor, struct pl_monitored_disk *disk,
                        int64_t now_ns)
{
    int64_t speculative_bytes = 0;
    struct statvfs status;
    if (statvfs(pl_path_on_disk(monitor->tracker->view, disk->roles), &status) < 0) {
        disk->bytes = disk->inodes = (struct pl_trend){ 0 };
        return;
    }
    for (const struct pl_grower *each = monitor->ledger.growers; each; each = each->hh.next)
        speculative_bytes += each->key.device == disk->device ? each->speculative_bytes : 0;
    pl_trend_add(&disk->bytes, now_ns,
                 -(int64_t)(status.f_bavail * status.f_frsize) - speculative_bytes);
    pl_trend_add(&disk->inodes, now_ns, -(int64_t)status.f_ffree);
}

static void warn(struct pl_disk_monitor *monitor, const char *note)
{
    const char *node = monitor->tracker->options->node_name;
    struct pl_kube_event event = { .kind = "Node",
                                   .name = node,
                                   .uid = monitor->node_uid,
                                   .warning = true,
                                   .reason = "DiskFillingUp",
                                   .action = "Warn",
                                   .note = note,
                                   .instance = node };
    pl_warn_errno(note ? pl_kube_post_event(monitor->tracker->kube, &event) : -ENOMEM, "%s",
                  note ?: "a disk is filling up");
}

static void warn_of_bytes(struct pl_disk_monitor *monitor, size_t index,
                          struct pl_disk_outlook outlook)
{
    PL_AUTO(pl_json_freep) pl_json *growers = NULL;
    PL_AUTO(pl_freep) char *note = NULL;

    if (pl_disk_growers_json(monitor, index, PL_BY_PACE, PL_GROWERS_LISTED, &growers) == 0)
        note = pl_warning_text(monitor->disks[index].name, outlook, growers);
    warn(monitor, note);
}

static void warn_of_inodes(struct pl_disk_monitor *monitor, const struct pl_monitored_disk *disk,
                           struct pl_disk_outlook outlook)
{
    const struct pl_pod *fastest = NULL;
    int64_t fastest_pace = 0;

    for (const struct pl_tracked_pod *pod = monitor->tracker->pods; pod; pod = pod->hh.next) {
        int64_t pace = 0;
        for (size_t i = 0; pod->usage && i < pod->usage->scope_count; i++)
            if (disk->roles & pl_role_of_scope(pod->usage->scopes[i].info.kind))
                pace += pl_trend_rate(&pod->usage->scopes[i].inodes);
        if (pace > fastest_pace) {
            fastest = pod->object;
            fastest_pace = pace;
        }
    }
    PL_AUTO(pl_freep)
    char *note = pl_warning_text_on_inodes(disk->name, outlook, fastest, fastest_pace);
    warn(monitor, note);
}

static struct pl_disk_outlook outlook_of(int64_t room, const struct pl_trend *used)
{
    return (struct pl_disk_outlook){ room, pl_trend_rate(used), pl_trend_latest_rate(used) };
}

/* The kubelet evicts for no disk that holds only logs. */
static void warn_if_due(struct pl_disk_monitor *monitor, size_t index,
                        const struct pl_report_filesystem *fs, int64_t now_ns)
{
    struct pl_monitored_disk *disk = &monitor->disks[index];
    struct pl_disk_outlook bytes =
        outlook_of(pl_report_free_bytes(fs) - pl_report_margin_bytes(fs), &disk->bytes);
    struct pl_disk_outlook inodes =
        outlook_of(pl_report_free_inodes(fs) - pl_report_margin_inodes(fs), &disk->inodes);

    if (disk->roles == PL_ROLE_LOGS)
        return;
    if (pl_warning_step(&disk->warning, bytes, now_ns))
        warn_of_bytes(monitor, index, bytes);
    if (fs->inodes > 0 && pl_warning_step(&disk->inode_warning, inodes, now_ns))
        warn_of_inodes(monitor, disk, inodes);
}

static void end_round(struct pl_disk_monitor *monitor, const struct pl_report *report,
                      int64_t now_ns)
{
    for (size_t i = 0; i < monitor->disk_count; i++)
        monitor->disks[i].pods_unlinked_bytes = 0;
    for (const struct pl_tracked_pod *pod = monitor->tracker->pods; pod; pod = pod->hh.next) {
        if (pod->usage)
            post_pod(monitor, pod, now_ns);
        name_grower(monitor, pod->object);
    }
    pl_table_visit(&monitor->pods, forget_if_gone, monitor);
    pl_ledger_sample(&monitor->ledger, now_ns);
    for (size_t i = 0; i < monitor->disk_count; i++) {
        sample_disk(monitor, &monitor->disks[i], now_ns);
        warn_if_due(monitor, i, &report->filesystems[i], now_ns);
    }
}

/* ---- The census ---- */

static int ask_census(struct pl_disk_monitor *monitor, int64_t now_ns)
{
    const struct pl_node_view *view = monitor->tracker->view;
    int64_t news_ns = pl_max(monitor->looked_at_ns, monitor->ledger.large_deletion_ns);
    PL_AUTO(pl_census_question_done)
    struct pl_census_question question = {
        .host = view->layout.host,
        .image_minimum_age_ns = pl_kubelet_image_minimum_age_ns(&monitor->kubelet->config),
        .is_awaited = news_ns && now_ns - news_ns < ATTENTION_NS,
    };
    int r = pl_text_assign(&question.layers, view->layer_path)
                ?: pl_text_assign(&question.kubelet_root, view->kubelet_path);

    for (struct pl_tracked_pod *pod = monitor->tracker->pods; pod && r == 0; pod = pod->hh.next) {
        if (pod->usage || !pl_pod_has_ended(pod->object))
            continue;
        PL_AUTO(pl_freep) char *logs = pl_layout_logs(&view->layout, pod->object, "");
        const char *below = pl_text_after(logs, view->layout.pod_logs_root);
        r = pl_census_ask_about(&question, pod->object->node_uid,
                                below ? pl_text_format("%s/%s", view->logs_path, below) : NULL);
    }
    return r ?: pl_census_start(monitor->census, &question);
}

static void follow_census(struct pl_disk_monitor *monitor, int64_t now_ns)
{
    if (pl_census_poll(monitor->census, now_ns))
        ask_census(monitor, now_ns);

    const struct pl_error *problem = &pl_census_answer(monitor->census)->images_problem;
    if (*problem->text && !pl_text_equal(problem->text, monitor->images_problem.text))
        pl_warn("images and finished pods are not measured: %s", problem->text);
    monitor->images_problem = *problem;
}

/* ---- The loop ---- */

static void on_timer(evutil_socket_t fd, short events, void *context)
{
    struct pl_disk_monitor *monitor = context;
    const struct pl_report *report = pl_reporter_current(monitor->reporter);
    int64_t now_ns = pl_monotonic_ns();

    (void)fd, (void)events;
    if (*monitor->tracker->view->blind.text)
        return;
    if (!report) {
        follow_census(monitor, now_ns);
        pl_timer_start(monitor->timer, STARTING_POLL_NS);
        return;
    }
    follow_report(monitor, report);
    if (pl_job_has_ended(&monitor->reader))
        post_readings(monitor, now_ns);
    if (!monitor->round_ns) {
        monitor->round_ns = now_ns;
        follow_census(monitor, now_ns);
        if (monitor->writes && !monitor->reader.is_running)
            start_reading(monitor, now_ns);
    }
    if (monitor->reader.is_running && now_ns - monitor->round_ns < READER_PATIENCE_NS) {
        pl_timer_start(monitor->timer, READER_POLL_NS);
        return;
    }
    end_round(monitor, report, now_ns);
    pl_timer_start(monitor->timer, monitor->round_ns + ROUND_NS - now_ns);
    monitor->round_ns = 0;
}

int pl_disk_monitor_start(struct pl_disk_monitor *monitor, struct pl_tracker *tracker,
                          const struct pl_reporter *reporter,
                          const struct pl_kubelet_state *kubelet, struct pl_writes *writes)
{
    *monitor = (struct pl_disk_monitor){
        .tracker = tracker,
        .reporter = reporter,
        .kubelet = kubelet,
        .writes = writes,
        .timer = evtimer_new(pl_kube_base(tracker->kube), on_timer, monitor),
        .started_ns = pl_realtime_ns(),
        .ledger.sampled_ns = pl_monotonic_ns(),
    };
    if (!monitor->timer)
        return -ENOMEM;
    pl_timer_start(monitor->timer, 0);
    return pl_census_new(&monitor->census);
}

int pl_disk_monitor_set_node(struct pl_disk_monitor *monitor, const pl_json *node)
{
    return pl_text_assign(&monitor->node_uid, pl_json_string(node, "metadata.uid"));
}

void pl_disk_monitor_done(struct pl_disk_monitor *monitor)
{
    pl_event_free(monitor->timer);
    pl_job_await(&monitor->reader);
    drop_readings(monitor);
    for (size_t i = 0; i < PL_MAX_DISKS; i++)
        pl_disk_site_done(&monitor->sites[i]);
    pl_census_free(monitor->census);
    pl_table_clear(&monitor->pods, free);
    pl_ledger_done(&monitor->ledger);
    free(monitor->node_uid);
}
