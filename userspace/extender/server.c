#include "extender/server.h"

#include <string.h>

#include "base/array.h"
#include "base/http_server.h"
#include "base/log.h"
#include "base/prometheus.h"
#include "extender/link.h"

#define STATUS_ROUTE_COUNT 3
/* Each bind in a burst has a connection of its own. */
#define MAX_CONNECTIONS 1024

struct pl_extender_server {
    struct pl_extender_settings settings;
    struct pl_extender extender;
    struct pl_link *link;
    struct pl_http_server *verbs;
    struct pl_http_server *status;
};

static bool is_authenticated(const struct pl_extender_server *server,
                             const struct pl_http_request *request)
{
    const char *name = pl_http_client_name(request), *wanted = server->settings.client_name;
    return name && (!wanted || strcmp(name, wanted) == 0);
}

/* Replies itself if it is not. */
static bool is_ready(const struct pl_extender_server *server, struct pl_http_request *request)
{
    const char *kind = pl_link_unsynced_kind(server->link);
    if (kind) {
        char text[80];
        snprintf(text, sizeof(text), "not ready: still listing %s objects", kind);
        pl_http_reply_text(request, 503, text);
    }
    return !kind;
}

static void reply_failure(struct pl_http_request *request, int code, const struct pl_error *error)
{
    pl_warn("refused a call: %s", error->text);
    pl_http_reply_text(request, code == -ENOMEM ? 500 : code == -EAGAIN ? 503 : 400, error->text);
}

/* Replies itself if it does not. */
static bool accepts_call(const struct pl_extender_server *server, struct pl_http_request *request,
                         bool needs_certificate)
{
    if (needs_certificate && !is_authenticated(server, request)) {
        pl_http_reply_text(request, 403, "this call needs the scheduler's client certificate");
        return false;
    }
    return is_ready(server, request);
}

static int answer_offer(struct pl_extender_server *server, const struct pl_http_request *request,
                        struct pl_offer *offer, bool is_filter, struct pl_error *error)
{
    if (!is_filter)
        return pl_extender_prioritize(&server->extender, offer, pl_moment_now(), error);
    return pl_extender_filter(&server->extender, offer, is_authenticated(server, request),
                              pl_moment_now(), error);
}

static void handle_offer(struct pl_extender_server *server, struct pl_http_request *request,
                         bool is_filter)
{
    if (!accepts_call(server, request, server->settings.client_ca_file != NULL))
        return;

    PL_AUTO(pl_offer_done) struct pl_offer offer = { 0 };
    PL_AUTO(pl_freep) char *reply = NULL;
    size_t size = 0;
    struct pl_error error = { "out of memory" };
    const char *body = pl_http_body(request, &size);
    int r = pl_offer_parse(body, size, &offer, &error);
    if (r == 0)
        r = answer_offer(server, request, &offer, is_filter, &error);
    if (r == 0)
        r = (is_filter ? pl_offer_filter_reply : pl_offer_priority_reply)(&offer, &reply, &size);
    if (r < 0)
        reply_failure(request, r, &error);
    else
        pl_http_reply(request, 200, "application/json", reply, size);
}

static void handle_filter(struct pl_http_request *request, void *server)
{
    handle_offer(server, request, true);
}

static void handle_prioritize(struct pl_http_request *request, void *server)
{
    handle_offer(server, request, false);
}

static void handle_preempt(struct pl_http_request *request, void *context)
{
    struct pl_extender_server *server = context;
    if (!accepts_call(server, request, server->settings.client_ca_file != NULL))
        return;

    PL_AUTO(pl_json_freep) pl_json *arguments = NULL;
    PL_AUTO(pl_json_discard) struct pl_json_builder reply = { 0 };
    struct pl_error error = { "out of memory" };
    size_t size;
    const char *body = pl_http_body(request, &size);
    int r =
        pl_arguments_parse(body, size, &arguments, &error)
            ?: pl_extender_preempt(&server->extender, arguments, pl_moment_now(), &reply, &error);
    if (r < 0)
        reply_failure(request, r, &error);
    else
        pl_http_reply_json(request, 200, &reply);
}

static void finish_bind(const char *failure, void *request)
{
    struct pl_json_builder json = { 0 };
    pl_json_open_object(&json, NULL);
    pl_json_add_string(&json, "Error", failure ?: "");
    pl_http_reply_json(request, 200, &json);
}

