#include "base/http_server.h"

#include <arpa/inet.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/text.h"
#include "kube/client.h"
#include "support/allocation.h"
#include "support/certificates.h"
#include "support/contents.h"
#include "support/event_loop.h"

struct fixture {
    struct event_base *base;
    struct pl_http_server *server;
    struct pl_http_request *deferred;
    int served;
};

static void echo(struct pl_http_request *request, void *context)
{
    struct pl_json_builder json = { 0 };
    size_t size;

    ((struct fixture *)context)->served++;
    pl_http_body(request, &size);
    pl_json_open_object(&json, NULL);
    pl_json_add_integer(&json, "size", (int64_t)size);
    pl_json_add_string(&json, "query", pl_http_query(request, "q"));
    pl_json_add_string(&json, "header", pl_http_header(request, "x-test"));
    pl_json_add_string(&json, "client", pl_http_client_name(request));
    pl_http_reply_json(request, 200, &json);
}

static void defer(struct pl_http_request *request, void *fixture)
{
    ((struct fixture *)fixture)->deferred = request;
}

static const struct pl_http_route routes[] = { { "POST", "/echo", echo },
                                               { "GET", "/later", defer } };

static int setup(void **state)
{
    struct fixture *fixture = *state = calloc(1, sizeof(*fixture));
    fixture->base = event_base_new();
    return 0;
}

static int teardown(void **state)
{
    struct fixture *fixture = *state;

    pl_http_server_free(fixture->server);
    event_base_free(fixture->base);
    free(fixture);
    return 0;
}

static void serve(struct fixture *fixture, struct pl_http_options options)
{
    options.listen = "127.0.0.1:0";
    options.routes = routes;
    options.route_count = PL_COUNT(routes);
    options.context = fixture;
    assert_ok(pl_http_server_new(fixture->base, &options, &fixture->server, NULL));
}

/* ---- A client that sends exactly what it is told ---- */

struct peer {
    int fd;
    char received[4096];
    size_t size;
    bool closed;
};

static void peer_done(struct peer *peer)
{
    pl_closep(&peer->fd);
}

static void say(struct peer *peer, const char *text)
{
    (void)send(peer->fd, text, strlen(text), MSG_NOSIGNAL | MSG_DONTWAIT);
}

static struct peer dial(struct fixture *fixture, const char *text)
{
    struct sockaddr_in address = { AF_INET,
                                   htons(pl_http_server_port(fixture->server)),
                                   { htonl(INADDR_LOOPBACK) } };
    struct peer peer = { .fd = socket(AF_INET, SOCK_STREAM, 0) };

    assert_ok(connect(peer.fd, (struct sockaddr *)&address, sizeof(address)));
    say(&peer, text);
    return peer;
}

static struct peer *hear(struct peer *peer)
{
    ssize_t size = recv(peer->fd, peer->received + peer->size,
                        sizeof(peer->received) - 1 - peer->size, MSG_DONTWAIT);

    peer->closed |= size == 0 || (size < 0 && errno != EAGAIN);
    peer->size += size > 0 ? size : 0;
    return peer;
}

#define PEER(name, text) PL_AUTO(peer_done) struct peer name = dial(fixture, (text))
#define AWAIT_TEXT(peer, text) RUN_UNTIL(fixture->base, strstr(hear(&(peer))->received, (text)))
#define ECHO "POST /echo HTTP/1.1\r\nContent-Length: 0\r\n\r\n"
#define LATER "GET /later HTTP/1.1\r\n\r\n"

static void requests_are_routed_and_bounded(void **state)
{
    static const char *const cases[][2] = {
        { "POST /echo?q=a%20b HTTP/1.1\r\nX-Test: h\r\nContent-Length: 4\r\n\r\nbody",
          "{\"size\":4,\"query\":\"a b\",\"header\":\"h\"}" },
        { "GET /echo HTTP/1.1\r\n\r\n", "HTTP/1.1 405" },
        { "GET /echo/ HTTP/1.1\r\n\r\n", "HTTP/1.1 404" },
        { "GET /later?&= HTTP/1.1\r\n\r\n", "HTTP/1.1 400" },
        { "POST /echo HTTP/1.1\r\nContent-Length: 5\r\n\r\n", "HTTP/1.1 413" },
        { "POST /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n5\r\n", "HTTP/1.1 413" },
    };
    struct fixture *fixture = *state;

    serve(fixture, (struct pl_http_options){ .max_body_bytes = 4 });
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        PEER(peer, cases[i][0]);
        AWAIT_TEXT(peer, cases[i][1]);
    }
    assert_int_equal(fixture->served, 1);
}

