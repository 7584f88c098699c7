#include "kube/lease.h"

#include <limits.h>
#include <string.h>

#include "base/json_builder.h"
#include "base/log.h"
#include "base/text.h"
#include "base/timer.h"

#define LEASES "/apis/coordination.k8s.io/v1/namespaces/%s/leases"
#define DURATION_NS (15 * PL_SECOND)
#define HELD_FOR_NS (10 * PL_SECOND)
#define RETRY_NS (2 * PL_SECOND)
#define TIMEOUT_NS (5 * PL_SECOND)
#define SUCCESSION_NS (5 * RETRY_NS)

struct pl_lease {
    struct pl_kube *kube;
    char *name;
    char *identity;
    struct event *timer;
    struct pl_kube_call *call;
    char *version;   /* the last that was seen */
    int64_t seen_ns; /* when it was first seen */
    int64_t sent_ns;
    int64_t held_until_ns;
    bool has_rival;
    bool is_failing;
};

bool pl_lease_is_held(const struct pl_lease *lease)
{
    return pl_monotonic_ns() < lease->held_until_ns;
}

bool pl_lease_has_live_rival(const struct pl_lease *lease)
{
    return lease->has_rival && pl_monotonic_ns() - lease->seen_ns < 3 * RETRY_NS;
}

static int describe(const struct pl_lease *lease, const char *holder, char **ret)
{
    struct pl_json_builder json = { 0 };
    pl_json_open_object(&json, NULL);
    pl_json_open_object(&json, "metadata");
    pl_json_add_string(&json, "name", lease->name);
    pl_json_add_string(&json, "resourceVersion", lease->version);
    pl_json_close(&json);
    pl_json_open_object(&json, "spec");
    pl_json_add_string(&json, "holderIdentity", holder);
    pl_json_add_integer(&json, "leaseDurationSeconds", DURATION_NS / PL_SECOND);
    pl_json_add_string(&json, "renewTime", pl_time_format_micro(pl_realtime_ns()).text);
    return pl_json_finish_text(&json, ret);
}

static char *path_of(const struct pl_lease *lease)
{
    return pl_kube_path(LEASES "/%s", pl_kube_namespace(lease->kube), lease->name);
}

static void see(struct pl_lease *lease, const pl_json *object)
{
    const char *version = pl_json_string(object, "metadata.resourceVersion");
    if (!pl_text_equal(version, lease->version)) {
        pl_text_assign(&lease->version, version);
        lease->seen_ns = pl_monotonic_ns();
    }
}

static void note_failure(struct pl_lease *lease, const struct pl_kube_response *response)
{
    if (!lease->is_failing && response->error != -EEXIST)
        pl_warn("cannot use Lease %s: %s", lease->name, response->message);
    lease->is_failing = true;
}

static void on_written(const struct pl_kube_response *response, void *context)
{
    struct pl_lease *lease = context;
    if (response->error < 0) {
        note_failure(lease, response);
        return;
    }
    if (!pl_lease_is_held(lease))
        pl_info("leading, as %s", lease->identity);
    see(lease, response->json);
    lease->held_until_ns = lease->sent_ns + HELD_FOR_NS;
    lease->has_rival = lease->is_failing = false;
}

/* The version makes the write fail if a rival has written first. */
static void take(struct pl_lease *lease)
{
    PL_AUTO(pl_freep) char *body = NULL;
    PL_AUTO(pl_freep)
    char *path =
        lease->version ? path_of(lease) : pl_kube_path(LEASES, pl_kube_namespace(lease->kube));
    if (describe(lease, lease->identity, &body) < 0)
        return;
    struct pl_kube_request request = { .method = lease->version ? "PUT" : "POST",
                                       .path = path,
                                       .body = body,
                                       .timeout_ns = TIMEOUT_NS };
    lease->sent_ns = pl_monotonic_ns();
    pl_kube_send(lease->kube, &request, on_written, lease, &lease->call);
}

