#include "kube/client.h"

#include <string.h>

#include <event2/buffer.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/timer.h"
#include "kube/backoff.h"
#include "kube/transfer.h"
#include "kube/transport.h"

#define DEFAULT_TIMEOUT_NS (30 * PL_SECOND)
#define MAX_BODY_BYTES (256 * PL_MIB)
#define MAX_MESSAGE_BYTES 480
#define STARTUP_NS PL_MINUTE /* outlasts the longest backoff, which may hide the start itself */

struct pl_kube {
    struct event_base *base;
    bool owns_base;
    struct pl_kube_config *config;
    struct pl_credentials credentials;
    struct pl_transport *transport;
    struct pl_kube_call *calls;
    long stream_count;
    int64_t starting_until_ns;
    struct pl_kube_counters counters;
};

struct pl_kube_call {
    struct pl_kube *kube;
    struct pl_kube_request request; /* its strings are the call's own */
    pl_kube_done *done;
    void *context;
    struct pl_kube_call **slot;

    /* Starts an attempt, gives up on a stream whose headers are late, or frees a cancelled call.
     * None of these may happen inside a libcurl callback, where callers can be. */
    struct event *timer;
    bool cancelled;
    bool reauthenticated;
    struct pl_backoff backoff;

    struct pl_transfer transfer;
    uint64_t credentials_version;
    struct evbuffer *body;
    bool streaming;
    int receive_error;

    struct pl_kube_call *prev, *next;
};

static void end_attempt(struct pl_kube_call *call)
{
    if (call->transfer.easy)
        pl_transport_remove(call->kube->transport, call->transfer.easy);
    pl_transfer_clear(&call->transfer);
    if (call->body)
        evbuffer_drain(call->body, evbuffer_get_length(call->body));
    call->streaming = false;
    call->receive_error = 0;
}

static void release_slot(struct pl_kube_call *call)
{
    if (call->slot && *call->slot == call)
        *call->slot = NULL;
    call->slot = NULL;
}

static void call_free(struct pl_kube_call *call)
{
    end_attempt(call);
    DL_DELETE(call->kube->calls, call);
    call->kube->stream_count -= call->request.stream != NULL;
    pl_event_free(call->timer);
    if (call->body)
        evbuffer_free(call->body);
    free((char *)call->request.method);
    free((char *)call->request.path);
    free((char *)call->request.body);
    free((char *)call->request.content_type);
    free((char *)call->request.accept);
    free((char *)call->request.header);
    free(call);
}

PL_DEFINE_CLEANUP(struct pl_kube_call *, call_free)

static void deliver(struct pl_kube_call *call, const struct pl_kube_response *response)
{
    release_slot(call);
    if (call->done)
        call->done(response, call->context);
    else if (response->error < 0)
        pl_warn("%s %s: %s", call->request.method, call->request.path, response->message);
    call_free(call);
}

static int error_of_status(int status)
{
    switch (status) {
    case 401:
    case 403:
        return -EACCES;
    case 404:
        return -ENOENT;
    case 409:
        return -EEXIST;
    case 410:
        return -ESTALE;
    case 429:
        return -EBUSY;
    default:
        return status / 100 == 2 ? 0 : status / 100 == 4 ? -EINVAL : -EREMOTEIO;
    }
}

static int error_of_transfer(CURLcode result)
{
    switch (result) {
    case CURLE_OPERATION_TIMEDOUT:
        return -ETIMEDOUT;
    case CURLE_COULDNT_CONNECT:
        return -ECONNREFUSED;
    case CURLE_OUT_OF_MEMORY:
        return -ENOMEM;
    default:
        return -EIO;
    }
}

static int status_of(const struct pl_kube_call *call)
{
    long status = 0;
    curl_easy_getinfo(call->transfer.easy, CURLINFO_RESPONSE_CODE, &status);
    return (int)status;
}

static void count(struct pl_kube_counters *counters, int status)
{
    counters->unauthorized_errors_total += status == 401 || status == 403;
    counters->throttled_errors_total += status == 429;
    counters->server_errors_total += status >= 500;
}

static bool has_new_credentials(struct pl_kube_call *call)
{
    struct pl_kube *kube = call->kube;

    if (kube->credentials.version == call->credentials_version)
        pl_credentials_expire(&kube->credentials);
    return pl_credentials_refresh(&kube->credentials, kube->config, NULL) == 0 &&
           kube->credentials.version != call->credentials_version;
}

/* The wait before repeating the request, or -1 if this response is final. A write that may have
 * reached the server is repeated only if its sender says that this is safe. */
static int64_t repeat_delay_ns(struct pl_kube_call *call, const struct pl_kube_response *response,
                               bool hopeless)
{
    if (response->status == 401 && !call->reauthenticated) {
        call->reauthenticated = true;
        return has_new_credentials(call) ? 0 : -1;
    }
    bool passing = response->status >= 500 || (response->status == 0 && !hopeless);
    bool repeatable = response->status == 429 || response->premature ||
                      (passing && call->request.idempotent && !call->streaming);
    if (!repeatable || call->request.retries <= 0)
        return -1;
    call->request.retries--;
    return pl_backoff_next(&call->backoff, response->retry_after_ns);
}

