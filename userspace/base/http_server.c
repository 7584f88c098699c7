#include "base/http_server.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <event2/listener.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/http_connections.h"
#include "base/number.h"
#include "base/text.h"

#define DEFAULT_MAX_BODY_BYTES PL_MIB
#define DEFAULT_TIMEOUT_NS (30 * PL_SECOND)
#define DEFAULT_MAX_CONNECTIONS 256
#define MAX_HEADER_BYTES (32 * PL_KIB)
#define PLAIN_TEXT "text/plain; charset=utf-8"

struct pl_http_server {
    struct evhttp *http;
    int port;
    const struct pl_http_route *routes;
    size_t route_count;
    void *context;
    struct pl_http_connections connections;
    struct pl_http_request *unanswered;
};

struct pl_http_request {
    struct pl_http_server *server;
    struct evhttp_request *http;
    struct evkeyvalq query;
    const char *body;
    size_t body_size;
    bool has_client;
    char client_name[256];
    struct pl_http_request *prev, *next;
};

/* ---- Requests ---- */

const char *pl_http_header(const struct pl_http_request *request, const char *name)
{
    return evhttp_find_header(evhttp_request_get_input_headers(request->http), name);
}

const char *pl_http_query(const struct pl_http_request *request, const char *name)
{
    return evhttp_find_header(&request->query, name);
}

const char *pl_http_body(const struct pl_http_request *request, size_t *ret_size)
{
    *ret_size = request->body_size;
    return request->body;
}

const char *pl_http_client_name(const struct pl_http_request *request)
{
    return request->has_client ? request->client_name : NULL;
}

static void request_free(struct pl_http_request *request)
{
    DL_DELETE(request->server->unanswered, request);
    evhttp_clear_headers(&request->query);
    free(request);
}

/* NULL if the client has gone. */
static struct pl_http_connection *enter(struct pl_http_server *server, struct evhttp_request *http,
                                        enum pl_http_phase phase)
{
    struct pl_http_connection *connection =
        pl_http_connection_find(&server->connections, evhttp_request_get_connection(http));
    if (connection)
        pl_http_connection_enter(connection, phase);
    return connection;
}

static void on_sent(struct evhttp_request *http, void *server)
{
    enter(server, http, PL_HTTP_IDLE);
}

static void send_reply(struct pl_http_request *request, int status, const char *content_type,
                       bool body_is_whole)
{
    struct evhttp_request *http = request->http;
    struct evkeyvalq *headers = evhttp_request_get_output_headers(http);

    struct pl_http_connection *connection = enter(request->server, http, PL_HTTP_SENDING);
    evhttp_request_set_on_complete_cb(http, on_sent, request->server);
    if (!body_is_whole || evhttp_add_header(headers, "Content-Type", content_type) < 0)
        status = HTTP_INTERNAL;
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_send_reply(http, status, NULL, NULL);
    if (connection)
        pl_http_connection_coalesce(connection);
    request_free(request);
}

void pl_http_reply(struct pl_http_request *request, int status, const char *content_type,
                   const char *body, size_t size)
{
    struct evbuffer *output = evhttp_request_get_output_buffer(request->http);
    send_reply(request, status, content_type, size == 0 || evbuffer_add(output, body, size) == 0);
}

void pl_http_reply_text(struct pl_http_request *request, int status, const char *text)
{
    struct evbuffer *output = evhttp_request_get_output_buffer(request->http);
    send_reply(request, status, PLAIN_TEXT, evbuffer_add_printf(output, "%s\n", text) >= 0);
}

void pl_http_reply_json(struct pl_http_request *request, int status, struct pl_json_builder *json)
{
    PL_AUTO(pl_freep) char *text = NULL;

    if (pl_json_finish_text(json, &text) < 0)
        pl_http_reply_text(request, HTTP_INTERNAL, "out of memory");
    else
        pl_http_reply(request, status, "application/json", text, strlen(text));
}

