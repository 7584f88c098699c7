/* build/plimsoll as the extender of 5,000 nodes and 150,000 pods: the time of each call as its
 * client sees it, over mutual TLS, and the process's peak memory. A stand-in serves the lists and
 * accepts binds, since a real API server with that many pods needs a larger machine. The peer is
 * the same HTTPS server sending each body straight back: what the transport and the machine cost.
 */
#include <curl/curl.h>
#include <event2/event.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <event2/buffer.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <netinet/in.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/http_server.h"
#include "base/number.h"
#include "base/text.h"
#include "large_cluster.h"
#include "support/certificates.h"

#define CYCLES 3000
#define PAGE 500

static void write_page(FILE *out, const struct pl_fit_kind *kind, size_t first)
{
    size_t end = first + PAGE < large_count(kind) ? first + PAGE : large_count(kind);
    fputs("{\"metadata\":{\"resourceVersion\":\"1\"", out);
    if (end < large_count(kind))
        fprintf(out, ",\"continue\":\"%zu\"", end);
    fputs("},\"items\":[", out);
    for (size_t i = first; i < end; i++) {
        fputs(i > first ? "," : "", out);
        large_write(out, kind, i);
    }
    fputs("]}", out);
}

static const struct pl_fit_kind *kind_listed_by(const char *uri)
{
    size_t length = strcspn(uri, "?");
    for (size_t i = 0; i < PL_FIT_KIND_COUNT; i++)
        if (strcspn(pl_fit_kinds[i].path, "?") == length &&
            strncmp(pl_fit_kinds[i].path, uri, length) == 0)
            return &pl_fit_kinds[i];
    return NULL;
}

static void serve(struct evhttp_request *request, void *context)
{
    const char *uri = evhttp_request_get_uri(request);
    if (strstr(uri, "watch=")) {
        evhttp_send_reply_start(request, 200, "OK");
        return;
    }
    const struct pl_fit_kind *kind = kind_listed_by(uri);
    const char *token = pl_text_after(strstr(uri, "continue="), "continue=");
    PL_AUTO(pl_freep)
    char *body =
        kind ? WRITTEN(write_page(out, kind, strtoul(token ?: "0", NULL, 10))) : strdup("{}");
    evbuffer_add(evhttp_request_get_output_buffer(request), body, strlen(body));
    evhttp_send_reply(request, 200, "OK", NULL);
}

static int listen_on_loopback(int *ret_port)
{
    struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
    socklen_t size = sizeof(address);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    CHECK(bind(fd, (struct sockaddr *)&address, size) == 0 && listen(fd, 64) == 0);
    CHECK(getsockname(fd, (struct sockaddr *)&address, &size) == 0);
    *ret_port = ntohs(address.sin_port);
    return fd;
}