static void conclude(struct pl_kube_call *call, const struct pl_kube_response *response,
                     bool hopeless)
{
    int64_t delay_ns = repeat_delay_ns(call, response, hopeless);
    if (delay_ns < 0) {
        deliver(call, response);
        return;
    }
    end_attempt(call);
    pl_timer_start(call->timer, delay_ns);
}

static void fail(struct pl_kube_call *call, int error, const char *message, bool hopeless)
{
    struct pl_kube_response response = { .error = error, .message = message, .body = "" };
    conclude(call, &response, hopeless);
}

static void fail_transfer(struct pl_kube_call *call, CURLcode result)
{
    struct pl_error cause;

    if (call->receive_error < 0) {
        fail(call, call->receive_error, strerror(-call->receive_error), true);
        return;
    }
    call->kube->counters.transport_errors_total++;
    if (!call->streaming) /* load balancers cut the watches of a healthy server too */
        call->kube->starting_until_ns = pl_monotonic_ns() + STARTUP_NS;
    pl_error_set(&cause, 0, "no answer from %s: %s", call->kube->config->server,
                 *call->transfer.problem ? call->transfer.problem : curl_easy_strerror(result));
    fail(call, error_of_transfer(result), cause.text, result == CURLE_PEER_FAILED_VERIFICATION);
}

static int read_body(struct pl_kube_call *call, struct pl_kube_response *response, pl_json **json)
{
    response->body_size = evbuffer_get_length(call->body);
    if (evbuffer_add(call->body, "", 1) < 0)
        return -ENOMEM;
    response->body = (const char *)evbuffer_pullup(call->body, -1);
    if (!response->body ||
        pl_json_parse(response->body, response->body_size, json, NULL) == -ENOMEM)
        return -ENOMEM;
    response->json = *json;
    return 0;
}

static int64_t retry_after_ns(const struct pl_kube_call *call)
{
    curl_off_t seconds = 0;
    curl_easy_getinfo(call->transfer.easy, CURLINFO_RETRY_AFTER, &seconds);
    return pl_min(pl_max(seconds, 0), PL_HOUR / PL_SECOND) * PL_SECOND;
}

static void on_transfer_done(void *owner, CURLcode result)
{
    struct pl_kube_call *call = owner;
    struct pl_error cause = { "" };
    struct pl_kube_response response = { .message = cause.text };
    PL_AUTO(pl_json_freep) pl_json *json = NULL;

    if (call->cancelled)
        return;
    if (result == CURLE_OK)
        call->receive_error = read_body(call, &response, &json);
    if (result != CURLE_OK || call->receive_error < 0) {
        fail_transfer(call, result);
        return;
    }
    response.status = status_of(call);
    response.error = error_of_status(response.status);
    response.retry_after_ns = retry_after_ns(call);
    response.premature =
        response.status == 403 && pl_monotonic_ns() < call->kube->starting_until_ns;
    count(&call->kube->counters, response.status);
    if (response.error < 0) {
        const char *message = pl_json_string_or(json, "message", response.body);
        int size = (int)pl_min(MAX_MESSAGE_BYTES, (int64_t)strcspn(message, "\r\n"));
        bool needs_renewal = response.status == 401 && call->kube->config->has_id_token;
        pl_error_set(&cause, 0, "%.*s (HTTP %d)%s", size, message, response.status,
                     needs_renewal ? "; run any kubectl command to renew the id-token" : "");
    }
    conclude(call, &response, false);
}

static size_t on_body(char *bytes, size_t one, size_t size, void *context)
{
    struct pl_kube_call *call = context;

    (void)one;
    if (call->cancelled)
        return CURL_WRITEFUNC_ERROR;
    if (call->streaming)
        call->receive_error = call->request.stream(bytes, size, call->context);
    else if (evbuffer_get_length(call->body) + size > MAX_BODY_BYTES)
        call->receive_error = -EMSGSIZE;
    else if (evbuffer_add(call->body, bytes, size) < 0)
        call->receive_error = -ENOMEM;
    return call->receive_error < 0 ? CURL_WRITEFUNC_ERROR : size;
}

static size_t on_stream_header(char *line, size_t one, size_t size, void *context)
{
    struct pl_kube_call *call = context;
    bool last = *line == '\r' || *line == '\n';

    if (call->cancelled || !last || error_of_status(status_of(call)) < 0)
        return size;
    evtimer_del(call->timer);
    call->streaming = true;
    return on_body(line, one, 0, call) == 0 ? size : CURL_WRITEFUNC_ERROR;
}

