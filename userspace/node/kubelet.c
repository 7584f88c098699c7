#include "node/kubelet.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "base/timer.h"
#include "node/kubelet_key.h"

/* The kubelet caches its checks of our token, so a question costs the API server next to nothing.
 */
#define PERIOD_NS (10 * PL_SECOND)
#define TIMEOUT_NS (10 * PL_SECOND)
/* An answer outlasts this many failures, so that a restart of the kubelet does not blank it. */
#define FAILURES_FORGIVEN 12
#define OVERRIDE_FLAG "--eviction-thresholds"

struct pl_kubelet {
    struct pl_kubelet_options options;
    struct pl_kube *api;
    struct pl_threshold overrides[PL_SIGNAL_COUNT];
    struct pl_kubelet_state state;

    struct event *timer;
    char *server;
    struct pl_kube *client; /* a new one for each question: the address and the key can change */
    struct pl_kube_call *call;
    bool pins_key;        /* in place of verifying with the cluster's authority */
    bool tried_other_way; /* in this attempt */
    int failures_left;    /* until the last answer is dropped */
};

static void set_config(struct pl_kubelet *kubelet, const struct pl_kubelet_config *config)
{
    kubelet->state.config = *config;
    pl_thresholds_override(&kubelet->state.config.thresholds, kubelet->overrides);
}

static void forget_thresholds(struct pl_kubelet *kubelet)
{
    struct pl_kubelet_config config = kubelet->state.config;
    config.thresholds = pl_thresholds_none(PL_THRESHOLD_UNKNOWN);
    set_config(kubelet, &config);
}

/* With a NULL `config`, `problem` says why there is none. */
static void conclude(struct pl_kubelet *kubelet, const struct pl_kubelet_config *config,
                     const char *problem)
{
    struct pl_kubelet_state *state = &kubelet->state;

    if (config && *state->problem.text)
        pl_info("the kubelet's configuration is known again");
    if (!config && !*state->problem.text)
        pl_warn("the kubelet's configuration is not known: %s", problem);
    pl_error_set(&state->problem, 0, "%s", config ? "" : problem);
    if (config)
        set_config(kubelet, config);
    else
        forget_thresholds(kubelet);
    state->asked = true;
    kubelet->options.answered(kubelet->options.context);
}

static void ask_again_later(struct pl_kubelet *kubelet)
{
    kubelet->tried_other_way = false;
    pl_timer_start(kubelet->timer, kubelet->options.period_ns);
}

static void fail(struct pl_kubelet *kubelet, const char *problem)
{
    const char *path = kubelet->options.settings.config_path;
    struct pl_kubelet_config config;
    struct pl_error error;

    ask_again_later(kubelet);
    if (kubelet->failures_left > 0)
        kubelet->failures_left--;
    else if (!path)
        conclude(kubelet, NULL, problem);
    else if (pl_kubelet_config_read(kubelet->options.host, path, &config, &error) < 0)
        conclude(kubelet, NULL, error.text);
    else
        conclude(kubelet, &config, NULL);
}

static void on_answer(const struct pl_kube_response *response, void *context)
{
    struct pl_kubelet *kubelet = context;
    struct pl_kubelet_config config;
    struct pl_error error;

    /* A handshake that failed. */
    if (response->error == -EIO && !kubelet->tried_other_way) {
        kubelet->tried_other_way = true;
        kubelet->pins_key = !kubelet->pins_key;
        pl_timer_start(kubelet->timer, 0);
    } else if (response->status == 403) {
        fail(kubelet, "it refuses /configz (HTTP 403), which takes Kubernetes 1.33 or later and "
                      "the right to get nodes/configz");
    } else if (response->error < 0) {
        pl_error_set(&error, 0, "/configz: %s", response->message);
        fail(kubelet, error.text);
    } else if (pl_kubelet_config_from_configz(response->json, &config, &error) < 0) {
        fail(kubelet, error.text);
    } else {
        kubelet->failures_left = FAILURES_FORGIVEN;
        ask_again_later(kubelet);
        conclude(kubelet, &config, NULL);
    }
}

static int copy_pem(struct pl_pem *to, const struct pl_pem *from)
{
    return pl_text_assign(&to->file, from->file) ?: pl_text_assign(&to->text, from->text);
}

/* A pod's hostPort can take the kubelet's port. So our token goes only to a server that the
 * cluster's authority vouches for, or that holds the key of the node's self-signed certificate. */
