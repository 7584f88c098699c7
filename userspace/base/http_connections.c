#include "base/http_connections.h"

#include <stdlib.h>

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/http.h>
#include <utlist.h>

#include "base/timer.h"

/* Longer than Go's 90 s, so that the client closes first and never posts into a closing socket. */
#define IDLE_TIMEOUT_NS (2 * PL_MINUTE)

struct pl_http_connection {
    struct pl_http_connections *all;
    struct bufferevent *buffers;
    struct evhttp_connection *http; /* NULL until adopted */
    struct event *timer;
    enum pl_http_phase phase;
    struct pl_http_connection *prev, *next;
};

void pl_http_connection_enter(struct pl_http_connection *connection, enum pl_http_phase phase)
{
    struct pl_http_connections *all = connection->all;

    connection->phase = phase;
    DL_DELETE(all->list, connection);
    DL_APPEND(all->list, connection);
    if (phase == PL_HTTP_HANDLING)
        evtimer_del(connection->timer);
    else
        pl_timer_start(connection->timer,
                       phase == PL_HTTP_IDLE ? IDLE_TIMEOUT_NS : all->timeout_ns);
}

void pl_http_connection_coalesce(struct pl_http_connection *connection)
{
    struct evbuffer *output = bufferevent_get_output(connection->buffers);
    size_t size = evbuffer_get_length(output);

    if (size <= SSL3_RT_MAX_PLAIN_LENGTH)
        evbuffer_pullup(output, -1);
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *context)
{
    struct pl_http_connection *connection = context;

    if (change->n_added > 0 && connection->phase == PL_HTTP_IDLE)
        pl_http_connection_enter(connection, PL_HTTP_RECEIVING);
    if (connection->phase != PL_HTTP_HANDLING &&
        evbuffer_get_length(input) > connection->all->max_buffered_bytes)
        pl_timer_start(connection->timer, 0);
}

static void connection_free(struct pl_http_connection *connection)
{
    evbuffer_remove_cb(bufferevent_get_input(connection->buffers), on_input, connection);
    bufferevent_decref(connection->buffers);
    DL_DELETE(connection->all->list, connection);
    connection->all->count--;
    event_free(connection->timer);
    free(connection);
}

static void on_close(struct evhttp_connection *http, void *connection)
{
    (void)http;
    connection_free(connection);
}

static void make_room(struct pl_http_connections *all)
{
    struct pl_http_connection *connection;

    if (all->count <= all->max_count)
        return;
    DL_FOREACH (all->list, connection) {
        if (connection->http && connection->phase != PL_HTTP_HANDLING) {
            evhttp_connection_free(connection->http);
            return;
        }
    }
}

/* libevent 2.1 has no hook for a new connection, but makes it the argument of the callbacks that it
 * installs on our bufferevent. If it has given up on the connection, it has cleared them. */
static void adopt(struct pl_http_connection *connection)
{
    void *http = NULL;

    bufferevent_getcb(connection->buffers, NULL, NULL, NULL, &http);
    if (!http) {
        connection_free(connection);
        return;
    }
    connection->http = http;
    evhttp_connection_set_closecb(http, on_close, connection);
    pl_http_connection_enter(connection, PL_HTTP_RECEIVING);
    if (evbuffer_add_cb(bufferevent_get_input(connection->buffers), on_input, connection))
        make_room(connection->all);
    else
        evhttp_connection_free(http);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct pl_http_connection *connection = context;

    (void)fd, (void)what;
    if (connection->http)
        evhttp_connection_free(connection->http);
    else
        adopt(connection);
}

static struct bufferevent *new_buffers(struct event_base *base, struct pl_tls_server *tls)
{
    if (!tls)
        return bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    SSL *ssl = pl_tls_server_accept(tls);
    return ssl ? bufferevent_openssl_socket_new(base, -1, ssl, BUFFEREVENT_SSL_ACCEPTING,
                                                BEV_OPT_CLOSE_ON_FREE)
               : NULL;
}

struct bufferevent *pl_http_connections_accept(struct event_base *base, void *connections)
{
    struct pl_http_connections *all = connections;
    struct pl_http_connection *connection = calloc(1, sizeof(*connection));

    if (!connection)
        return NULL;
    connection->timer = evtimer_new(base, on_timer, connection);
    connection->buffers = connection->timer ? new_buffers(base, all->tls) : NULL;
    if (!connection->buffers) {
        pl_event_free(connection->timer);
        free(connection);
        return NULL;
    }
    connection->all = all;
    bufferevent_incref(connection->buffers);
    DL_APPEND(all->list, connection);
    all->count++;
    event_active(connection->timer, EV_TIMEOUT, 0); /* runs before the socket is first polled */
    return connection->buffers;
}

void pl_http_connections_done(struct pl_http_connections *connections)
{
    struct pl_http_connection *connection, *next;

    DL_FOREACH_SAFE (connections->list, connection, next)
        connection_free(connection);
    pl_tls_server_free(connections->tls);
}

struct pl_http_connection *pl_http_connection_find(const struct pl_http_connections *connections,
                                                   const struct evhttp_connection *http)
{
    struct pl_http_connection *connection;

    DL_FOREACH (connections->list, connection)
        if (http && connection->http == http)
            break;
    return connection;
}