static void endless_lines_are_cut_off(void **state)
{
    static const char *const starts[] = {
        "POST /echo HTTP/1.1\r\nX: ", "POST /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
    };
    struct fixture *fixture = *state;
    char filler[4096] = "";

    memset(filler, '0', sizeof(filler) - 1);
    serve(fixture, (struct pl_http_options){ .max_body_bytes = 4, .timeout_ns = PL_HOUR });
    for (size_t i = 0; i < PL_COUNT(starts); i++) {
        PEER(peer, starts[i]);
        RUN_UNTIL(fixture->base, (say(&peer, filler), hear(&peer)->closed));
    }
    assert_int_equal(fixture->served, 0);
}

static void a_trickling_request_runs_out_of_time_but_a_slow_handler_does_not(void **state)
{
    struct fixture *fixture = *state;

    serve(fixture, (struct pl_http_options){ .timeout_ns = PL_SECOND });
    PEER(patient, LATER);
    RUN_UNTIL(fixture->base, fixture->deferred);
    PEER(trickler, "POST /echo HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n");
    RUN_UNTIL(fixture->base, (say(&trickler, "x"), hear(&trickler)->closed));

    say(&patient, ECHO);
    event_base_loop(fixture->base, EVLOOP_NONBLOCK);
    pl_http_reply_text(fixture->deferred, 200, "at last");
    AWAIT_TEXT(patient, "at last\nHTTP/1.1 200");
    assert_int_equal(fixture->served, 1);
}

static void a_deferred_request_outlives_its_client(void **state)
{
    struct fixture *fixture = *state;

    serve(fixture, (struct pl_http_options){ 0 });
    PEER(gone, "GET /later?q=kept HTTP/1.1\r\n\r\n");
    RUN_UNTIL(fixture->base, fixture->deferred);
    peer_done(&gone);
    PEER(other, ECHO);
    AWAIT_TEXT(other, "size");
    assert_string_equal(pl_http_query(fixture->deferred, "q"), "kept");
    pl_http_reply_text(PL_MOVE(fixture->deferred), 200, "too late");

    say(&other, LATER); /* left for pl_http_server_free() */
    RUN_UNTIL(fixture->base, fixture->deferred);
}

static void idle_connections_cannot_keep_a_client_out(void **state)
{
    struct fixture *fixture = *state;

    serve(fixture, (struct pl_http_options){ .max_connections = 2, .timeout_ns = PL_HOUR });
    PEER(busy, LATER);
    RUN_UNTIL(fixture->base, fixture->deferred);
    PEER(idler, "GET");
    PEER(newcomer, ECHO);
    AWAIT_TEXT(newcomer, "size");
    RUN_UNTIL(fixture->base, hear(&idler)->closed);
    assert_false(hear(&busy)->closed);
}

/* The client name that the handler saw, "anonymous", or "refused". */
static const char *call_over_tls(struct fixture *fixture, const char *authority,
                                 const char *certificate, const char *key)
{
    static char name[64];
    struct pl_kube_config *config = calloc(1, sizeof(*config));
    struct pl_kube_request request = { .method = "POST", .path = "/echo", .body = "{}" };
    PL_AUTO(pl_kube_freep) struct pl_kube *kube = NULL;
    PL_AUTO(pl_json_freep) pl_json *answer = NULL;

    config->server = pl_text_format("https://127.0.0.1:%d", pl_http_server_port(fixture->server));
    config->authority.file = strdup(certificates_file(authority));
    config->certificate.file = certificate ? strdup(certificates_file(certificate)) : NULL;
    config->key.file = key ? strdup(certificates_file(key)) : NULL;
    assert_ok(pl_kube_new(fixture->base, config, &kube));
    if (pl_kube_do(kube, &request, &answer, NULL) < 0)
        return "refused";
    snprintf(name, sizeof(name), "%s", pl_json_string_or(answer, "client", "anonymous"));
    return name;
}

static struct pl_http_options tls_options(const char *certificate, const char *key)
{
    return (struct pl_http_options){ .listen = "127.0.0.1:0",
                                     .certificate_file = certificates_file(certificate),
                                     .key_file = certificates_file(key),
                                     .client_ca_file = certificates_file("ca.crt") };
}

