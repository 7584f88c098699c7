/* Joins the sources of news (the API, the node's mounts, the meter, the clock) to the pods. */
#include "agent/state.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/timer.h"

#define TICK_NS PL_SECOND
/* Parts come and go with containers, and those are announced. This catches the rest. */
#define RESCAN_TICKS 30
#define USUAL_KUBELET_ROOT "/var/lib/kubelet"

static void review_all(struct pl_agent *agent)
{
    for (struct pl_resident *each = agent->residents; each; each = each->hh.next)
        pl_resident_review(each);
}

/* ---- From the API server ---- */

static int pod_changed(const struct pl_object_key *key, const pl_json *object, void *context)
{
    struct pl_agent *agent = context;

    if (!pl_resident_find(agent, key->uid)) {
        pl_namespaces_expect(agent->namespaces, key->namespace);
        if (!agent->node.known)
            pl_watch_hurry(agent->node_watch);
    }
    int r = pl_resident_put(agent, object);
    if (r < 0)
        pl_warn_errno(r, "pod %s/%s: cannot be read, so it is not enforced", key->namespace,
                      key->name);
    return r;
}

static void pod_removed(const struct pl_object_key *key, void *context)
{
    struct pl_resident *resident = pl_resident_find(context, key->uid);
    if (resident)
        pl_resident_delete(resident);
}

static int set_node(struct pl_agent *agent, const pl_json *object)
{
    struct pl_node_policy before = agent->node;
    pl_node_policy_update(&agent->node, object);
    enum pl_mode mode = pl_node_mode(&agent->node);

    if (agent->node.labels.mode != before.labels.mode)
        pl_labels_complain(&agent->node.labels, "node", agent->options->node_name);
    if (mode != pl_node_mode(&before))
        pl_info("node %s: the mode is %s%s", agent->options->node_name, pl_mode_name(mode),
                mode == PL_MODE_OFF ? ": it has no ephemeral-storage allocatable, so pods are "
                                      "measured only (see --enforce-without-isolation)"
                                    : "");
    review_all(agent);
    return pl_reporter_set_node(agent->reporter, object);
}

static int node_changed(const struct pl_object_key *key, const pl_json *object, void *context)
{
    (void)key;
    return set_node(context, object);
}

static void node_removed(const struct pl_object_key *key, void *context)
{
    (void)key;
    set_node(context, NULL);
}

static void nodes_listed(void *context)
{
    struct pl_agent *agent = context;
    if (!agent->node.known)
        pl_warn("node %s: there is no such Node, so nothing is enforced; check --node-name",
                agent->options->node_name);
}

static void namespace_changed(const char *name, void *context)
{
    struct pl_agent *agent = context;
    for (struct pl_resident *each = agent->residents; each; each = each->hh.next)
        if (pl_text_equal(each->pod->namespace, name))
            pl_resident_review(each);
}

static int watch_cluster(struct pl_agent *agent)
{
    const char *name = agent->options->node_name;
    PL_AUTO(pl_freep) char *nodes = pl_kube_path(PL_OWN_NODE_PATH, name);
    PL_AUTO(pl_freep)
    char *pods = pl_kube_path("/api/v1/pods?fieldSelector=spec.nodeName=%s", name);
    if (!nodes || !pods)
        return -ENOMEM;

    struct pl_watch_spec node_spec = {
        .path = nodes,
        .changed = node_changed,
        .removed = node_removed,
        .synced = nodes_listed,
        .context = agent,
    };
    struct pl_watch_spec pod_spec = {
        .path = pods,
        .changed = pod_changed,
        .removed = pod_removed,
        .context = agent,
    };
    int r = pl_namespaces_new(agent->kube, namespace_changed, agent, &agent->namespaces);
    r = r ?: pl_watch_new(agent->kube, &node_spec, &agent->node_watch);
    return r ?: pl_watch_new(agent->kube, &pod_spec, &agent->pod_watch);
}

/* ---- From the node ---- */

/* Several pods can, since two mirror pods can stand for one static pod. */
static bool owns(const struct pl_resident *resident, const struct pl_container *container)
{
    return pl_text_equal(resident->pod->node_uid, container->pod_uid);
}