static int open_client(struct pl_kubelet *kubelet)
{
    const struct pl_kube_config *own = pl_kube_config_of(kubelet->api);
    PL_AUTO(pl_kube_config_freep) struct pl_kube_config *config = calloc(1, sizeof(*config));
    if (!config)
        return -ENOMEM;

    int r = pl_text_assign(&config->server, kubelet->server)
                ?: pl_text_assign(&config->proxy_url, "")
                ?: pl_text_assign(&config->token, own->token)
                ?: pl_text_assign(&config->token_file, own->token_file)
                ?: copy_pem(&config->certificate, &own->certificate)
                ?: copy_pem(&config->key, &own->key)
                ?: copy_pem(&config->authority, &own->authority);
    if (r == 0 && kubelet->pins_key)
        r = pl_kubelet_key_hashes(kubelet->options.host, &config->pinned_keys);
    pl_kube_free(PL_MOVE(kubelet->client));
    return r ?: pl_kube_new(pl_kube_base(kubelet->api), PL_MOVE(config), &kubelet->client);
}

static void ask(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct pl_kubelet *kubelet = context;
    struct pl_kube_request request = { .path = "/configz", .timeout_ns = TIMEOUT_NS };

    if (!kubelet->server) {
        fail(kubelet, "its Node gives no address or port");
        return;
    }
    int r = open_client(kubelet)
                ?: pl_kube_send(kubelet->client, &request, on_answer, kubelet, &kubelet->call);
    if (r < 0)
        fail(kubelet, strerror(-r));
}

static const char *address_of(const pl_json *node, const char *type)
{
    PL_JSON_FOREACH (address, pl_json_at(node, "status.addresses"))
        if (pl_json_string_is(address, "type", type))
            return pl_json_string(address, "address");
    return NULL;
}

int pl_kubelet_set_node(struct pl_kubelet *kubelet, const pl_json *node)
{
    const char *address = address_of(node, "InternalIP") ?: address_of(node, "ExternalIP");
    int64_t port = pl_json_integer_or(node, "status.daemonEndpoints.kubeletEndpoint.Port", 0);

    if (node && !kubelet->call && !evtimer_pending(kubelet->timer, NULL))
        pl_timer_start(kubelet->timer, 0);
    if (!address || port <= 0)
        return 0;
    free(kubelet->server);
    kubelet->server = pl_text_format(
        strchr(address, ':') ? "https://[%s]:%" PRId64 : "https://%s:%" PRId64, address, port);
    return kubelet->server ? 0 : -ENOMEM;
}

static int check_settings(struct pl_kubelet *kubelet, struct pl_error *error)
{
    const struct pl_kubelet_settings *settings = &kubelet->options.settings;
    struct pl_kubelet_config config;
    struct pl_error cause;

    int r = pl_thresholds_apply_list(kubelet->overrides, settings->eviction_thresholds ?: "",
                                     OVERRIDE_FLAG, &cause);
    if (r < 0)
        return pl_fail(error, r, OVERRIDE_FLAG ": %s", cause.text);
    if (settings->config_path)
        r = pl_kubelet_config_read(kubelet->options.host, settings->config_path, &config, &cause);
    if (r < 0)
        return pl_fail(error, r == -ENOMEM ? r : -EINVAL, "--kubelet-config: %s", cause.text);
    return 0;
}

int pl_kubelet_new(struct pl_kube *kube, const struct pl_kubelet_options *options,
                   struct pl_kubelet **ret, struct pl_error *error)
{
    PL_AUTO(pl_kubelet_freep) struct pl_kubelet *kubelet = calloc(1, sizeof(*kubelet));
    if (!kubelet || !(kubelet->timer = evtimer_new(pl_kube_base(kube), ask, kubelet)))
        return pl_fail(error, -ENOMEM, "%m");
    kubelet->api = kube;
    kubelet->options = *options;
    kubelet->options.period_ns = options->period_ns ?: PERIOD_NS;
    if (pl_text_equal(options->settings.config_path, ""))
        kubelet->options.settings.config_path = NULL;

    int r = check_settings(kubelet, error);
    if (r < 0)
        return r;
    kubelet->state.config.isolation = true;
    forget_thresholds(kubelet);
    *ret = PL_MOVE(kubelet);
    return 0;
}

void pl_kubelet_free(struct pl_kubelet *kubelet)
{
    if (!kubelet)
        return;
    pl_kube_cancel(&kubelet->call);
    pl_kube_free(kubelet->client);
    pl_event_free(kubelet->timer);
    free(kubelet->server);
    free(kubelet);
}

const struct pl_kubelet_state *pl_kubelet_state(const struct pl_kubelet *kubelet)
{
    return &kubelet->state;
}