static int start_attempt(struct pl_kube_call *call, struct pl_error *error)
{
    struct pl_kube *kube = call->kube;

    int r = pl_credentials_refresh(&kube->credentials, kube->config, error)
                ?: pl_transfer_prepare(&call->transfer, kube->config, &kube->credentials,
                                       &call->request, error);
    if (r < 0)
        return r;
    call->credentials_version = kube->credentials.version;
    curl_easy_setopt(call->transfer.easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(call->transfer.easy, CURLOPT_WRITEDATA, call);
    if (call->request.stream) {
        curl_easy_setopt(call->transfer.easy, CURLOPT_HEADERFUNCTION, on_stream_header);
        curl_easy_setopt(call->transfer.easy, CURLOPT_HEADERDATA, call);
        event_base_update_cache_time(kube->base); /* a plugin may have taken long */
        pl_timer_start(call->timer, DEFAULT_TIMEOUT_NS);
    }
    kube->counters.requests_total++;
    pl_transport_allow_lasting(kube->transport, kube->stream_count);
    r = pl_transport_add(kube->transport, call->transfer.easy, call);
    return r < 0 ? pl_fail(error, r, "%m") : 0;
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct pl_kube_call *call = context;
    struct pl_error error;

    (void)fd, (void)what;
    if (call->cancelled) {
        call_free(call);
    } else if (call->transfer.easy) {
        fail_transfer(call, CURLE_OPERATION_TIMEDOUT);
    } else {
        int r = start_attempt(call, &error);
        /* These codes would read as the server's word that an object is missing or in conflict. */
        if (r < 0)
            fail(call, r == -ENOMEM ? r : -EIO, error.text, true);
    }
}

static int copy_request(struct pl_kube_request *to, const struct pl_kube_request *from)
{
    to->timeout_ns = from->timeout_ns ?: DEFAULT_TIMEOUT_NS;
    to->retries = from->retries;
    to->idempotent = from->idempotent || !from->method || pl_text_equal(from->method, "GET");
    return pl_text_assign((char **)&to->method, from->method ?: "GET")
               ?: pl_text_assign((char **)&to->path, from->path)
               ?: pl_text_assign((char **)&to->body, from->body)
               ?: pl_text_assign((char **)&to->content_type, from->content_type ?: "application/json")
               ?: pl_text_assign((char **)&to->accept, from->accept ?: "application/json")
               ?: pl_text_assign((char **)&to->header, from->header);
}

int pl_kube_send(struct pl_kube *kube, const struct pl_kube_request *request, pl_kube_done *done,
                 void *context, struct pl_kube_call **slot)
{
    if (!request->path)
        return -ENOMEM;
    if (request->path[0] != '/')
        return -EINVAL;
    PL_AUTO(call_freep) struct pl_kube_call *call = calloc(1, sizeof(*call));
    if (!call)
        return -ENOMEM;
    *call = (struct pl_kube_call){ .kube = kube, .done = done, .context = context, .slot = slot };
    call->request.stream = request->stream;
    kube->stream_count += request->stream != NULL;
    DL_APPEND(kube->calls, call);
    call->timer = evtimer_new(kube->base, on_timer, call);
    call->body = evbuffer_new();
    if (!call->timer || !call->body || copy_request(&call->request, request) < 0)
        return -ENOMEM;

    pl_timer_start(call->timer, 0);
    if (slot)
        *slot = call;
    (void)PL_MOVE(call);
    return 0;
}

void pl_kube_cancel(struct pl_kube_call **slot)
{
    struct pl_kube_call *call = *slot;

    if (!call)
        return;
    call->slot = NULL;
    call->cancelled = true;
    pl_timer_start(call->timer, 0);
    *slot = NULL;
}

int pl_kube_new(struct event_base *base, struct pl_kube_config *config, struct pl_kube **ret)
{
    PL_AUTO(pl_kube_freep) struct pl_kube *kube = calloc(1, sizeof(*kube));
    if (!kube) {
        pl_kube_config_free(config);
        return -ENOMEM;
    }
    kube->config = config;
    kube->owns_base = !base;
    kube->base = base ?: event_base_new();
    if (!kube->base || pl_transport_new(kube->base, on_transfer_done, &kube->transport) < 0)
        return -ENOMEM;
    *ret = PL_MOVE(kube);
    return 0;
}

int pl_kube_open(struct event_base *base, const struct pl_kube_choice *choice, struct pl_kube **ret,
                 struct pl_error *error)
{
    struct pl_kube_config *config = NULL;

    int r = pl_kube_config_load(choice, &config, error);
    if (r < 0)
        return r;
    r = pl_kube_new(base, config, ret);
    return r < 0 ? pl_fail(error, r, "%m") : 0;
}

void pl_kube_free(struct pl_kube *kube)
{
    struct pl_kube_call *call, *next;

    if (!kube)
        return;
    DL_FOREACH_SAFE (kube->calls, call, next)
        call_free(call);
    pl_transport_free(kube->transport);
    pl_credentials_done(&kube->credentials);
    pl_kube_config_free(kube->config);
    if (kube->owns_base && kube->base)
        event_base_free(kube->base);
    free(kube);
}

struct event_base *pl_kube_base(const struct pl_kube *kube)
{
    return kube->base;
}

const struct pl_kube_config *pl_kube_config_of(const struct pl_kube *kube)
{
    return kube->config;
}

const char *pl_kube_namespace(const struct pl_kube *kube)
{
    return kube->config->namespace;
}

struct pl_kube_counters pl_kube_counters(const struct pl_kube *kube)
{
    return kube->counters;
}

void pl_kube_count_relist(struct pl_kube *kube)
{
    kube->counters.relists_total++;
}
