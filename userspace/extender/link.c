#include "extender/link.h"

#include <event2/event.h>
#include <limits.h>
#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/timer.h"
#include "kube/watch.h"

/* Short of the ten seconds that the chart's scheduler waits for us. */
#define BIND_TIMEOUT_NS (8 * PL_SECOND)

struct feed {
    struct pl_extender *extender;
    const struct pl_fit_kind *kind;
    struct pl_watch *watch;
    bool not_served;
};

struct binding {
    struct pl_link *link;
    struct pl_kube_call *call;
    pl_bind_done *done;
    void *context;
    struct binding *prev, *next;
    char uid[];
};

struct pl_link {
    struct pl_kube *kube;
    struct pl_extender *extender;
    struct feed feeds[PL_FIT_KIND_COUNT];
    struct pl_watch *lease_watch;
    char host_name[HOST_NAME_MAX + 1];
    struct binding *bindings;
    struct event *timer;
    bool was_ready;
};

struct pl_moment pl_moment_now(void)
{
    return (struct pl_moment){ pl_monotonic_ns(), pl_realtime_ns() };
}

static int on_changed(const struct pl_object_key *key, const pl_json *object, void *context)
{
    struct feed *feed = context;
    struct pl_error error;
    int r = pl_extender_observe(feed->extender, feed->kind, object,
                                !pl_watch_has_synced(feed->watch), pl_moment_now(), &error);
    if (r < 0)
        pl_warn("leaving out %s %s: %s", feed->kind->name, key->name, error.text);
    return r;
}

static void on_removed(const struct pl_object_key *key, void *context)
{
    struct feed *feed = context;
    feed->kind->remove(&feed->extender->cluster,
                       &(struct pl_fit_key){ key->namespace, key->name, key->uid });
    pl_waiters_remove(&feed->extender->waiters, key->uid);
}

/* Without the CRD there are no reports, which the policy for missing reports covers. Without
 * histories, the running pods are all the evidence. */
static void on_failed(int error, void *context)
{
    struct feed *feed = context;
    feed->not_served |=
        (error == -ENOENT || error == -EACCES) && feed->kind->topic == PL_FIT_ABOUT_HISTORY;
    feed->not_served |= error == -ENOENT && feed->kind->topic == PL_FIT_ABOUT_REPORTS;
}

const char *pl_link_unsynced_kind(const struct pl_link *link)
{
    for (const struct feed *feed = link->feeds; feed < link->feeds + PL_FIT_KIND_COUNT; feed++)
        if (!pl_watch_has_synced(feed->watch) && !feed->not_served)
            return feed->kind->name;
    return link->lease_watch && !pl_watch_has_synced(link->lease_watch) ? "Lease" : NULL;
}

/* Any change to a pending pod makes the scheduler look at it again. Going through the status
 * subresource takes no right to change what a pod runs. */
static void wake(const struct pl_fit_key *pod, void *context)
{
    struct pl_link *link = context;
    struct pl_json_builder json = { 0 };
    pl_json_open_object(&json, NULL);
    pl_json_open_object(&json, "metadata");
    pl_json_add_string(&json, "uid", pod->uid);
    pl_json_open_object(&json, "annotations");
    pl_json_add_string(&json, PL_WOKEN_ANNOTATION, pl_time_format_micro(pl_realtime_ns()).text);

    PL_AUTO(pl_freep) char *body = NULL;
    PL_AUTO(pl_freep)
    char *path = pl_kube_path("/api/v1/namespaces/%s/pods/%s/status", pod->namespace, pod->name);
    int r = pl_json_finish_text(&json, &body);
    struct pl_kube_request request = {
        .method = "PATCH", .path = path, .body = body, .content_type = PL_KUBE_MERGE_PATCH
    };
    if (r == 0)
        r = pl_kube_send(link->kube, &request, NULL, NULL, NULL);
    if (r < 0)
        pl_warn_errno(r, "cannot wake pod %s/%s", pod->namespace, pod->name);
    link->extender->counters.wakes_total += r == 0;
}

static void on_tick(evutil_socket_t fd, short events, void *context)
{
    struct pl_link *link = context;
    const struct pl_fit_cluster *cluster = &link->extender->cluster;
    (void)fd;
    (void)events;
    if (pl_link_unsynced_kind(link))
        return;
    if (!link->was_ready)
        pl_info("ready, with %zu nodes and %zu pods", pl_table_count(&cluster->nodes),
                pl_table_count(&cluster->residents));
    link->was_ready = true;
    pl_extender_tick(link->extender, pl_moment_now(), wake, link);
}

static void observe_holder(struct pl_link *link, const char *holder)
{
    struct pl_leadership *leadership = &link->extender->leadership;
    bool was_leader = leadership->is_leader;
    pl_leadership_observe(leadership, holder, pl_monotonic_ns());
    if (leadership->is_leader != was_leader)
        pl_info("this pod's scheduler %s", was_leader ? "no longer leads" : "leads");
}

static int on_lease_changed(const struct pl_object_key *key, const pl_json *lease, void *link)
{
    (void)key;
    observe_holder(link, pl_json_string_or(lease, "spec.holderIdentity", ""));
    return 0;
}

static void on_lease_removed(const struct pl_object_key *key, void *link)
{
    (void)key;
    observe_holder(link, "");
}