static void identify_client(struct pl_http_request *request)
{
    struct evhttp_connection *connection = evhttp_request_get_connection(request->http);
    SSL *ssl = bufferevent_openssl_get_ssl(evhttp_connection_get_bufferevent(connection));
    X509 *certificate = ssl ? SSL_get0_peer_certificate(ssl) : NULL;

    request->has_client = certificate && SSL_get_verify_result(ssl) == X509_V_OK;
    if (request->has_client)
        X509_NAME_get_text_by_NID(X509_get_subject_name(certificate), NID_commonName,
                                  request->client_name, sizeof(request->client_name));
}

static void route(struct pl_http_request *request, const char *path)
{
    struct pl_http_server *server = request->server;
    enum evhttp_cmd_type command = evhttp_request_get_command(request->http);
    const char *method = command == EVHTTP_REQ_GET    ? "GET"
                         : command == EVHTTP_REQ_POST ? "POST"
                                                      : NULL;
    bool path_is_known = false;

    for (size_t i = 0; i < server->route_count; i++) {
        if (!pl_text_equal(server->routes[i].path, path))
            continue;
        if (pl_text_equal(server->routes[i].method, method)) {
            server->routes[i].handle(request, server->context);
            return;
        }
        path_is_known = true;
    }
    if (path_is_known)
        pl_http_reply_text(request, HTTP_BADMETHOD, "method not allowed");
    else
        pl_http_reply_text(request, HTTP_NOTFOUND, "not found");
}

static void on_request(struct evhttp_request *http, void *context)
{
    struct pl_http_server *server = context;
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(http);
    struct evbuffer *input = evhttp_request_get_input_buffer(http);

    struct pl_http_request *request = calloc(1, sizeof(*request));
    if (!request || !enter(server, http, PL_HTTP_HANDLING)) {
        free(request);
        evhttp_send_error(http, HTTP_SERVUNAVAIL, NULL);
        return;
    }
    request->server = server;
    request->http = http;
    request->body_size = evbuffer_get_length(input);
    request->body = request->body_size ? (const char *)evbuffer_pullup(input, -1) : "";
    identify_client(request);
    DL_APPEND(server->unanswered, request);

    if (evhttp_parse_query_str(evhttp_uri_get_query(uri) ?: "", &request->query) < 0)
        pl_http_reply_text(request, HTTP_BADREQUEST, "the query is not a list of name=value");
    else if (!request->body)
        pl_http_reply_text(request, HTTP_SERVUNAVAIL, "out of memory");
    else
        route(request, evhttp_uri_get_path(uri));
}

/* ---- The server ---- */

PL_DEFINE_CLEANUP(struct addrinfo *, freeaddrinfo)

/* Returns the listening socket, which the server owns. */
static int bind_address(struct pl_http_server *server, struct event_base *base,
                        const struct sockaddr *address, socklen_t size)
{
    struct evconnlistener *listener = evconnlistener_new_bind(
        base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
        SOMAXCONN, address, (int)size);
    if (!listener)
        return -errno;
    if (evhttp_bind_listener(server->http, listener))
        return evconnlistener_get_fd(listener);
    evconnlistener_free(listener);
    return -ENOMEM;
}

static int listen_at(struct pl_http_server *server, struct event_base *base, const char *host,
                     const char *port)
{
    struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
    PL_AUTO(freeaddrinfop) struct addrinfo *address = NULL;
    struct sockaddr_in6 bound = { 0 }; /* the port lies at the same place in both families */
    socklen_t size = sizeof(bound);

    if (getaddrinfo(host, port, &hints, &address) != 0)
        return -EADDRNOTAVAIL;
    int fd = bind_address(server, base, address->ai_addr, address->ai_addrlen);
    if (fd < 0)
        return fd;
    if (setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0 ||
        getsockname(fd, (struct sockaddr *)&bound, &size) < 0)
        return -errno;
    server->port = ntohs(bound.sin6_port);
    return 0;
}

