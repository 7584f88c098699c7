#include "support/mock_api.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <string.h>

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/listener.h>
#include <openssl/ssl.h>
#include <utlist.h>

#include "base/number.h"
#include "base/text.h"
#include "support/certificates.h"
#include "support/event_loop.h"

struct mock_connection {
    struct mock_api *mock;
    struct bufferevent *buffers;
    bool closing;
    char held_request[128]; /* how it begins, while its response is kept open */
    struct mock_connection *next;
};

/* Connections come from OpenSSL's allocator, which fail_each_allocation() leaves alone. */
static void connection_free(struct mock_connection *connection)
{
    LL_DELETE(connection->mock->connections, connection);
    bufferevent_free(connection->buffers);
    OPENSSL_free(connection);
}

static void send_chunk(struct mock_connection *connection, const char *body)
{
    struct evbuffer *output = bufferevent_get_output(connection->buffers);

    if (!*body)
        return;
    evbuffer_add_printf(output, "%zx\r\n", strlen(body));
    for (; *body; body++)
        evbuffer_add(output, *body == '\'' ? "\"" : body, 1);
    evbuffer_add_printf(output, "\r\n");
}

static void answer(struct mock_connection *connection, const char *request,
                   const struct mock_reply *reply)
{
    struct evbuffer *output = bufferevent_get_output(connection->buffers);

    if (reply->ending == MOCK_SILENT)
        return;
    evbuffer_add_printf(output, "HTTP/1.1 %d Mock\r\nTransfer-Encoding: chunked\r\n%s%s\r\n",
                        reply->status ?: 200, reply->header ?: "", reply->header ? "\r\n" : "");
    send_chunk(connection, reply->body ?: "{}");
    if (reply->ending == MOCK_HOLD)
        snprintf(connection->held_request, sizeof(connection->held_request), "%s", request);
    if (reply->ending == MOCK_FINISH)
        evbuffer_add_printf(output, "0\r\n\r\n");
    connection->closing = reply->ending == MOCK_CUT;
}

/* The size of the first request, or 0 while some of it is still to come. */
static size_t request_size(struct evbuffer *input)
{
    ssize_t head = evbuffer_search(input, "\r\n\r\n", 4, NULL).pos;
    if (head < 0)
        return 0;
    const char *text = (const char *)evbuffer_pullup(input, head + 4);
    const char *length = memmem(text, head, "Content-Length:", strlen("Content-Length:"));
    size_t size = head + 4 + (length ? strtoul(strchr(length, ':') + 1, NULL, 10) : 0);
    return size <= evbuffer_get_length(input) ? size : 0;
}

static void on_read(struct bufferevent *buffers, void *context)
{
    struct mock_connection *connection = context;
    struct mock_api *mock = connection->mock;
    struct evbuffer *input = bufferevent_get_input(buffers);
    size_t size = request_size(input);

    if (size == 0)
        return;
    assert_true(mock->request_count < MOCK_MAX_REQUESTS);
    size_t index = mock->route ? 0 : mock->request_count++;
    struct mock_request *request = &mock->requests[index];
    *request = (struct mock_request){ .time_ns = pl_monotonic_ns() };
    evbuffer_copyout(input, request->text, pl_min((int64_t)size, sizeof(request->text) - 1));
    evbuffer_drain(input, size);

    X509 *client = SSL_get0_peer_certificate(bufferevent_openssl_get_ssl(buffers));
    if (client)
        X509_NAME_get_text_by_NID(X509_get_subject_name(client), NID_commonName,
                                  request->client_name, sizeof(request->client_name));
    if (mock->route) {
        struct mock_reply routed = mock->route(request->text, mock->route_context);
        answer(connection, request->text, &routed);
        return;
    }
    if (index >= mock->script_size)
        return;
    const struct mock_reply *reply = &mock->script[index];
    if (reply->expect && !strstr(request->text, reply->expect))
        fail_msg("request %zu lacks \"%s\":\n%s", index, reply->expect, request->text);
    answer(connection, request->text, reply);
}