static pid_t fork_tied(void)
{
    pid_t pid = fork();
    CHECK(pid >= 0);
    if (pid == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    return pid;
}

static void start_api(const char *kubeconfig)
{
    int port;
    PL_AUTO(pl_closep) int fd = listen_on_loopback(&port);
    if (fork_tied() == 0) {
        struct event_base *base = event_base_new();
        struct evhttp *http = evhttp_new(base);
        evhttp_set_gencb(http, serve, NULL);
        CHECK(evhttp_accept_socket(http, fd) == 0);
        _exit(event_base_dispatch(base));
    }
    PL_AUTO(pl_fclosep) FILE *file = fopen(kubeconfig, "we");
    CHECK(file);
    fprintf(file,
            "{current-context: c, contexts: [{name: c, context: {cluster: c}}],\n"
            " clusters: [{name: c, cluster: {server: 'http://127.0.0.1:%d'}}]}\n",
            port);
}

static pid_t start_extender(const char *kubeconfig, int port)
{
    pid_t pid = fork_tied();
    if (pid > 0)
        return pid;
    execl("build/plimsoll", "plimsoll", "extender", "--kubeconfig", kubeconfig, "--log-level",
          "warning", "--listen", pl_text_format("127.0.0.1:%d", port), "--tls-cert-file",
          certificates_file("server.crt"), "--tls-key-file", certificates_file("server.key"),
          "--client-ca-file", certificates_file("ca.crt"), NULL);
    perror("build/plimsoll");
    _exit(EXIT_FAILURE);
}

static void echo(struct pl_http_request *request, void *context)
{
    size_t size;
    const char *body = pl_http_body(request, &size);
    pl_http_reply(request, 200, "application/json", body, size);
}

static pid_t start_echo(int port)
{
    static const struct pl_http_route routes[] = { { "GET", "/readyz", echo },
                                                   { "POST", "/echo", echo } };
    pid_t pid = fork_tied();
    if (pid > 0)
        return pid;
    struct event_base *base = event_base_new();
    struct pl_http_server *server;
    struct pl_http_options options = {
        .listen = pl_text_format("127.0.0.1:%d", port),
        .routes = routes,
        .route_count = PL_COUNT(routes),
        .certificate_file = certificates_file("server.crt"),
        .key_file = certificates_file("server.key"),
        .client_ca_file = certificates_file("ca.crt"),
    };
    CHECK(pl_http_server_new(base, &options, &server, NULL) == 0);
    _exit(event_base_dispatch(base));
}

struct client {
    pid_t server;
    CURL *curl;
    int port;
    struct evbuffer *reply;
    double elapsed_ms;
};

static size_t keep_reply(char *data, size_t size, size_t count, void *reply)
{
    return evbuffer_add(reply, data, size * count) == 0 ? size * count : 0;
}

static bool reply_holds(const struct client *client, const char *text)
{
    return evbuffer_search(client->reply, text, strlen(text), NULL).pos >= 0;
}

/* A GET without a body. Returns whether it succeeded. */
static bool call(struct client *client, const char *path, const char *body)
{
    PL_AUTO(pl_freep) char *url = pl_text_format("https://127.0.0.1:%d/%s", client->port, path);
    curl_easy_setopt(client->curl, CURLOPT_URL, url);
    if (body)
        curl_easy_setopt(client->curl, CURLOPT_POSTFIELDS, body);
    evbuffer_drain(client->reply, SIZE_MAX);
    CHECK(evbuffer_expand(client->reply, PL_MIB) == 0);

    int64_t start_ns = pl_monotonic_ns();
    CURLcode result = curl_easy_perform(client->curl);
    client->elapsed_ms = (double)(pl_monotonic_ns() - start_ns) / PL_MILLISECOND;
    return result == CURLE_OK;
}

static void connect_when_ready(struct client *client)
{
    int64_t start_ns = pl_monotonic_ns();
    client->curl = curl_easy_init();
    client->reply = evbuffer_new();
    CHECK(client->curl && client->reply);
    curl_easy_setopt(client->curl, CURLOPT_WRITEFUNCTION, keep_reply);
    curl_easy_setopt(client->curl, CURLOPT_WRITEDATA, client->reply);
    curl_easy_setopt(client->curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(client->curl, CURLOPT_PROXY, "");
    curl_easy_setopt(client->curl, CURLOPT_CAINFO, certificates_file("ca.crt"));
    curl_easy_setopt(client->curl, CURLOPT_SSLCERT, certificates_file("client.crt"));
    curl_easy_setopt(client->curl, CURLOPT_SSLKEY, certificates_file("client.key"));
    while (!call(client, "readyz", NULL)) {
        CHECK(pl_monotonic_ns() - start_ns < 2 * PL_MINUTE);
        usleep(100000);
    }
}

static void write_offer(FILE *out, size_t cycle)
{
    fputs("{\"Pod\":", out);
    large_write_incoming_pod(out, cycle, cycle % 2);
    fputs(",\"Nodes\":null,\"NodeNames\":[", out);
    for (size_t i = 0; i < LARGE_NODES; i++) {
        fputs(i ? "," : "", out);
        large_write_node_name(out, i);
    }
    fputs("]}", out);
}

static void write_bind(FILE *out, size_t cycle)
{
    fprintf(out,
            "{\"PodName\":\"new-%zu\",\"PodNamespace\":\"default\","
            "\"PodUID\":\"00000003-0000-4000-8000-%012zu\",\"Node\":",
            cycle, cycle);
    large_write_node_name(out, (2 * cycle + 1) % LARGE_NODES);
    fputs("}", out);
}

static double cpu_ms(pid_t pid)
{
    clockid_t clock;
    struct timespec time;
    CHECK(clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &time) == 0);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

struct series {
    const char *verb;
    struct client *client;
    double elapsed_ms[CYCLES];
    double cpu_ms[CYCLES];
};

static void sample(struct series *series, size_t cycle, const char *offer)
{
    double before_ms = cpu_ms(series->client->server);
    CHECK(call(series->client, series->verb, offer));
    CHECK(reply_holds(series->client, "ip-10-0-4999"));
    series->elapsed_ms[cycle] = series->client->elapsed_ms;
    series->cpu_ms[cycle] = cpu_ms(series->client->server) - before_ms;
}

static void print_series(struct series *series)
{
    double *elapsed = series->elapsed_ms;
    printf("%-10s median %.2f ms (%.2f-%.2f), p99 %.2f ms; server's CPU time: median %.2f ms\n",
           series->verb, quantile(elapsed, CYCLES, 0.5), quantile(elapsed, CYCLES, 0),
           quantile(elapsed, CYCLES, 1), quantile(elapsed, CYCLES, 0.99),
           quantile(series->cpu_ms, CYCLES, 0.5));
}

/* Each pod is bound too, so that every filter call finds a node whose totals are out of date. */
static void measure(struct client *extender, struct client *peer)
{
    struct series all[] = { { "filter", extender }, { "prioritize", extender }, { "echo", peer } };
    for (size_t cycle = 0; cycle < CYCLES; cycle++) {
        PL_AUTO(pl_freep) char *offer = WRITTEN(write_offer(out, cycle));
        PL_AUTO(pl_freep) char *bind = WRITTEN(write_bind(out, cycle));
        for (size_t i = 0; i < PL_COUNT(all); i++)
            sample(&all[i], cycle, offer);
        CHECK(call(extender, "bind", bind) && reply_holds(extender, "\"Error\":\"\""));
    }
    printf("%d calls of each, with %d nodes in a call\n", CYCLES, LARGE_NODES);
    for (size_t i = 0; i < PL_COUNT(all); i++)
        print_series(&all[i]);
}

int main(void)
{
    void *directory;
    struct client extender = { 0 }, peer = { 0 };
    CHECK(certificates_setup(&directory) == 0);
    const char *kubeconfig = certificates_file("kubeconfig");
    start_api(kubeconfig);
    close(listen_on_loopback(&peer.port));
    peer.server = start_echo(peer.port);
    connect_when_ready(&peer);

    int64_t start_ns = pl_monotonic_ns();
    close(listen_on_loopback(&extender.port));
    extender.server = start_extender(kubeconfig, extender.port);
    connect_when_ready(&extender);
    printf("ready with %d pods after %.1f s\n", LARGE_PODS,
           (double)(pl_monotonic_ns() - start_ns) / PL_SECOND);
    CHECK(call(&extender, "metrics", NULL));
    CHECK(reply_holds(&extender, "plimsoll_extender_pods 150000\n"));
    measure(&extender, &peer);

    int status;
    struct rusage usage;
    CHECK(kill(extender.server, SIGTERM) == 0);
    CHECK(wait4(extender.server, &status, 0, &usage) > 0 && status == 0);
    printf("peak memory %ld MiB\n", usage.ru_maxrss / PL_KIB);
    return certificates_teardown(&directory);
}
