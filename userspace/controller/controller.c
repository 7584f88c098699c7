#include "controller/controller.h"

#include <string.h>

#include "base/array.h"
#include "base/http_server.h"
#include "base/prometheus.h"
#include "base/timer.h"
#include "controller/historian.h"
#include "controller/tainter.h"
#include "kube/lease.h"
#include "kube/watch.h"

#define ROUND_NS PL_SECOND

enum {
    NODES,
    REPORTS,
    SOURCE_COUNT
};

static const struct source {
    const char *path;
    int (*put)(struct pl_node_cache *cache, const char *key, const pl_json *object);
    void (*remove)(struct pl_node_cache *cache, const char *key);
} sources[SOURCE_COUNT] = {
    [NODES] = { "/api/v1/nodes", pl_node_cache_put_node, pl_node_cache_remove_node },
    [REPORTS] = { PL_REPORTS_PATH "?limit=100", pl_node_cache_put_report,
                  pl_node_cache_remove_report },
};

struct informer {
    const struct source *source;
    struct pl_node_cache *cache;
    struct pl_watch *watch;
    bool has_failed;
};

struct pl_controller {
    struct pl_kube *kube;
    struct pl_controller_settings settings;
    struct pl_historian *historian; /* while it leads */
    struct pl_node_cache cache;
    struct informer informers[SOURCE_COUNT];
    struct pl_lease *lease;
    struct pl_tainter tainter;
    struct event *timer;
    struct pl_http_server *server;
};

static int on_changed(const struct pl_object_key *key, const pl_json *object, void *context)
{
    struct informer *informer = context;
    return informer->source->put(informer->cache, key->name, object);
}

static void on_removed(const struct pl_object_key *key, void *context)
{
    struct informer *informer = context;
    informer->source->remove(informer->cache, key->name);
}

static void on_failed(int error, void *informer)
{
    (void)error;
    ((struct informer *)informer)->has_failed = true;
}

/* Reports that cannot be read count as missing, which lifts the taints. */
static bool is_ready(const struct pl_controller *controller)
{
    const struct informer *reports = &controller->informers[REPORTS];
    if (!controller->settings.taints)
        return true;
    return pl_watch_has_synced(controller->informers[NODES].watch) &&
           (pl_watch_has_synced(reports->watch) || reports->has_failed);
}

/* Through an outage it keeps what it has not written. Once another has led, that is out of date. */
static void keep_history(struct pl_controller *controller, size_t writes)
{
    int64_t keep_ns = controller->settings.keep_history_ns;

    if (pl_lease_has_live_rival(controller->lease))
        pl_historian_free(PL_MOVE(controller->historian));
    if (!keep_ns || !pl_lease_is_held(controller->lease))
        return;
    if (controller->historian ||
        pl_historian_new(controller->kube, keep_ns, &controller->historian) == 0)
        pl_historian_round(controller->historian, writes);
}

static void on_round(evutil_socket_t fd, short events, void *context)
{
    struct pl_controller *controller = context;
    (void)fd;
    (void)events;
    /* Or a round that is late would bring the next one nearer. */
    event_base_update_cache_time(pl_kube_base(controller->kube));
    pl_timer_start(controller->timer, ROUND_NS);
    size_t writes = PL_HISTORY_WRITES_PER_ROUND;
    if (controller->settings.taints && is_ready(controller) && pl_lease_is_held(controller->lease))
        writes -= pl_tainter_round(&controller->tainter, &controller->cache);
    keep_history(controller, writes);
}

static void handle_health(struct pl_http_request *request, void *controller)
{
    (void)controller;
    pl_http_reply_text(request, 200, "ok");
}

static void handle_readiness(struct pl_http_request *request, void *controller)
{
    if (is_ready(controller))
        pl_http_reply_text(request, 200, "ok");
    else
        pl_http_reply_text(request, 503, "not ready: still listing nodes and reports");
}

static void write_metrics(struct pl_prometheus *text, const struct pl_controller *controller)
{
    const struct pl_tainter *tainter = &controller->tainter;
    bool leads = pl_lease_is_held(controller->lease);
    pl_prometheus_single(text, "leader", "1 while this replica holds the Lease.", leads);
    pl_prometheus_single(text, "taint_failures_total", "Changes of a taint that failed.",
                         tainter->failures_total);
    if (leads && controller->historian)
        pl_historian_write_metrics(controller->historian, text);
    if (!leads || !controller->settings.taints)
        return;
    pl_prometheus_single(text, "short_nodes", "Nodes that are short of disk.",
                         tainter->short_nodes);
    pl_prometheus_single(text, "tainted_nodes", "Nodes that have the taint.",
                         tainter->tainted_nodes);
}