/* Layers come and go, but the directory that holds them lasts. */
static void note_layer_path(struct pl_agent *agent, const char *upperdir)
{
    PL_AUTO(pl_freep) char *layers = pl_text_format("%s/../..", upperdir);
    if (layers)
        pl_host_path(&agent->layout.host, layers, &agent->layer_path);
}

static void container_started(const struct pl_container *container, void *context)
{
    struct pl_agent *agent = context;
    bool owned = false;

    for (struct pl_resident *each = agent->residents; each; each = each->hh.next) {
        if (owns(each, container)) {
            pl_resident_add_container(each, container);
            owned = true;
        }
    }
    /* The kubelet has heard of a pod that we have not, so an outage may be over. */
    if (!owned && agent->pod_watch)
        pl_watch_hurry(agent->pod_watch);
    if (!agent->layer_path && container->upperdir)
        note_layer_path(agent, container->upperdir);
}

static void container_exited(const struct pl_container *container, void *context)
{
    struct pl_agent *agent = context;
    for (struct pl_resident *each = agent->residents; each; each = each->hh.next)
        if (owns(each, container))
            pl_resident_remove_container(each, container);
}

static void discover(struct pl_agent *agent)
{
    int r = agent->discovery ? pl_discovery_update(agent->discovery) : 0;
    if (r < 0)
        pl_warn_errno(r, "cannot follow the node's containers; trying again");
}

static void mounts_changed(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    discover(context);
}

static void meter_woke(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct pl_agent *agent = context;

    discover(agent); /* a container that has just exited must not be counted */
    pl_meter_dispatch(agent->meter);
    review_all(agent);
}

static void remove_deleted(struct pl_agent *agent)
{
    struct pl_resident *each, *next;

    HASH_ITER (hh, agent->residents, each, next)
        if (each->deleted)
            pl_resident_delete(each);
}

static void tick(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct pl_agent *agent = context;
    int64_t now_ns = pl_monotonic_ns();
    uint64_t turn = ++agent->ticks;

    discover(agent);
    for (struct pl_resident *each = agent->residents; each; each = each->hh.next) {
        if (turn++ % RESCAN_TICKS == 0)
            pl_resident_rescan(each);
        pl_resident_review(each);
        if (each->account)
            pl_account_sample(each->account, now_ns);
    }
    remove_deleted(agent);
    pl_relief_tick(agent, now_ns);
    if (agent->ticks % RESCAN_TICKS == 0)
        pl_namespaces_sweep(agent->namespaces);
}

/* ---- Starting and stopping ---- */

static int listen_for(struct pl_agent *agent, int fd, event_callback_fn callback,
                      struct event **ret)
{
    struct timeval period = pl_timeval(TICK_NS);

    *ret = event_new(pl_kube_base(agent->kube), fd, fd < 0 ? EV_PERSIST : EV_READ | EV_PERSIST,
                     callback, agent);
    return *ret && event_add(*ret, fd < 0 ? &period : NULL) == 0 ? 0 : -ENOMEM;
}

static int follow_node(struct pl_agent *agent, struct pl_error *error)
{
    struct pl_discovery_callbacks callbacks = { container_started, container_exited, agent };

    int r = pl_layout_survey(&agent->layout, error);
    if (r < 0)
        return r;
    r = pl_discovery_new(&agent->layout.host, &callbacks, &agent->discovery);
    r = r
            ?: listen_for(agent, pl_discovery_fd(agent->discovery), mounts_changed,
                          &agent->discovery_event);
    if (r < 0)
        return pl_fail(error, r, "cannot follow %s: %m", agent->layout.host.mountinfo);

    pl_info("the kubelet's root is %s", agent->layout.kubelet_root);
    if (!agent->layout.cgroup_root)
        pl_warn("no cgroup hierarchy at /sys/fs/cgroup: pods are evicted, but not stopped at once");
    discover(agent);
    return 0;
}