static void on_read(const struct pl_kube_response *response, void *context)
{
    struct pl_lease *lease = context;
    if (response->error < 0 && response->error != -ENOENT) {
        note_failure(lease, response);
        return;
    }
    const char *holder = pl_json_string_or(response->json, "spec.holderIdentity", "");
    see(lease, response->error ? NULL : response->json);
    lease->has_rival = *holder && !pl_text_equal(holder, lease->identity);
    if (!lease->has_rival || pl_monotonic_ns() - lease->seen_ns > DURATION_NS)
        take(lease);
    else
        lease->held_until_ns = 0;
}

static void on_timer(evutil_socket_t fd, short events, void *context)
{
    struct pl_lease *lease = context;
    PL_AUTO(pl_freep) char *path = path_of(lease);
    (void)fd;
    (void)events;
    pl_timer_start(lease->timer, RETRY_NS);
    if (!lease->call)
        pl_kube_send(lease->kube,
                     &(struct pl_kube_request){ .path = path, .timeout_ns = TIMEOUT_NS }, on_read,
                     lease, &lease->call);
}

int pl_lease_new(struct pl_kube *kube, const char *name, const char *role, struct pl_lease **ret)
{
    char host_name[HOST_NAME_MAX + 1] = "";
    struct pl_lease *lease = calloc(1, sizeof(*lease));
    if (!lease)
        return -ENOMEM;
    gethostname(host_name, sizeof(host_name));
    lease->kube = kube;
    lease->identity = pl_text_format("%s_%d_%s", host_name, getpid(), role);
    lease->timer = evtimer_new(pl_kube_base(kube), on_timer, lease);
    if (!lease->identity || !lease->timer || pl_text_assign(&lease->name, name) < 0) {
        pl_lease_free(lease);
        return -ENOMEM;
    }
    pl_timer_start(lease->timer, 0);
    *ret = lease;
    return 0;
}

static void stop_contending(struct pl_lease *lease)
{
    pl_kube_cancel(&lease->call);
    pl_event_free(PL_MOVE(lease->timer));
}

/* It is read first, since a renewal that was cancelled may have changed its version. */
static int give_back(struct pl_lease *lease, struct pl_error *error)
{
    PL_AUTO(pl_json_freep) pl_json *object = NULL;
    PL_AUTO(pl_freep) char *body = NULL;
    PL_AUTO(pl_freep) char *path = path_of(lease);
    struct pl_kube_request request = { .path = path, .timeout_ns = TIMEOUT_NS };

    int r = pl_kube_do(lease->kube, &request, &object, error);
    if (r < 0 || !pl_json_string_is(object, "spec.holderIdentity", lease->identity))
        return r;
    see(lease, object);
    if (describe(lease, "", &body) < 0)
        return pl_fail(error, -ENOMEM, "%m");
    request.method = "PUT";
    request.body = body;
    return pl_kube_do(lease->kube, &request, NULL, error);
}

void pl_lease_release(struct pl_lease *lease)
{
    struct pl_error error;
    stop_contending(lease);
    if (!pl_lease_is_held(lease))
        return;
    lease->held_until_ns = 0;
    if (give_back(lease, &error) < 0)
        pl_info("leaving Lease %s to run out: %s", lease->name, error.text);
}

bool pl_lease_await_successor(const struct pl_lease *lease)
{
    PL_AUTO(pl_freep) char *path = path_of(lease);
    struct pl_kube_request request = { .path = path, .timeout_ns = TIMEOUT_NS };
    struct pl_error error;

    for (int64_t until_ns = pl_monotonic_ns() + SUCCESSION_NS; pl_monotonic_ns() < until_ns;) {
        PL_AUTO(pl_json_freep) pl_json *object = NULL;
        sleep(1);
        if (pl_kube_do(lease->kube, &request, &object, &error) < 0)
            return false;
        const char *holder = pl_json_string_or(object, "spec.holderIdentity", "");
        if (*holder)
            return !pl_text_equal(holder, lease->identity) &&
                   pl_text_ends_with(holder, strrchr(lease->identity, '_'));
    }
    return false;
}

void pl_lease_free(struct pl_lease *lease)
{
    if (!lease)
        return;
    stop_contending(lease);
    free(lease->name);
    free(lease->identity);
    free(lease->version);
    free(lease);
}
