#include "agent/server.h"

#include "base/array.h"
#include "base/http_server.h"

struct pl_server {
    struct pl_http_server *http;
};

static void serve_health(struct pl_http_request *request, void *agent)
{
    (void)agent;
    pl_http_reply_text(request, 200, "ok");
}

static void serve_readiness(struct pl_http_request *request, void *agent)
{
    const char *problem = pl_agent_not_ready(agent);
    pl_http_reply_text(request, problem ? 503 : 200, problem ?: "ok");
}

static const struct pl_http_route routes[] = {
    { "GET", "/healthz", serve_health },
    { "GET", "/readyz", serve_readiness },
};

int pl_server_new(struct pl_kube *kube, struct pl_agent *agent,
                  const struct pl_server_settings *settings, struct pl_server **ret,
                  struct pl_error *error)
{
    PL_AUTO(pl_server_freep) struct pl_server *server = calloc(1, sizeof(*server));
    if (!server)
        return pl_fail(error, -ENOMEM, "%m");

    struct pl_http_options options = {
        .listen = settings->listen ?: ":9745",
        .routes = routes,
        .route_count = PL_COUNT(routes),
        .context = agent,
    };
    int r = pl_http_server_new(pl_kube_base(kube), &options, &server->http, error);
    if (r < 0)
        return r;
    *ret = PL_MOVE(server);
    return 0;
}

void pl_server_free(struct pl_server *server)
{
    pl_http_server_freep(&server->http);
    free(server);
}