static void tls_names_only_verified_clients_and_speaks_no_plain_text(void **state)
{
    struct fixture *fixture = *state;

    serve(fixture, tls_options("server.crt", "server.key"));
    assert_string_equal(call_over_tls(fixture, "ca.crt", "client.crt", "client.key"),
                        "test-client");
    assert_string_equal(call_over_tls(fixture, "ca.crt", NULL, NULL), "anonymous");
    assert_string_equal(call_over_tls(fixture, "ca.crt", "stranger.crt", "stranger.key"),
                        "refused");
    PEER(plain, ECHO);
    RUN_UNTIL(fixture->base, hear(&plain)->closed);
    assert_int_equal(fixture->served, 2);
}

static int allocations_fail_during_a_plain_request(void *context)
{
    struct fixture *fixture = context;
    PEER(plain, ECHO);

    RUN_UNTIL(fixture->base, hear(&plain)->closed);
    assert_int_equal(fixture->served, 0);
    return 0;
}

static void a_failed_allocation_opens_no_way_round_tls(void **state)
{
    serve(*state, tls_options("server.crt", "server.key"));
    fail_each_allocation(allocations_fail_during_a_plain_request, *state);
}

static void point(const char *link, const char *target)
{
    unlink(certificates_file(link));
    assert_ok(symlink(target, certificates_file(link)));
}

static void a_renewed_certificate_is_picked_up_once_it_is_whole(void **state)
{
    struct fixture *fixture = *state;

    point("tls.crt", "server.crt");
    point("tls.key", "server.key");
    serve(fixture, tls_options("tls.crt", "tls.key"));
    point("tls.crt", "stranger.crt");
    assert_string_equal(call_over_tls(fixture, "ca.crt", NULL, NULL), "anonymous");
    point("tls.key", "stranger.key");
    assert_string_equal(call_over_tls(fixture, "stranger.crt", NULL, NULL), "anonymous");
}

static void a_unix_socket_is_private_and_replaces_only_a_socket(void **state)
{
    struct fixture *fixture = *state;
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    struct pl_http_options options = { certificates_file("ca.crt"), routes, PL_COUNT(routes),
                                       fixture };
    PL_AUTO(peer_done) struct peer peer = { .fd = socket(AF_UNIX, SOCK_STREAM, 0) };
    struct stat status;

    assert_int_equal(pl_http_server_new(fixture->base, &options, &fixture->server, NULL),
                     -EADDRINUSE);
    snprintf(address.sun_path, sizeof(address.sun_path), "%s", certificates_file("socket"));
    options.listen = address.sun_path;
    assert_ok(pl_http_server_new(fixture->base, &options, &fixture->server, NULL));
    pl_http_server_free(fixture->server);
    assert_ok(pl_http_server_new(fixture->base, &options, &fixture->server, NULL));

    assert_ok(stat(options.listen, &status));
    assert_int_equal(status.st_mode & 0777, 0600);
    assert_ok(connect(peer.fd, (struct sockaddr *)&address, sizeof(address)));
    say(&peer, ECHO);
    AWAIT_TEXT(peer, "size");
}

static void bad_settings_are_named(void **state)
{
    struct fixture *fixture = *state;
    const struct {
        struct pl_http_options options;
        const char *cause;
    } cases[] = {
        { { .listen = "9745" }, "write HOST:PORT" },
        { { .listen = "127.0.0.1:70000" }, "write HOST:PORT" },
        { { .listen = "127.0.0.1:0", .client_ca_file = "ca.crt" }, "a certificate and its key" },
        { tls_options("gone.crt", "server.key"), "gone.crt as the TLS certificate: No such file" },
        { tls_options("server.crt", "client.key"), "client.key as the TLS key" },
    };

    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        struct pl_error error;
        assert_int_equal(
            pl_http_server_new(fixture->base, &cases[i].options, &fixture->server, &error),
            -EINVAL);
        assert_holds(error.text, cases[i].cause);
    }
}

#define SERVED(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SERVED(requests_are_routed_and_bounded),
        SERVED(endless_lines_are_cut_off),
        SERVED(a_trickling_request_runs_out_of_time_but_a_slow_handler_does_not),
        SERVED(a_deferred_request_outlives_its_client),
        SERVED(idle_connections_cannot_keep_a_client_out),
        SERVED(tls_names_only_verified_clients_and_speaks_no_plain_text),
        SERVED(a_failed_allocation_opens_no_way_round_tls),
        SERVED(a_renewed_certificate_is_picked_up_once_it_is_whole),
        SERVED(a_unix_socket_is_private_and_replaces_only_a_socket),
        SERVED(bad_settings_are_named),
    };
    return cmocka_run_group_tests(tests, certificates_setup, certificates_teardown);
}
