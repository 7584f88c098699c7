#include "serve/server.h"

#include <string.h>
#include <utlist.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/http_server.h"
#include "base/log.h"
#include "base/prometheus.h"
#include "base/text.h"
#include "serve/metrics.h"
#include "serve/usage_json.h"

#define DEFAULT_LISTEN ":9745"
/* Each costs a walk of a pod, which competes with the walks that evictions wait for. */
#define MAX_SURVEYS 4

/* A request for file names, while its ticket is checked and then while a pod is walked. */
struct inquiry {
    struct pl_server *server; /* NULL once the server has gone */
    struct pl_http_request *request;
    bool is_for_node;
    struct pl_auth_check *check;
    struct inquiry *prev, *next;
};

struct pl_server {
    struct pl_kube *kube;
    struct pl_server_source source;
    struct pl_http_server *network;
    struct pl_http_server *local;
    struct inquiry *inquiries;
    int surveys;
    int64_t auth_debt_until_ns;
    int64_t file_requests_total[PL_AUTH_VERDICT_COUNT];
};

static void reply_out_of_memory(struct pl_http_request *request)
{
    pl_http_reply_text(request, 503, "out of memory");
}

/* The loop that answers is the one that evicts, so an answer shows that it turns. */
static void serve_health(struct pl_http_request *request, void *context)
{
    const struct pl_server *server = context;
    const char *problem = server->source.not_healthy(server->source.context);
    pl_http_reply_text(request, problem ? 503 : 200, problem ?: "ok");
}

static void serve_readiness(struct pl_http_request *request, void *context)
{
    const struct pl_server *server = context;
    const char *problem = server->source.not_ready(server->source.context);
    pl_http_reply_text(request, problem ? 503 : 200, problem ?: "ok");
}

static void serve_metrics(struct pl_http_request *request, void *context)
{
    struct pl_server *server = context;
    PL_AUTO(pl_view_done) struct pl_view view = { 0 };
    PL_AUTO(pl_freep) char *text = NULL;

    if (server->source.view(&view, server->source.context) < 0 ||
        pl_metrics_render(&view, server->file_requests_total, &text) < 0)
        reply_out_of_memory(request);
    else
        pl_http_reply(request, 200, PL_PROMETHEUS_CONTENT_TYPE, text, strlen(text));
}

static void reply_usage(struct pl_server *server, struct pl_http_request *request, bool privileged)
{
    PL_AUTO(pl_view_done) struct pl_view view = { 0 };
    struct pl_json_builder json = { 0 };
    struct pl_usage_query query = { pl_http_query(request, "namespace"),
                                    pl_http_query(request, "pod"), privileged };

    if (server->source.view(&view, server->source.context) < 0) {
        reply_out_of_memory(request);
        return;
    }
    if (!query.namespace && !query.pod && server->source.looked_at)
        server->source.looked_at(server->source.context);
    pl_usage_json(&json, &view, &query);
    pl_http_reply_json(request, 200, &json);
}

static void serve_usage(struct pl_http_request *request, void *server)
{
    reply_usage(server, request, false);
}

static void serve_local_usage(struct pl_http_request *request, void *server)
{
    reply_usage(server, request, true);
}

/* ---- File names ---- */

static struct inquiry *inquiry_new(struct pl_server *server, struct pl_http_request *request,
                                   bool is_for_node)
{
    struct inquiry *inquiry = calloc(1, sizeof(*inquiry));
    if (inquiry) {
        *inquiry =
            (struct inquiry){ .server = server, .request = request, .is_for_node = is_for_node };
        DL_APPEND(server->inquiries, inquiry);
    }
    return inquiry;
}

static void inquiry_free(struct inquiry *inquiry)
{
    if (inquiry->server)
        DL_DELETE(inquiry->server->inquiries, inquiry);
    pl_auth_free(inquiry->check);
    free(inquiry);
}

static void turn_away(struct inquiry *inquiry, int status, const char *reason)
{
    pl_http_reply_text(inquiry->request, status, reason);
    inquiry_free(inquiry);
}

static void on_survey(const struct pl_survey_file *files, size_t count, void *context)
{
    struct inquiry *inquiry = context;
    if (inquiry->server) {
        struct pl_json_builder json = { 0 };
        inquiry->server->surveys--;
        pl_files_json(&json, files, count);
        pl_http_reply_json(inquiry->request, 200, &json);
    }
    inquiry_free(inquiry);
}

static void start_survey(struct inquiry *inquiry, const char *caller)
{
    struct pl_server *server = inquiry->server;
    const char *uid = pl_http_query(inquiry->request, "uid") ?: "";
    if (server->surveys == MAX_SURVEYS) {
        turn_away(inquiry, 429, "too many pods are being searched: try again");
        return;
    }

    int r = server->source.list_files(uid, on_survey, inquiry, server->source.context);
    if (r == -ENOENT) {
        turn_away(inquiry, 404, "no pod with that UID is measured here");
    } else if (r < 0) {
        turn_away(inquiry, 503, strerror(-r));
    } else {
        server->surveys++;
        pl_info("listing the files of pod %s for %s", uid, caller);
    }
}

static void reply_node_files(struct inquiry *inquiry, const char *caller)
{
    const struct pl_server_source *source = &inquiry->server->source;
    struct pl_json_builder json = { 0 };

    pl_info("listing the node's files for %s", caller);
    source->list_node_files(&json, source->context);
    pl_http_reply_json(inquiry->request, 200, &json);
    inquiry_free(inquiry);
}

