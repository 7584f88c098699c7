#include "agent/agent.h"

#include "agent/sample.h"
#include "base/timer.h"
#include "disk/figures.h"
#include "evict/disks.h"

#define TICK_NS PL_SECOND
#define FLUSH_NS (2 * PL_SECOND)

/* ---- The tracker's listener ---- */

static void pod_reviewed(struct pl_tracked_pod *pod, const struct pl_facts *facts,
                         const struct pl_judgement *judgement, void *context)
{
    struct pl_agent *agent = context;
    pl_evictor_review(&agent->evictor, pod, facts, judgement);
    pl_agent_summarize(&agent->summaries, pod, pl_realtime_ns());
}

static void pod_removed(const char *uid, void *context)
{
    struct pl_agent *agent = context;
    pl_evictor_forget(&agent->evictor, uid);
}

static int node_changed(const pl_json *node, void *context)
{
    struct pl_agent *agent = context;
    return pl_kubelet_set_node(agent->kubelet, node) ?: pl_reporter_set_node(agent->reporter, node) ?: pl_taint_expiry_set_node(agent->taint_expiry, node) ?: pl_disk_monitor_set_node(&agent->disks, node);
}

static void measure_room(struct pl_judge_input *input, void *context)
{
    struct pl_agent *agent = context;
    pl_disks_limit_room(&agent->node, pl_reporter_current(agent->reporter), input);
}

/* ---- What the reporter and the server read ---- */

static int take_sample(struct pl_sample *sample, void *context)
{
    struct pl_agent *agent = context;
    return pl_agent_sample(agent->tracker, sample) ?: pl_disk_add_to_sample(&agent->disks, sample);
}

static int take_view(struct pl_view *view, void *context)
{
    struct pl_agent *agent = context;
    struct pl_reporter_counters reporter = pl_reporter_counters(agent->reporter);
    int r = pl_tracker_view(agent->tracker, view) ?: pl_disk_add_to_view(&agent->disks, view);

    pl_agent_restore_peaks(&agent->summaries, view);
    view->counters = agent->evictor.counters;
    view->report = pl_reporter_current(agent->reporter);
    view->report_writes_total = reporter.writes_total;
    view->report_write_errors_total = reporter.write_errors_total;
    view->report_written_ns = reporter.last_written_ns;
    return r;
}

static const char *not_ready(void *context)
{
    struct pl_agent *agent = context;
    return pl_tracker_not_ready(agent->tracker);
}

static const char *not_healthy(void *context)
{
    struct pl_agent *agent = context;
    bool stalled = pl_meter_health(agent->tracker->meter).stalled;
    return stalled ? "a walk has been waiting on a filesystem for over 30 s" : NULL;
}

static int list_files(const char *uid, pl_survey_done *done, void *done_context, void *context)
{
    struct pl_agent *agent = context;
    struct pl_tracked_pod *pod = pl_tracker_find(agent->tracker, uid);
    return pod && pod->usage ? pl_pod_usage_survey(pod->usage, done, done_context) : -ENOENT;
}

static void list_node_files(struct pl_json_builder *json, void *context)
{
    pl_disk_add_files(&((struct pl_agent *)context)->disks, json);
}

static void looked_at(void *context)
{
    ((struct pl_agent *)context)->disks.looked_at_ns = pl_monotonic_ns();
}

/* ---- The loop ---- */

static void mounts_changed(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    pl_tracker_discover(((struct pl_agent *)context)->tracker);
}

static void meter_woke(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    pl_tracker_read_meter(((struct pl_agent *)context)->tracker);
}

static void tick(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct pl_agent *agent = context;
    int64_t now_ns = pl_monotonic_ns();

    pl_tracker_tick(agent->tracker, now_ns);
    pl_agent_end_summaries(&agent->summaries, agent->tracker, pl_realtime_ns());
    pl_summaries_prune(&agent->summaries, pl_reporter_counters(agent->reporter).last_written_ns);
    pl_relief_tick(&agent->evictor.relief, agent->tracker, now_ns);
}

static int listen_for(struct pl_agent *agent, int fd, event_callback_fn callback,
                      struct event **ret)
{
    struct timeval period = pl_timeval(TICK_NS);

    *ret = event_new(pl_kube_base(agent->tracker->kube), fd,
                     fd < 0 ? EV_PERSIST : EV_READ | EV_PERSIST, callback, agent);
    return *ret && event_add(*ret, fd < 0 ? &period : NULL) == 0 ? 0 : -ENOMEM;
}

static int start_listening(struct pl_agent *agent)
{
    const struct pl_tracker *tracker = agent->tracker;

    int r = listen_for(agent, pl_meter_fd(tracker->meter), meter_woke, &agent->meter_event);
    if (r == 0 && tracker->discovery)
        r = listen_for(agent, pl_discovery_fd(tracker->discovery), mounts_changed,
                       &agent->discovery_event);
    return r ?: listen_for(agent, -1, tick, &agent->tick);
}

/* ---- Starting and stopping ---- */

static void kubelet_answered(void *context)
{
    struct pl_agent *agent = context;
    pl_tracker_set_isolation(agent->tracker, pl_kubelet_state(agent->kubelet)->config.isolation);
}

