#include "pods/tracker.h"

#include "base/log.h"
#include "base/text.h"

/* Scopes come and go with containers, and those are announced. This catches the rest. */
#define RESCAN_TICKS 30

void pl_tracker_review_all(struct pl_tracker *tracker)
{
    for (struct pl_tracked_pod *pod = tracker->pods; pod; pod = pod->hh.next)
        pl_tracked_pod_review(pod);
}

struct pl_tracked_pod *pl_tracker_find(const struct pl_tracker *tracker, const char *uid)
{
    struct pl_tracked_pod *pod;
    HASH_FIND_STR(tracker->pods, uid, pod);
    return pod;
}

static void remove_pod(struct pl_tracker *tracker, struct pl_tracked_pod *pod)
{
    HASH_DEL(tracker->pods, pod);
    pl_pod_usage_free(PL_MOVE(pod->usage)); /* its surveys call the listener's side back */
    tracker->listener.removed(pod->uid, tracker->listener.context);
    pl_tracked_pod_free(pod);
}

/* A forced deletion does not cut short a grace period that has begun, and the kubelet checks no
 * limit of a pod that it has lost. A static pod, though, comes back under a new mirror. */
static void remove_if_finished(struct pl_tracker *tracker, struct pl_tracked_pod *pod)
{
    if (pod->deleted && !pl_eviction_is_busy(&pod->eviction) &&
        (pod->object->is_static || !pl_tracked_pod_is_running(pod)))
        remove_pod(tracker, pod);
}

/* ---- From the API server ---- */

int pl_tracker_put(struct pl_tracker *tracker, const pl_json *object)
{
    PL_AUTO(pl_pod_freep) struct pl_pod *decoded = NULL;
    PL_AUTO(pl_tracked_pod_freep) struct pl_tracked_pod *added = NULL;
    int r = pl_pod_from_json(object, &decoded);
    if (r < 0)
        return r;

    struct pl_tracked_pod *pod = pl_tracker_find(tracker, decoded->uid);
    r = pod ? 0 : pl_tracked_pod_new(tracker, decoded->uid, &added);
    r = r ?: pl_tracked_pod_update(pod ?: added, decoded);
    if (r < 0)
        return r;
    decoded = NULL;

    if (!pod) {
        HASH_ADD_STR(tracker->pods, uid, added);
        if (!added->hh.tbl)
            return -ENOMEM;
        pod = PL_MOVE(added);
        if (tracker->discovery)
            pl_discovery_replay(tracker->discovery, pod->object->node_uid);
    }
    pl_tracked_pod_review(pod);
    return 0;
}

static int pod_changed(const struct pl_object_key *key, const pl_json *object, void *context)
{
    struct pl_tracker *tracker = context;

    if (!pl_tracker_find(tracker, key->uid)) {
        pl_namespaces_expect(tracker->namespaces, key->namespace);
        if (!tracker->node.known)
            pl_watch_hurry(tracker->node_watch);
    }
    int r = pl_tracker_put(tracker, object);
    if (r < 0)
        pl_warn_errno(r, "pod %s/%s: cannot be read, so it is not enforced", key->namespace,
                      key->name);
    return r;
}

static void pod_removed(const struct pl_object_key *key, void *context)
{
    struct pl_tracked_pod *pod = pl_tracker_find(context, key->uid);
    if (!pod)
        return;
    pod->deleted = pod->object->terminating = true;
    pl_tracked_pod_review(pod);
    remove_if_finished(context, pod);
}

static void log_mode(const struct pl_tracker *tracker, enum pl_mode before)
{
    enum pl_mode mode = pl_node_mode(&tracker->node);

    if (mode != before)
        pl_info("node %s: the mode is %s%s", tracker->options->node_name, pl_mode_name(mode),
                mode == PL_MODE_OFF ? ": it has no storage isolation, so pods are measured only "
                                      "(see --enforce-without-isolation)"
                                    : "");
}

void pl_tracker_set_isolation(struct pl_tracker *tracker, bool isolation)
{
    enum pl_mode before = pl_node_mode(&tracker->node);
    if (!tracker->node.awaits_kubelet && tracker->node.kubelet_lacks_isolation == !isolation)
        return;

    tracker->node.awaits_kubelet = false;
    tracker->node.kubelet_lacks_isolation = !isolation;
    log_mode(tracker, before);
    pl_tracker_review_all(tracker);
}

static int set_node(struct pl_tracker *tracker, const pl_json *object)
{
    struct pl_node_policy before = tracker->node;
    pl_node_policy_update(&tracker->node, object);

    if (tracker->node.labels.mode != before.labels.mode)
        pl_labels_complain(&tracker->node.labels, "node", tracker->options->node_name);
    log_mode(tracker, pl_node_mode(&before));
    pl_tracker_review_all(tracker);
    return tracker->listener.node_changed(object, tracker->listener.context);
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
    struct pl_tracker *tracker = context;
    if (!tracker->node.known)
        pl_warn("node %s: there is no such Node, so nothing is enforced; check --node-name",
                tracker->options->node_name);
}

static void namespace_changed(const char *name, void *context)
{
    struct pl_tracker *tracker = context;
    for (struct pl_tracked_pod *each = tracker->pods; each; each = each->hh.next)
        if (pl_text_equal(each->object->namespace, name))
            pl_tracked_pod_review(each);
}

static int watch_cluster(struct pl_tracker *tracker)
{
    const char *name = tracker->options->node_name;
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
        .context = tracker,
    };
    struct pl_watch_spec pod_spec = {
        .path = pods,
        .changed = pod_changed,
        .removed = pod_removed,
        .context = tracker,
    };
    int r = pl_namespaces_new(tracker->kube, namespace_changed, tracker, &tracker->namespaces);
    r = r ?: pl_watch_new(tracker->kube, &node_spec, &tracker->node_watch);
    return r ?: pl_watch_new(tracker->kube, &pod_spec, &tracker->pod_watch);
}