static void on_written(struct bufferevent *buffers, void *context)
{
    struct mock_connection *connection = context;

    if (connection->closing && evbuffer_get_length(bufferevent_get_output(buffers)) == 0)
        connection_free(connection);
}

static void on_event(struct bufferevent *buffers, short what, void *connection)
{
    if (what & (BEV_EVENT_EOF | BEV_EVENT_ERROR))
        connection_free(connection);
}

static void on_accept(struct evconnlistener *listener, int fd, struct sockaddr *peer, int size,
                      void *context)
{
    struct mock_api *mock = context;
    struct mock_connection *connection = OPENSSL_zalloc(sizeof(*connection));

    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    connection->mock = mock;
    connection->buffers = bufferevent_openssl_socket_new(
        mock->base, fd, SSL_new(mock->tls), BUFFEREVENT_SSL_ACCEPTING,
        BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS);
    LL_PREPEND(mock->connections, connection);
    bufferevent_setcb(connection->buffers, on_read, on_written, on_event, connection);
    bufferevent_enable(connection->buffers, EV_READ);
}

int mock_setup(void **state)
{
    struct mock_api *mock = calloc(1, sizeof(*mock));
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    socklen_t size = sizeof(address);

    signal(SIGPIPE, SIG_IGN);
    mock->tls = SSL_CTX_new(TLS_server_method());
    SSL_CTX_use_certificate_chain_file(mock->tls, certificates_file("server.crt"));
    SSL_CTX_use_PrivateKey_file(mock->tls, certificates_file("server.key"), SSL_FILETYPE_PEM);
    SSL_CTX_load_verify_locations(mock->tls, certificates_file("ca.crt"), NULL);
    SSL_CTX_set_verify(mock->tls, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_num_tickets(mock->tls, 0);

    mock->base = event_base_new();
    mock->listener = evconnlistener_new_bind(mock->base, on_accept, mock,
                                             LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, -1,
                                             (struct sockaddr *)&address, sizeof(address));
    getsockname(evconnlistener_get_fd(mock->listener), (struct sockaddr *)&address, &size);
    mock->port = ntohs(address.sin_port);
    *state = mock;
    return 0;
}

int mock_teardown(void **state)
{
    struct mock_api *mock = *state;

    while (mock->connections)
        connection_free(mock->connections);
    evconnlistener_free(mock->listener);
    event_base_loop(mock->base, EVLOOP_NONBLOCK); /* deferred callbacks hold references */
    event_base_free(mock->base);
    SSL_CTX_free(mock->tls);
    free(mock);
    return 0;
}

void mock_play(struct mock_api *mock, const struct mock_reply *script, size_t size)
{
    mock->script = script;
    mock->script_size = size;
    mock->request_count = 0;
}

struct pl_kube_config *mock_config(const struct mock_api *mock)
{
    struct pl_kube_config *config = calloc(1, sizeof(*config));

    config->server = pl_text_format("https://127.0.0.1:%d", mock->port);
    config->authority.file = strdup(certificates_file("ca.crt"));
    return config;
}

struct pl_kube *mock_client(struct mock_api *mock, struct pl_kube_config *config)
{
    struct pl_kube *kube;

    assert_ok(pl_kube_new(mock->base, config ?: mock_config(mock), &kube));
    return kube;
}

void mock_await_requests(struct mock_api *mock, size_t count)
{
    RUN_UNTIL(mock->base, mock->request_count >= count);
}

static struct mock_connection *find_held(const struct mock_api *mock, const char *request)
{
    struct mock_connection *connection = mock->connections;

    while (connection && !strstr(connection->held_request, request))
        connection = connection->next;
    return connection;
}

void mock_push(struct mock_api *mock, const char *request, const char *body)
{
    RUN_UNTIL(mock->base, find_held(mock, request));
    send_chunk(find_held(mock, request), body);
}