static void on_verdict(enum pl_auth_verdict verdict, const char *detail, void *context)
{
    static const int statuses[PL_AUTH_VERDICT_COUNT] = {
        [PL_AUTH_UNAUTHENTICATED] = 401,
        [PL_AUTH_FORBIDDEN] = 403,
        [PL_AUTH_THROTTLED] = 429,
        [PL_AUTH_FAILED] = 503,
    };
    struct inquiry *inquiry = context;

    inquiry->server->file_requests_total[verdict]++;
    pl_auth_free(PL_MOVE(inquiry->check));
    if (verdict == PL_AUTH_ALLOWED && inquiry->is_for_node)
        reply_node_files(inquiry, detail);
    else if (verdict == PL_AUTH_ALLOWED)
        start_survey(inquiry, detail);
    else
        turn_away(inquiry, statuses[verdict], detail);
}

static int check_ticket(struct inquiry *inquiry, const char *ticket)
{
    struct pl_server *server = inquiry->server;
    PL_AUTO(pl_view_done) struct pl_view view = { 0 };
    int r = server->source.view(&view, server->source.context);

    if (r == 0 && inquiry->is_for_node)
        return pl_auth_start_for_node(server->kube, ticket, view.node_name, on_verdict, inquiry,
                                      &inquiry->check);
    for (size_t i = 0; r == 0 && i < view.pod_count; i++)
        if (pl_text_equal(view.pods[i].pod->uid, pl_http_query(inquiry->request, "uid")))
            return pl_auth_start(server->kube, ticket, view.pods[i].pod, on_verdict, inquiry,
                                 &inquiry->check);
    return r ?: -ENOENT;
}

static void demand_ticket(struct pl_server *server, struct pl_http_request *request,
                          bool is_for_node)
{
    const char *ticket = pl_http_header(request, PL_TICKET_HEADER);
    struct inquiry *inquiry = inquiry_new(server, request, is_for_node);
    int r = 0;

    if (!inquiry)
        reply_out_of_memory(request);
    else if (!ticket || !*ticket)
        on_verdict(PL_AUTH_UNAUTHENTICATED, "file names need the header " PL_TICKET_HEADER,
                   inquiry);
    else if (!pl_auth_admit(&server->auth_debt_until_ns, pl_monotonic_ns()))
        on_verdict(PL_AUTH_THROTTLED, "too many tickets to check: try again", inquiry);
    else
        r = check_ticket(inquiry, ticket);

    if (r == -ENOENT)
        turn_away(inquiry, 404, "no pod with that UID is measured here");
    else if (r < 0)
        on_verdict(PL_AUTH_FAILED, strerror(-r), inquiry);
}

static void admit_root(struct pl_server *server, struct pl_http_request *request, bool is_for_node)
{
    struct inquiry *inquiry = inquiry_new(server, request, is_for_node);
    if (inquiry)
        on_verdict(PL_AUTH_ALLOWED, "the node's root", inquiry);
    else
        reply_out_of_memory(request);
}

static void serve_files(struct pl_http_request *request, void *server)
{
    demand_ticket(server, request, false);
}

static void serve_node_files(struct pl_http_request *request, void *server)
{
    demand_ticket(server, request, true);
}

static void serve_local_files(struct pl_http_request *request, void *server)
{
    admit_root(server, request, false);
}

static void serve_local_node_files(struct pl_http_request *request, void *server)
{
    admit_root(server, request, true);
}

/* ---- The server ---- */

static const struct pl_http_route network_routes[] = {
    { "GET", "/healthz", serve_health },  { "GET", "/readyz", serve_readiness },
    { "GET", "/metrics", serve_metrics }, { "GET", "/v1/usage", serve_usage },
    { "GET", "/v1/files", serve_files },  { "GET", "/v1/node-files", serve_node_files },
};

static const struct pl_http_route local_routes[] = {
    { "GET", "/v1/usage", serve_local_usage },
    { "GET", "/v1/files", serve_local_files },
    { "GET", "/v1/node-files", serve_local_node_files },
};

static int listen_on(struct pl_server *server, const char *address,
                     const struct pl_http_route *routes, size_t route_count,
                     struct pl_http_server **ret, struct pl_error *error)
{
    struct pl_http_options options = { .listen = address,
                                       .routes = routes,
                                       .route_count = route_count,
                                       .context = server,
                                       .max_body_bytes = PL_KIB };
    return pl_http_server_new(pl_kube_base(server->kube), &options, ret, error);
}

int pl_server_new(struct pl_kube *kube, const struct pl_server_source *source,
                  const struct pl_server_settings *settings, struct pl_server **ret,
                  struct pl_error *error)
{
    PL_AUTO(pl_server_freep) struct pl_server *server = calloc(1, sizeof(*server));
    if (!server)
        return pl_fail(error, -ENOMEM, "%m");
    server->kube = kube;
    server->source = *source;

    int r = listen_on(server, settings->listen ?: DEFAULT_LISTEN, network_routes,
                      PL_COUNT(network_routes), &server->network, error);
    if (r < 0)
        return r;
    struct pl_error problem;
    if (listen_on(server, PL_SERVER_SOCKET, local_routes, PL_COUNT(local_routes), &server->local,
                  &problem) < 0)
        pl_warn("%s; `plimsoll top --local` will not work", problem.text);
    *ret = PL_MOVE(server);
    return 0;
}

void pl_server_free(struct pl_server *server)
{
    struct inquiry *inquiry, *next;

    if (!server)
        return;
    /* A survey cannot be called off. Its callback frees the inquiry. */
    DL_FOREACH_SAFE (server->inquiries, inquiry, next) {
        inquiry->server = NULL;
        if (inquiry->check)
            inquiry_free(inquiry);
    }
    pl_http_server_free(server->network);
    pl_http_server_free(server->local);
    free(server);
}
