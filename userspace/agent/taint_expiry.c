#include "agent/taint_expiry.h"

#include "base/log.h"
#include "base/text.h"
#include "base/timer.h"
#include "controller/controller.h"
#include "kube/event.h"

#define READ_PERIOD_NS (5 * PL_SECOND)
#define NOTE "Lifted the taint: no controller has renewed its Lease."

struct pl_taint_expiry {
    struct pl_kube *kube;
    struct event *timer;
    struct pl_kube_call *call;
    struct pl_lease_silence silence;
    /* What lifts the taint from the latest version of the Node, or NULL if that has none. */
    char *patch;
    char *path;
};

bool pl_lease_silence_observe(struct pl_lease_silence *silence,
                              const struct pl_kube_response *response, int64_t now_ns)
{
    if (response->error < 0 && response->error != -ENOENT) {
        *silence = (struct pl_lease_silence){ 0 };
        return false;
    }
    const char *version = pl_json_string_or(response->json, "metadata.resourceVersion", "none");
    if (!pl_text_equal(version, silence->version)) {
        snprintf(silence->version, sizeof(silence->version), "%s", version);
        silence->since_ns = now_ns;
    }
    return now_ns - silence->since_ns >= PL_TAINT_EXPIRY_NS;
}

/* After a conflict the watch brings the Node's new version, and the next read tries again. */
static void on_lifted(const struct pl_kube_response *response, void *context)
{
    struct pl_taint_expiry *expiry = context;
    if (response->error < 0) {
        if (response->error != -EEXIST)
            pl_warn("cannot lift this node's taint: %s", response->message);
        return;
    }
    struct pl_kube_event event = {
        .kind = "Node",
        .name = pl_json_string_or(response->json, "metadata.name", ""),
        .uid = pl_json_string(response->json, "metadata.uid"),
        .warning = true,
        .reason = "DiskTaintLifted",
        .action = "Taint",
        .note = NOTE,
    };
    event.instance = event.name;
    pl_warn("%s", NOTE);
    pl_kube_post_event(expiry->kube, &event);
}

static void on_lease(const struct pl_kube_response *response, void *context)
{
    struct pl_taint_expiry *expiry = context;
    struct pl_kube_request request = { .method = "PATCH",
                                       .path = expiry->path,
                                       .body = expiry->patch,
                                       .content_type = PL_KUBE_MERGE_PATCH };
    if (pl_lease_silence_observe(&expiry->silence, response, pl_monotonic_ns()) && expiry->patch)
        pl_kube_send(expiry->kube, &request, on_lifted, expiry, &expiry->call);
}

static void on_timer(evutil_socket_t fd, short events, void *context)
{
    struct pl_taint_expiry *expiry = context;
    (void)fd, (void)events;
    if (!expiry->patch)
        return;
    pl_timer_start(expiry->timer, READ_PERIOD_NS);
    PL_AUTO(pl_freep)
    char *path =
        pl_kube_path("/apis/coordination.k8s.io/v1/namespaces/%s/leases/" PL_CONTROLLER_LEASE,
                     pl_kube_namespace(expiry->kube));
    if (!expiry->call)
        pl_kube_send(expiry->kube, &(struct pl_kube_request){ .path = path }, on_lease, expiry,
                     &expiry->call);
}

int pl_taint_expiry_set_node(struct pl_taint_expiry *expiry, const pl_json *node)
{
    const pl_json *taints = pl_json_at(node, "spec.taints");
    bool was_tainted = expiry->patch;
    free(PL_MOVE(expiry->patch));
    free(PL_MOVE(expiry->path));
    if (!pl_has_disk_taint(taints))
        return 0;
    if (!was_tainted) {
        expiry->silence = (struct pl_lease_silence){ 0 };
        pl_timer_start(expiry->timer, 0);
    }
    expiry->path = pl_kube_path("/api/v1/nodes/%s", pl_json_string_or(node, "metadata.name", ""));
    return pl_disk_taint_patch(taints, pl_json_string(node, "metadata.resourceVersion"), false,
                               &expiry->patch);
}

int pl_taint_expiry_new(struct pl_kube *kube, struct pl_taint_expiry **ret)
{
    PL_AUTO(pl_freep) struct pl_taint_expiry *expiry = calloc(1, sizeof(*expiry));
    if (!expiry)
        return -ENOMEM;
    expiry->kube = kube;
    expiry->timer = evtimer_new(pl_kube_base(kube), on_timer, expiry);
    if (!expiry->timer)
        return -ENOMEM;
    *ret = PL_MOVE(expiry);
    return 0;
}

void pl_taint_expiry_free(struct pl_taint_expiry *expiry)
{
    if (!expiry)
        return;
    pl_kube_cancel(&expiry->call);
    pl_event_free(expiry->timer);
    free(expiry->patch);
    free(expiry->path);
    free(expiry);
}