static void handle_bind(struct pl_http_request *request, void *context)
{
    struct pl_extender_server *server = context;
    if (!accepts_call(server, request, true))
        return;

    PL_AUTO(pl_json_freep) pl_json *arguments = NULL;
    struct pl_bind_request bind;
    struct pl_error error;
    size_t size;
    const char *body = pl_http_body(request, &size);
    int r = pl_arguments_parse(body, size, &arguments, &error)
                ?: pl_bind_request_from_json(arguments, &bind, &error);
    if (r < 0)
        reply_failure(request, r, &error);
    else
        pl_link_bind(server->link, &bind, finish_bind, request);
}

static void handle_health(struct pl_http_request *request, void *server)
{
    (void)server;
    pl_http_reply_text(request, 200, "ok");
}

static void handle_readiness(struct pl_http_request *request, void *server)
{
    if (is_ready(server, request))
        pl_http_reply_text(request, 200, "ok");
}

static void handle_metrics(struct pl_http_request *request, void *context)
{
    struct pl_extender_server *server = context;
    PL_AUTO(pl_freep) char *text = NULL;
    bool ready = !pl_link_unsynced_kind(server->link);
    if (pl_extender_metrics(&server->extender, ready, pl_moment_now(), &text) < 0)
        pl_http_reply_text(request, 500, "out of memory");
    else
        pl_http_reply(request, 200, PL_PROMETHEUS_CONTENT_TYPE, text, strlen(text));
}

static const struct pl_http_route routes[] = {
    { "GET", "/healthz", handle_health },
    { "GET", "/readyz", handle_readiness },
    { "GET", "/metrics", handle_metrics },
    [STATUS_ROUTE_COUNT] = { "POST", "/filter", handle_filter },
    { "POST", "/prioritize", handle_prioritize },
    { "POST", "/preempt", handle_preempt },
    { "POST", "/bind", handle_bind },
};

static int start_listening(struct pl_extender_server *server, struct event_base *base,
                           struct pl_error *error)
{
    const struct pl_extender_settings *settings = &server->settings;
    struct pl_http_options verbs = {
        .listen = settings->listen,
        .routes = routes,
        .route_count = PL_COUNT(routes),
        .context = server,
        .certificate_file = settings->certificate_file,
        .key_file = settings->key_file,
        .client_ca_file = settings->client_ca_file,
        .max_body_bytes = settings->max_body_bytes,
        .timeout_ns = settings->timeout_ns,
        .max_connections = MAX_CONNECTIONS,
    };
    struct pl_http_options status = {
        .listen = settings->metrics_listen,
        .routes = routes,
        .route_count = STATUS_ROUTE_COUNT,
        .context = server,
    };
    int r = pl_http_server_new(base, &verbs, &server->verbs, error);
    if (r == 0 && status.listen)
        r = pl_http_server_new(base, &status, &server->status, error);
    if (r == 0)
        pl_info("listening on port %d", pl_http_server_port(server->verbs));
    return r;
}

int pl_extender_server_new(struct pl_kube *kube, const struct pl_extender_settings *settings,
                           struct pl_extender_server **ret, struct pl_error *error)
{
    PL_AUTO(pl_extender_server_freep)
    struct pl_extender_server *server = calloc(1, sizeof(*server));
    if (!server)
        return pl_fail(error, -ENOMEM, "%m");
    server->settings = *settings;
    pl_extender_init(&server->extender, &settings->policy);
    server->extender.shortlist = (size_t)settings->shortlist;

    int r = pl_link_new(kube, &server->extender, &server->link);
    if (r == 0 && settings->scheduler_lease)
        r = pl_link_follow_lease(server->link, settings->scheduler_lease);
    if (r < 0)
        return pl_fail(error, r, "cannot watch the cluster: %m");
    r = start_listening(server, pl_kube_base(kube), error);
    if (r < 0)
        return r;
    *ret = PL_MOVE(server);
    return 0;
}

void pl_extender_server_free(struct pl_extender_server *server)
{
    if (!server)
        return;
    pl_link_free(server->link);
    pl_http_server_freep(&server->verbs);
    pl_http_server_freep(&server->status);
    pl_extender_done(&server->extender);
    free(server);
}