/* An agent that cannot see its node stays up to say so, in its log and through /readyz. */
static int open_node(struct pl_agent *agent)
{
    const struct pl_agent_options *options = agent->options;

    snprintf(agent->host_root, sizeof(agent->host_root), "/proc/%" PRId64 "/root",
             options->host_pid);
    snprintf(agent->host_mountinfo, sizeof(agent->host_mountinfo), "/proc/%" PRId64 "/mountinfo",
             options->host_pid);
    agent->layout.host = (struct pl_host){ agent->host_root, agent->host_mountinfo };
    agent->layout.pod_logs_root = options->pod_logs_root;

    int r = pl_text_assign(&agent->layout.kubelet_root, options->kubelet_root);
    r = r ?: follow_node(agent, &agent->blind);
    if (r < 0 && r != -ENOMEM)
        pl_log(PL_LOG_ERROR, 0, "no pod is measured or evicted: %s", agent->blind.text);
    return r == -ENOMEM ? r : 0;
}

static char *reachable(const struct pl_host *host, const char *path)
{
    char *resolved;
    return pl_host_path(host, path, &resolved) == 0 ? resolved
                                                    : pl_text_format("%s%s", host->root, path);
}

static int start_reporter(struct pl_agent *agent, struct pl_error *error)
{
    const struct pl_layout *layout = &agent->layout;

    agent->kubelet_path = reachable(&layout->host, layout->kubelet_root ?: USUAL_KUBELET_ROOT);
    agent->logs_path = reachable(&layout->host, layout->pod_logs_root);
    if (!agent->kubelet_path || !agent->logs_path)
        return -ENOMEM;

    struct pl_reporter_options options = {
        .node_name = agent->options->node_name,
        .host_root = layout->host.root,
        .kubelet_root = agent->kubelet_path,
        .pod_logs_root = agent->logs_path,
        .proc_root = "/proc",
        .mountinfo_path = layout->host.mountinfo,
        .settings = agent->options->reporter,
        .sample = pl_agent_sample,
        .context = agent,
    };
    return pl_reporter_new(agent->kube, &options, &agent->reporter, error);
}

int pl_agent_new(const struct pl_agent_options *options, struct pl_kube *kube,
                 struct pl_meter *meter, struct pl_agent **ret, struct pl_error *error)
{
    PL_AUTO(pl_agent_freep) struct pl_agent *agent = calloc(1, sizeof(*agent));
    if (!agent)
        return pl_fail(error, -ENOMEM, "%m");
    agent->options = options;
    agent->kube = kube;
    agent->meter = meter;
    agent->node = (struct pl_node_policy){
        .default_mode = options->mode,
        .enforce_without_isolation = options->enforce_without_isolation,
        .own_pod_uid = options->own_pod_uid,
    };

    int r = open_node(agent);
    r = r ?: start_reporter(agent, error);
    r = r ?: watch_cluster(agent);
    r = r ?: listen_for(agent, pl_meter_fd(meter), meter_woke, &agent->meter_event);
    r = r ?: listen_for(agent, -1, tick, &agent->tick);
    r = r ?: pl_server_new(kube, agent, &options->server, &agent->server, error);
    if (r < 0)
        return r == -ENOMEM ? pl_fail(error, r, "%m") : r;
    *ret = PL_MOVE(agent);
    return 0;
}

void pl_agent_free(struct pl_agent *agent)
{
    if (!agent)
        return;
    /* Pods go before the server, which their surveys call back. */
    while (agent->residents)
        pl_resident_remove(agent->residents);
    pl_server_freep(&agent->server);
    pl_event_free(agent->tick);
    pl_event_free(agent->meter_event);
    pl_event_free(agent->discovery_event);
    pl_watch_freep(&agent->pod_watch);
    pl_watch_freep(&agent->node_watch);
    pl_namespaces_free(agent->namespaces);
    pl_reporter_freep(&agent->reporter);
    pl_discovery_free(agent->discovery);
    free(agent->relief.chosen_uid);
    free(agent->layout.kubelet_root);
    free(agent->kubelet_path);
    free(agent->logs_path);
    free(agent->layer_path);
    free(agent);
}