static void handle_metrics(struct pl_http_request *request, void *controller)
{
    PL_AUTO(pl_freep) char *page = NULL;
    struct pl_prometheus text = { .prefix = "plimsoll_controller_" };
    int r = pl_prometheus_begin(&text);
    if (r == 0)
        write_metrics(&text, controller);
    if (r < 0 || pl_prometheus_finish(&text, &page) < 0)
        pl_http_reply_text(request, 500, "out of memory");
    else
        pl_http_reply(request, 200, PL_PROMETHEUS_CONTENT_TYPE, page, strlen(page));
}

static int start(struct pl_controller *controller)
{
    for (size_t i = 0; controller->settings.taints && i < SOURCE_COUNT; i++) {
        struct informer *informer = &controller->informers[i];
        *informer = (struct informer){ .source = &sources[i], .cache = &controller->cache };
        struct pl_watch_spec spec = {
            .path = sources[i].path,
            .is_custom = i == REPORTS,
            .changed = on_changed,
            .removed = on_removed,
            .failed = on_failed,
            .context = informer,
        };
        int r = pl_watch_new(controller->kube, &spec, &informer->watch);
        if (r < 0)
            return r;
    }
    controller->timer = evtimer_new(pl_kube_base(controller->kube), on_round, controller);
    if (!controller->timer)
        return -ENOMEM;
    pl_timer_start(controller->timer, ROUND_NS);
    return pl_lease_new(controller->kube, PL_CONTROLLER_LEASE,
                        controller->settings.taints ? "taints" : "history", &controller->lease);
}

int pl_controller_new(struct pl_kube *kube, const struct pl_controller_settings *settings,
                      struct pl_controller **ret, struct pl_error *error)
{
    static const struct pl_http_route routes[] = {
        { "GET", "/healthz", handle_health },
        { "GET", "/readyz", handle_readiness },
        { "GET", "/metrics", handle_metrics },
    };
    PL_AUTO(pl_controller_freep) struct pl_controller *controller = calloc(1, sizeof(*controller));
    if (!controller)
        return pl_fail(error, -ENOMEM, "%m");
    controller->kube = kube;
    controller->settings = *settings;
    controller->tainter = (struct pl_tainter){ .kube = kube, .policy = settings->taint };
    int r = start(controller);
    if (r < 0)
        return pl_fail(error, r, "cannot watch the cluster: %m");

    struct pl_http_options options = { .listen = settings->listen,
                                       .routes = routes,
                                       .route_count = PL_COUNT(routes),
                                       .context = controller };
    r = pl_http_server_new(pl_kube_base(kube), &options, &controller->server, error);
    if (r == 0)
        *ret = PL_MOVE(controller);
    return r;
}

static void stop(struct pl_controller *controller)
{
    pl_http_server_free(PL_MOVE(controller->server));
    pl_event_free(PL_MOVE(controller->timer));
    pl_tainter_done(&controller->tainter);
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        pl_watch_free(PL_MOVE(controller->informers[i].watch));
}

/* A standby lifts them too if the Lease has no live holder, as when the leader has just crashed. */
int pl_controller_resign(struct pl_controller *controller, struct pl_error *error)
{
    stop(controller);
    bool leads = pl_lease_is_held(controller->lease);
    if (controller->historian && leads)
        pl_historian_flush(controller->historian);
    pl_historian_free(PL_MOVE(controller->historian));
    pl_lease_release(controller->lease);
    if (!controller->settings.taints)
        return 0;
    bool another_leads = leads ? pl_lease_await_successor(controller->lease)
                               : pl_lease_has_live_rival(controller->lease);
    return another_leads ? 0 : pl_lift_disk_taints(controller->kube, error);
}

void pl_controller_free(struct pl_controller *controller)
{
    if (!controller)
        return;
    stop(controller);
    pl_historian_free(controller->historian);
    pl_lease_free(controller->lease);
    pl_node_cache_done(&controller->cache);
    free(controller);
}
