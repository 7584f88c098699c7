/* Drives libcurl's transfers from a libevent loop. */
#pragma once

#include <curl/curl.h>

struct event_base;
struct pl_transport;

/* `owner` is what was passed to pl_transport_add(). */
typedef void pl_transfer_done(void *owner, CURLcode result);

int pl_transport_new(struct event_base *base, pl_transfer_done *done, struct pl_transport **ret);
/* Remove every transfer first. */
void pl_transport_free(struct pl_transport *transport);

int pl_transport_add(struct pl_transport *transport, CURL *easy, void *owner);
/* Connections are limited, and further transfers queue. These many come on top, for watches. */
void pl_transport_allow_lasting(struct pl_transport *transport, long count);
/* Not from inside one of the transfer's own libcurl callbacks. */
void pl_transport_remove(struct pl_transport *transport, CURL *easy);
