/* An HTTP or HTTPS server on a libevent loop, with bounds on what a client can make it hold. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/json_builder.h"

struct event_base;
struct pl_http_server;
struct pl_http_request;

/* A handler replies exactly once, at once or later. The request and all that was read from it stay
 * valid until then, even if the client goes away. */
struct pl_http_route {
    const char *method; /* "GET" or "POST" */
    const char *path;   /* matched whole. Others get 404, and other methods 405 */
    void (*handle)(struct pl_http_request *request, void *context);
};

struct pl_http_options {
    /* "127.0.0.1:9745", "[::1]:0", ":9745" for all, or the absolute path of a Unix socket that only
     * this user may open. */
    const char *listen;
    const struct pl_http_route *routes; /* not copied */
    size_t route_count;
    void *context;

    /* With a certificate and key, only TLS is spoken. Replaced files are picked up. */
    const char *certificate_file;
    const char *key_file;
    /* A client certificate must then chain to this, but a client may show none, as the kubelet's
     * probes do: a handler that needs one checks pl_http_client_name(). */
    const char *client_ca_file;

    int64_t max_body_bytes;  /* 1 MiB; more gets 413. Headers may take 32 KiB */
    int64_t timeout_ns;      /* 30 s: to send a whole request, and to take a whole reply */
    int64_t max_connections; /* 256; a further one displaces the one that has waited longest */
};

/* Ignores SIGPIPE for the process. */
int pl_http_server_new(struct event_base *base, const struct pl_http_options *options,
                       struct pl_http_server **ret, struct pl_error *error);
/* Frees the requests that are still unanswered. */
void pl_http_server_free(struct pl_http_server *server);
PL_DEFINE_CLEANUP(struct pl_http_server *, pl_http_server_free)
int pl_http_server_port(const struct pl_http_server *server);

/* NULL if absent. Query values are decoded. */
const char *pl_http_header(const struct pl_http_request *request, const char *name);
const char *pl_http_query(const struct pl_http_request *request, const char *name);
/* Not NUL-terminated, and never NULL. */
const char *pl_http_body(const struct pl_http_request *request, size_t *ret_size);
/* The common name of a verified client certificate ("" if it has none), or NULL without one. */
const char *pl_http_client_name(const struct pl_http_request *request);

/* Each of these frees the request. */
void pl_http_reply(struct pl_http_request *request, int status, const char *content_type,
                   const char *body, size_t size);
/* Plain text, with a newline added. */
void pl_http_reply_text(struct pl_http_request *request, int status, const char *text);
/* Finishes the builder; if that fails, the reply is a 500. */
void pl_http_reply_json(struct pl_http_request *request, int status, struct pl_json_builder *json);