static int follow_kubelet(struct pl_agent *agent, const struct pl_agent_options *options,
                          struct pl_kube *kube, struct pl_error *error)
{
    struct pl_kubelet_options kubelet = {
        .settings = options->kubelet,
        .host = &agent->node.layout.host,
        .answered = kubelet_answered,
        .context = agent,
    };
    return pl_kubelet_new(kube, &kubelet, &agent->kubelet, error);
}

static int start_reporter(struct pl_agent *agent, const struct pl_agent_options *options,
                          struct pl_kube *kube, struct pl_error *error)
{
    struct pl_reporter_options reporter = {
        .node_name = options->pods.node_name,
        .host_root = agent->node.layout.host.root,
        .kubelet_root = agent->node.kubelet_path,
        .pod_logs_root = agent->node.logs_path,
        .kubelet = pl_kubelet_state(agent->kubelet),
        .mountinfo_path = agent->node.layout.host.mountinfo,
        .summaries = &agent->summaries,
        .settings = options->reporter,
        .sample = take_sample,
        .context = agent,
    };
    return pl_reporter_new(kube, &reporter, &agent->reporter, error);
}

int pl_agent_new(const struct pl_agent_options *options, struct pl_kube *kube,
                 struct pl_meter *meter, struct pl_agent **ret, struct pl_error *error)
{
    PL_AUTO(pl_agent_freep) struct pl_agent *agent = calloc(1, sizeof(*agent));
    if (!agent)
        return pl_fail(error, -ENOMEM, "%m");
    struct pl_tracker_listener listener = { pod_reviewed, pod_removed, node_changed, measure_room,
                                            agent };
    struct pl_server_source source = { .view = take_view,
                                       .not_ready = not_ready,
                                       .not_healthy = not_healthy,
                                       .list_files = list_files,
                                       .list_node_files = list_node_files,
                                       .looked_at = looked_at,
                                       .context = agent };

    int r = pl_node_view_init(&agent->node, &options->node);
    r = r ?: follow_kubelet(agent, options, kube, error);
    r = r ?: start_reporter(agent, options, kube, error);
    r = r ?: pl_taint_expiry_new(kube, &agent->taint_expiry);
    pl_evictor_init(&agent->evictor, &options->eviction, options->pods.node_name, kube,
                    agent->reporter, &agent->disks);
    r = r ?: pl_tracker_new(&options->pods, kube, meter, &agent->node, &listener, &agent->tracker);
    r = r
            ?: pl_disk_monitor_start(&agent->disks, agent->tracker, agent->reporter,
                                     pl_kubelet_state(agent->kubelet), options->writes);
    r = r ?: start_listening(agent);
    r = r ?: pl_server_new(kube, &source, &options->server, &agent->server, error);
    if (r < 0)
        return r == -ENOMEM ? pl_fail(error, r, "%m") : r;
    *ret = PL_MOVE(agent);
    return 0;
}

/* The next agent starts from them. They are not worth a long wait. */
static void flush_peaks(struct pl_agent *agent, int64_t deadline_ns)
{
    if (agent->summaries.count == 0 || !pl_reporter_counters(agent->reporter).last_written_ns)
        return;
    for (struct pl_tracked_pod *pod = agent->tracker->pods; pod; pod = pod->hh.next)
        pl_agent_summarize_now(&agent->summaries, pod, pl_realtime_ns());
    deadline_ns = pl_min(deadline_ns, pl_monotonic_ns() + FLUSH_NS);
    pl_reporter_flush(agent->reporter);
    while (pl_reporter_is_behind(agent->reporter) && pl_monotonic_ns() < deadline_ns)
        if (event_base_loop(pl_kube_base(agent->tracker->kube), EVLOOP_ONCE) != 0)
            return;
}

bool pl_agent_drain(struct pl_agent *agent, int64_t timeout_ns)
{
    int64_t deadline_ns = pl_monotonic_ns() + timeout_ns;

    agent->evictor.draining = true;
    pl_tracker_read_meter(agent->tracker); /* the latches end with the probes */
    while (!pl_evictor_is_drained(&agent->evictor))
        if (pl_monotonic_ns() >= deadline_ns ||
            event_base_loop(pl_kube_base(agent->tracker->kube), EVLOOP_ONCE) != 0)
            return false;
    flush_peaks(agent, deadline_ns);
    return true;
}

void pl_agent_free(struct pl_agent *agent)
{
    if (!agent)
        return;
    pl_event_free(agent->tick);
    pl_event_free(agent->meter_event);
    pl_event_free(agent->discovery_event);
    pl_tracker_free(agent->tracker); /* first, as its pods call the server and the evictor back */
    pl_server_free(agent->server);
    pl_evictor_done(&agent->evictor);
    pl_taint_expiry_free(agent->taint_expiry);
    pl_disk_monitor_done(&agent->disks);
    pl_reporter_free(agent->reporter);
    pl_summaries_done(&agent->summaries);
    pl_kubelet_free(agent->kubelet);
    pl_node_view_done(&agent->node);
    free(agent);
}