/* ---- From the node ---- */

/* Several pods can, since two mirror pods can stand for one static pod. */
static bool owns(const struct pl_tracked_pod *pod, const struct pl_container *container)
{
    return pl_text_equal(pod->object->node_uid, container->pod_uid);
}

static void container_started(const struct pl_container *container, void *context)
{
    struct pl_tracker *tracker = context;
    bool owned = false;

    for (struct pl_tracked_pod *each = tracker->pods; each; each = each->hh.next) {
        if (owns(each, container)) {
            pl_tracked_pod_add_container(each, container);
            owned = true;
        }
    }
    /* The kubelet has heard of a pod that we have not, so an outage may be over. */
    if (!owned && tracker->pod_watch)
        pl_watch_hurry(tracker->pod_watch);
    pl_node_view_note_layer(tracker->view, container->upperdir);
}

static void container_exited(const struct pl_container *container, void *context)
{
    struct pl_tracker *tracker = context;
    for (struct pl_tracked_pod *each = tracker->pods; each; each = each->hh.next)
        if (owns(each, container))
            pl_tracked_pod_remove_container(each, container);
}

void pl_tracker_discover(struct pl_tracker *tracker)
{
    int r = tracker->discovery ? pl_discovery_update(tracker->discovery) : 0;
    if (r < 0)
        pl_warn_errno(r, "cannot follow the node's containers; trying again");
}

void pl_tracker_read_meter(struct pl_tracker *tracker)
{
    pl_tracker_discover(tracker); /* a container that has just exited must not be counted */
    pl_meter_dispatch(tracker->meter);
    pl_tracker_review_all(tracker);
}

void pl_tracker_tick(struct pl_tracker *tracker, int64_t now_ns)
{
    struct pl_tracked_pod *pod, *next;
    uint64_t turn = ++tracker->ticks;

    pl_tracker_discover(tracker);
    HASH_ITER (hh, tracker->pods, pod, next) {
        if (turn++ % RESCAN_TICKS == 0)
            pl_tracked_pod_rescan(pod);
        pl_tracked_pod_review(pod);
        if (pod->usage)
            pl_pod_usage_sample(pod->usage, now_ns);
        remove_if_finished(tracker, pod);
    }
    if (tracker->ticks % RESCAN_TICKS == 0)
        pl_namespaces_sweep(tracker->namespaces);
}

/* ---- Starting and stopping ---- */

static int follow_node(struct pl_tracker *tracker)
{
    struct pl_discovery_callbacks callbacks = { container_started, container_exited, tracker };
    struct pl_node_view *view = tracker->view;

    int r = *view->blind.text
                ? 0
                : pl_discovery_new(&view->layout.host, &callbacks, &tracker->discovery);
    if (r == -ENOMEM)
        return r;
    if (r < 0)
        pl_error_set(&view->blind, r, "cannot follow %s: %m", view->layout.host.mountinfo);
    if (*view->blind.text)
        return pl_log(PL_LOG_ERROR, 0, "no pod is measured or evicted: %s", view->blind.text);

    pl_info("the kubelet's root is %s", view->layout.kubelet_root);
    if (!view->layout.cgroup_root)
        pl_warn("no cgroup hierarchy at /sys/fs/cgroup: pods are evicted, but not stopped at once");
    pl_tracker_discover(tracker);
    return 0;
}

int pl_tracker_new(const struct pl_tracker_options *options, struct pl_kube *kube,
                   struct pl_meter *meter, struct pl_node_view *view,
                   const struct pl_tracker_listener *listener, struct pl_tracker **ret)
{
    PL_AUTO(pl_tracker_freep) struct pl_tracker *tracker = malloc(sizeof(*tracker));
    if (!tracker)
        return -ENOMEM;
    *tracker = (struct pl_tracker){
        .options = options,
        .listener = *listener,
        .kube = kube,
        .meter = meter,
        .view = view,
        .node.default_mode = options->mode,
        .node.refuses_by_default = options->refuses,
        .node.enforce_without_isolation = options->enforce_without_isolation,
        .node.own_pod_uid = options->own_pod_uid,
        .node.awaits_kubelet = true,
    };

    int r = follow_node(tracker) ?: watch_cluster(tracker);
    if (r < 0)
        return r;
    *ret = PL_MOVE(tracker);
    return 0;
}

void pl_tracker_free(struct pl_tracker *tracker)
{
    if (!tracker)
        return;
    while (tracker->pods)
        remove_pod(tracker, tracker->pods);
    pl_watch_freep(&tracker->pod_watch);
    pl_watch_freep(&tracker->node_watch);
    pl_namespaces_free(tracker->namespaces);
    pl_discovery_free(tracker->discovery);
    free(tracker);
}

/* An outage of the API server does not make it unready: the fence holds meanwhile. */
const char *pl_tracker_not_ready(const struct pl_tracker *tracker)
{
    if (*tracker->view->blind.text)
        return tracker->view->blind.text;
    if (!tracker->node.known)
        return "its Node has not been read from the API server";
    if (tracker->node.awaits_kubelet)
        return "the kubelet has not been asked for its configuration";
    if (!pl_watch_has_synced(tracker->pod_watch))
        return "the node's pods have not been read from the API server";
    if (!pl_watch_has_synced(pl_namespaces_watch(tracker->namespaces)))
        return "the namespaces have not been read from the API server";
    return NULL;
}