static int listen_at_path(struct pl_http_server *server, struct event_base *base, const char *path,
                          struct pl_error *error)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    struct stat old;

    if (strlen(path) >= sizeof(address.sun_path))
        return pl_fail(error, -ENAMETOOLONG, "cannot listen on %s: %m", path);
    memcpy(address.sun_path, path, strlen(path));
    if (lstat(path, &old) == 0 && S_ISSOCK(old.st_mode))
        unlink(path);

    /* A chmod afterwards would leave a moment in which others could connect. */
    mode_t mask = umask(0177);
    int r = bind_address(server, base, (struct sockaddr *)&address, sizeof(address));
    umask(mask);
    return r < 0 ? pl_fail(error, r, "cannot listen on %s: %m", path) : 0;
}

static int listen_on(struct pl_http_server *server, struct event_base *base, const char *address,
                     struct pl_error *error)
{
    const char *colon = strrchr(address, ':');
    const char *port = colon ? colon + 1 : "";
    if (!*port || port[strspn(port, "0123456789")] || strtol(port, NULL, 10) > UINT16_MAX)
        return pl_fail(error, -EINVAL, "cannot listen on \"%s\": write HOST:PORT or :PORT",
                       address);

    size_t brackets = *address == '[' && colon[-1] == ']';
    PL_AUTO(pl_freep)
    char *host = strndup(address + brackets, (size_t)(colon - address) - 2 * brackets);
    int r = host ? listen_at(server, base, *host ? host : "::", port) : -ENOMEM;
    if (r == -EAFNOSUPPORT && !*host) /* a kernel without IPv6 */
        r = listen_at(server, base, "0.0.0.0", port);
    return r < 0 ? pl_fail(error, r, "cannot listen on %s: %m", address) : 0;
}

int pl_http_server_new(struct event_base *base, const struct pl_http_options *options,
                       struct pl_http_server **ret, struct pl_error *error)
{
    PL_AUTO(pl_http_server_freep) struct pl_http_server *server = calloc(1, sizeof(*server));
    int64_t max_body_bytes = options->max_body_bytes ?: DEFAULT_MAX_BODY_BYTES;
    int r = 0;

    if (!server || !(server->http = evhttp_new(base)))
        return pl_fail(error, -ENOMEM, "%m");
    server->routes = options->routes;
    server->route_count = options->route_count;
    server->context = options->context;
    server->connections = (struct pl_http_connections){
        .timeout_ns = options->timeout_ns ?: DEFAULT_TIMEOUT_NS,
        .max_count = (size_t)(options->max_connections ?: DEFAULT_MAX_CONNECTIONS),
        .max_buffered_bytes = (size_t)(max_body_bytes + 2 * MAX_HEADER_BYTES),
    };
    evhttp_set_max_headers_size(server->http, MAX_HEADER_BYTES);
    evhttp_set_max_body_size(server->http, max_body_bytes);
    evhttp_set_bevcb(server->http, pl_http_connections_accept, &server->connections);
    evhttp_set_gencb(server->http, on_request, server);
    signal(SIGPIPE, SIG_IGN);

    if (options->certificate_file || options->key_file || options->client_ca_file)
        r = pl_tls_server_new(options->certificate_file, options->key_file, options->client_ca_file,
                              &server->connections.tls, error);
    r = r
            ?: (*options->listen == '/' ? listen_at_path : listen_on)(server, base, options->listen,
                                                                      error);
    if (r == 0)
        *ret = PL_MOVE(server);
    return r;
}

void pl_http_server_free(struct pl_http_server *server)
{
    struct pl_http_request *request, *next;

    if (!server)
        return;
    DL_FOREACH_SAFE (server->unanswered, request, next)
        pl_http_reply_text(request, HTTP_SERVUNAVAIL, "shutting down");
    if (server->http)
        evhttp_free(server->http);
    pl_http_connections_done(&server->connections);
    free(server);
}

int pl_http_server_port(const struct pl_http_server *server)
{
    return server->port;
}
