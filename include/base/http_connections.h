/* What evhttp lacks: a bound on the number of connections, and on the time that a whole request or
 * reply may take. Its own timeout restarts with every byte. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/tls_server.h"

struct bufferevent;
struct event_base;
struct evhttp_connection;
struct pl_http_connection;

struct pl_http_connections {
    struct pl_tls_server *tls; /* NULL for plain HTTP */
    int64_t timeout_ns;
    size_t max_count;
    size_t max_buffered_bytes;

    struct pl_http_connection *list; /* the one that has waited longest is first */
    size_t count;
};

enum pl_http_phase {
    PL_HTTP_RECEIVING,
    PL_HTTP_HANDLING, /* has no deadline, and is never displaced */
    PL_HTTP_SENDING,
    PL_HTTP_IDLE,
};

/* For evhttp_set_bevcb(). When it fails, evhttp carries on in plain text, with a connection that
 * pl_http_connection_find() does not know: serve nothing on that one. */
struct bufferevent *pl_http_connections_accept(struct event_base *base, void *connections);
/* Call after evhttp_free(). */
void pl_http_connections_done(struct pl_http_connections *connections);

struct pl_http_connection *pl_http_connection_find(const struct pl_http_connections *connections,
                                                   const struct evhttp_connection *http);
void pl_http_connection_enter(struct pl_http_connection *connection, enum pl_http_phase phase);
/* Joins a small reply's headers and body, which would be two TLS records and wake the client twice.
 */
void pl_http_connection_coalesce(struct pl_http_connection *connection);
