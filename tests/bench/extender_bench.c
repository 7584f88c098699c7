/* build/plimsoll as the extender of 5,000 nodes and 150,000 pods: the time of each call as its
 * client sees it, over mutual TLS, and the process's peak memory. A stand-in serves the lists and
 * accepts binds, since a real API server with that many pods needs a larger machine. */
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

#include "base/clock.h"
#include "base/number.h"
#include "base/text.h"
#include "large_cluster.h"
#include "support/certificates.h"

#define CYCLES 1000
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

struct client {
    CURL *curl;
    int port;
    char *reply;
    double elapsed_ms;
};

/* A GET without a body. Returns whether it succeeded. */
static bool call(struct client *client, const char *path, const char *body)
{
    PL_AUTO(pl_freep) char *url = pl_text_format("https://127.0.0.1:%d/%s", client->port, path);
    CURLcode result;
    curl_easy_setopt(client->curl, CURLOPT_URL, url);
    if (body)
        curl_easy_setopt(client->curl, CURLOPT_POSTFIELDS, body);
    free(client->reply);
    client->reply = WRITTEN({
        curl_easy_setopt(client->curl, CURLOPT_WRITEDATA, out);
        int64_t start_ns = pl_monotonic_ns();
        result = curl_easy_perform(client->curl);
        client->elapsed_ms = (double)(pl_monotonic_ns() - start_ns) / PL_MILLISECOND;
    });
    return result == CURLE_OK;
}

static void connect_when_ready(struct client *client)
{
    int64_t start_ns = pl_monotonic_ns();
    client->curl = curl_easy_init();
    curl_easy_setopt(client->curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(client->curl, CURLOPT_PROXY, "");
    curl_easy_setopt(client->curl, CURLOPT_CAINFO, certificates_file("ca.crt"));
    curl_easy_setopt(client->curl, CURLOPT_SSLCERT, certificates_file("client.crt"));
    curl_easy_setopt(client->curl, CURLOPT_SSLKEY, certificates_file("client.key"));
    while (!call(client, "readyz", NULL)) {
        CHECK(pl_monotonic_ns() - start_ns < 2 * PL_MINUTE);
        usleep(100000);
    }
    printf("ready after %.1f s\n", (double)(pl_monotonic_ns() - start_ns) / PL_SECOND);
    CHECK(call(client, "metrics", NULL) &&
          strstr(client->reply, "plimsoll_extender_pods 150000\n"));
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

/* Each pod is bound too, so that every filter call finds a node whose totals are out of date. */
static void measure(struct client *client)
{
    static const char *const verbs[] = { "filter", "prioritize" };
    static double samples[2][CYCLES];
    for (size_t cycle = 0; cycle < CYCLES; cycle++) {
        PL_AUTO(pl_freep) char *offer = WRITTEN(write_offer(out, cycle));
        PL_AUTO(pl_freep) char *bind = WRITTEN(write_bind(out, cycle));
        for (size_t verb = 0; verb < 2; verb++) {
            CHECK(call(client, verbs[verb], offer) && strstr(client->reply, "ip-10-0-4999"));
            samples[verb][cycle] = client->elapsed_ms;
        }
        CHECK(call(client, "bind", bind) && strstr(client->reply, "\"Error\":\"\""));
    }
    for (size_t verb = 0; verb < 2; verb++)
        printf("%-10s %d calls of %d nodes: median %.2f ms, p99 %.2f ms\n", verbs[verb], CYCLES,
               LARGE_NODES, quantile(samples[verb], CYCLES, 0.5),
               quantile(samples[verb], CYCLES, 0.99));
}

int main(void)
{
    void *directory;
    struct client client = { 0 };
    CHECK(certificates_setup(&directory) == 0);
    const char *kubeconfig = certificates_file("kubeconfig");
    start_api(kubeconfig);
    close(listen_on_loopback(&client.port));
    pid_t extender = start_extender(kubeconfig, client.port);

    connect_when_ready(&client);
    double idle_ms = cpu_ms(extender);
    measure(&client);
    printf("extender's CPU time for a filter, a prioritize and a bind: %.2f ms\n",
           (cpu_ms(extender) - idle_ms) / CYCLES);

    int status;
    struct rusage usage;
    CHECK(kill(extender, SIGTERM) == 0 && wait4(extender, &status, 0, &usage) > 0 && status == 0);
    printf("peak memory %ld MiB\n", usage.ru_maxrss / PL_KIB);
    return certificates_teardown(&directory);
}