int pl_link_follow_lease(struct pl_link *link, const char *name)
{
    PL_AUTO(pl_freep)
    char *path = pl_kube_path(
        "/apis/coordination.k8s.io/v1/namespaces/%s/leases?fieldSelector=metadata.name=%s",
        pl_kube_namespace(link->kube), name);
    if (!path || gethostname(link->host_name, sizeof(link->host_name)) < 0)
        return path ? -errno : -ENOMEM;
    link->extender->leadership.host_name = link->host_name;
    struct pl_watch_spec spec = {
        .path = path, .changed = on_lease_changed, .removed = on_lease_removed, .context = link
    };
    return pl_watch_new(link->kube, &spec, &link->lease_watch);
}

static int start(struct pl_link *link)
{
    for (size_t i = 0; i < PL_FIT_KIND_COUNT; i++) {
        struct feed *feed = &link->feeds[i];
        *feed = (struct feed){ .extender = link->extender, .kind = &pl_fit_kinds[i] };
        struct pl_watch_spec spec = {
            .path = feed->kind->path,
            .is_custom = feed->kind->topic == PL_FIT_ABOUT_REPORTS ||
                         feed->kind->topic == PL_FIT_ABOUT_HISTORY,
            .changed = on_changed,
            .removed = on_removed,
            .failed = on_failed,
            .context = feed,
        };
        int r = pl_watch_new(link->kube, &spec, &feed->watch);
        if (r < 0)
            return r;
    }
    struct timeval period = pl_timeval(PL_EXTENDER_TICK_NS);
    link->timer = event_new(pl_kube_base(link->kube), -1, EV_PERSIST, on_tick, link);
    return link->timer && event_add(link->timer, &period) == 0 ? 0 : -ENOMEM;
}

int pl_link_new(struct pl_kube *kube, struct pl_extender *extender, struct pl_link **ret)
{
    struct pl_link *link = calloc(1, sizeof(*link));
    if (!link)
        return -ENOMEM;
    link->kube = kube;
    link->extender = extender;
    int r = start(link);
    if (r < 0) {
        pl_link_free(link);
        return r;
    }
    *ret = link;
    return 0;
}

void pl_link_free(struct pl_link *link)
{
    if (!link)
        return;
    for (struct binding *binding = link->bindings, *next; binding; binding = next) {
        next = binding->next;
        pl_kube_cancel(&binding->call);
        free(binding);
    }
    for (size_t i = 0; i < PL_FIT_KIND_COUNT; i++)
        pl_watch_freep(&link->feeds[i].watch);
    pl_watch_freep(&link->lease_watch);
    pl_event_free(link->timer);
    free(link);
}

/* A conflict may mean that an earlier attempt went through. */
static enum pl_bind_outcome outcome_of(const struct pl_kube_response *response)
{
    if (response->error == 0)
        return PL_BIND_DONE;
    bool refused = response->status >= 400 && response->status < 500 && response->error != -EEXIST;
    return refused ? PL_BIND_REJECTED : PL_BIND_UNKNOWN;
}

static void on_bound(const struct pl_kube_response *response, void *context)
{
    PL_AUTO(pl_freep) struct binding *binding = context;
    DL_DELETE(binding->link->bindings, binding);
    pl_extender_end_bind(binding->link->extender, binding->uid, outcome_of(response),
                         pl_moment_now());
    binding->done(response->error ? response->message : NULL, binding->context);
}

static int describe_binding(const struct pl_bind_request *request, char **ret)
{
    struct pl_json_builder json = { 0 };
    pl_json_open_object(&json, NULL);
    pl_json_add_string(&json, "apiVersion", "v1");
    pl_json_add_string(&json, "kind", "Binding");
    pl_json_open_object(&json, "metadata");
    pl_json_add_string(&json, "name", request->pod.name);
    pl_json_add_string(&json, "uid", request->pod.uid);
    pl_json_close(&json);
    pl_json_open_object(&json, "target");
    pl_json_add_string(&json, "kind", "Node");
    pl_json_add_string(&json, "name", request->node);
    return pl_json_finish_text(&json, ret);
}

static int send_binding(struct pl_link *link, const struct pl_bind_request *request,
                        pl_bind_done *done, void *context)
{
    size_t uid_size = strlen(request->pod.uid) + 1;
    PL_AUTO(pl_freep) struct binding *binding = calloc(1, sizeof(*binding) + uid_size);
    PL_AUTO(pl_freep) char *body = NULL;
    PL_AUTO(pl_freep)
    char *path = pl_kube_path("/api/v1/namespaces/%s/pods/%s/binding", request->pod.namespace,
                              request->pod.name);
    if (!binding || describe_binding(request, &body) < 0)
        return -ENOMEM;
    binding->link = link;
    binding->done = done;
    binding->context = context;
    memcpy(binding->uid, request->pod.uid, uid_size);

    struct pl_kube_request post = {
        .method = "POST", .path = path, .body = body, .timeout_ns = BIND_TIMEOUT_NS, .retries = 2
    };
    int r = pl_kube_send(link->kube, &post, on_bound, binding, &binding->call);
    if (r < 0)
        return r;
    DL_APPEND(link->bindings, binding);
    binding = NULL;
    return 0;
}

void pl_link_bind(struct pl_link *link, const struct pl_bind_request *request, pl_bind_done *done,
                  void *context)
{
    struct pl_error error;
    if (pl_extender_begin_bind(link->extender, request, pl_moment_now(), &error) < 0) {
        pl_info("not binding pod %s/%s: %s", request->pod.namespace, request->pod.name, error.text);
        done(error.text, context);
        return;
    }
    int r = send_binding(link, request, done, context);
    if (r < 0) {
        pl_extender_end_bind(link->extender, request->pod.uid, PL_BIND_REJECTED, pl_moment_now());
        done(strerror(-r), context);
    }
}
