#include "kube/transport.h"

#include <event2/event.h>
#include <uthash.h>

#include "base/cleanup.h"
#include "base/timer.h"

#define MAX_CONNECTIONS 64L

struct socket_watch {
    curl_socket_t fd;
    struct event *event;
    UT_hash_handle hh;
};

struct pl_transport {
    struct event_base *base;
    pl_transfer_done *done;
    CURLM *multi;
    struct event *timer;
    struct socket_watch *sockets;
};

static void drive(struct pl_transport *transport, curl_socket_t fd, int readiness)
{
    int count;

    curl_multi_socket_action(transport->multi, fd, readiness, &count);
    for (CURLMsg *message; (message = curl_multi_info_read(transport->multi, &count));) {
        char *owner;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner);
        transport->done(owner, message->data.result);
    }
}

static void on_ready(evutil_socket_t fd, short what, void *transport)
{
    drive(transport, fd,
          (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static void on_timeout(evutil_socket_t fd, short what, void *transport)
{
    (void)fd, (void)what;
    drive(transport, CURL_SOCKET_TIMEOUT, 0);
}

static void forget_socket(struct pl_transport *transport, struct socket_watch *watch)
{
    HASH_DEL(transport->sockets, watch);
    event_free(watch->event);
    free(watch);
}

/* Never fails, which would abort every transfer for good. If memory runs out the socket goes
 * unwatched, and its transfer ends by its timeout. */
static int watch_socket(CURL *easy, curl_socket_t fd, int what, void *context, void *socket_context)
{
    struct pl_transport *transport = context;
    struct socket_watch *watch;

    (void)easy, (void)socket_context;
    HASH_FIND_INT(transport->sockets, &fd, watch);
    if (watch)
        forget_socket(transport, watch);
    if (what == CURL_POLL_REMOVE || !(watch = calloc(1, sizeof(*watch))))
        return 0;

    int events = (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0);
    watch->fd = fd;
    watch->event =
        event_new(transport->base, fd, (short)(events | EV_PERSIST), on_ready, transport);
    if (watch->event && event_add(watch->event, NULL) == 0)
        HASH_ADD_INT(transport->sockets, fd, watch);
    if (!watch->hh.tbl) {
        pl_event_free(watch->event);
        free(watch);
    }
    return 0;
}

static int set_timer(CURLM *multi, long milliseconds, void *context)
{
    struct pl_transport *transport = context;

    (void)multi;
    if (milliseconds < 0)
        return evtimer_del(transport->timer);
    pl_timer_start(transport->timer, milliseconds * PL_MILLISECOND);
    return 0;
}

int pl_transport_new(struct event_base *base, pl_transfer_done *done, struct pl_transport **ret)
{
    struct pl_transport *transport = calloc(1, sizeof(*transport));
    if (!transport || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        free(transport);
        return -ENOMEM;
    }
    transport->base = base;
    transport->done = done;
    transport->multi = curl_multi_init();
    transport->timer = evtimer_new(base, on_timeout, transport);
    if (!transport->multi || !transport->timer) {
        pl_transport_free(transport);
        return -ENOMEM;
    }
    curl_multi_setopt(transport->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(transport->multi, CURLMOPT_SOCKETDATA, transport);
    curl_multi_setopt(transport->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(transport->multi, CURLMOPT_TIMERDATA, transport);
    pl_transport_allow_lasting(transport, 0);
    *ret = transport;
    return 0;
}

void pl_transport_free(struct pl_transport *transport)
{
    struct socket_watch *watch, *next;

    if (!transport)
        return;
    curl_multi_cleanup(transport->multi);
    HASH_ITER (hh, transport->sockets, watch, next)
        forget_socket(transport, watch);
    pl_event_free(transport->timer);
    free(transport);
    curl_global_cleanup();
}

int pl_transport_add(struct pl_transport *transport, CURL *easy, void *owner)
{
    curl_easy_setopt(easy, CURLOPT_PRIVATE, owner);
    return curl_multi_add_handle(transport->multi, easy) == CURLM_OK ? 0 : -ENOMEM;
}

void pl_transport_allow_lasting(struct pl_transport *transport, long count)
{
    curl_multi_setopt(transport->multi, CURLMOPT_MAX_TOTAL_CONNECTIONS, MAX_CONNECTIONS + count);
}

void pl_transport_remove(struct pl_transport *transport, CURL *easy)
{
    curl_multi_remove_handle(transport->multi, easy);
}
