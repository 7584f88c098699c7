/* Asking a kubelet that is an impostor, refuses or falls silent. The cluster tests ask real ones.
 */
#include "node/kubelet.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/number.h"
#include "base/text.h"
#include "support/certificates.h"
#include "support/contents.h"
#include "support/event_loop.h"
#include "support/mock_api.h"
#include "support/quoted_json.h"
#include "tree.h"

#define ANSWER                                                                                     \
    "{'kubeletconfig':{'localStorageCapacityIsolation':false,'evictionHard':{'nodefs.available':'" \
    "7'}}}"

struct bench {
    struct mock_api *mock;
    struct mock_reply reply;
    int questions;
    struct pl_host host;
    struct pl_kube *kube;
    struct pl_kubelet *kubelet;
    const struct pl_kubelet_state *state;
};

static struct mock_reply route(const char *request, void *context)
{
    struct bench *bench = context;

    bench->questions++;
    assert_holds(request, "GET /configz ");
    assert_holds(request, "Bearer secret");
    return bench->reply;
}

static int setup(void **state)
{
    struct bench *bench = *state = calloc(1, sizeof(*bench));

    mock_setup((void **)&bench->mock);
    bench->mock->route = route;
    bench->mock->route_context = bench;
    bench->reply.body = ANSWER;
    return tree_setup((void **)&bench->host.root);
}

static int teardown(void **state)
{
    PL_AUTO(pl_freep) struct bench *bench = *state;

    pl_kubelet_free(bench->kubelet);
    pl_kube_free(bench->kube);
    mock_teardown((void **)&bench->mock);
    return tree_teardown((void **)&bench->host.root);
}

static void ignore(void *context)
{
}

/* `authority` is the cluster's. */
static void start(struct bench *bench, const char *authority, struct pl_kubelet_settings settings)
{
    struct pl_kube_config *config = mock_config(bench->mock);
    struct pl_kubelet_options options = { settings, &bench->host, PL_MILLISECOND, ignore };
    PL_AUTO(pl_json_freep)
    pl_json *node = quoted_json(
        "{'status':{'daemonEndpoints':{'kubeletEndpoint':{'Port':%d}},'addresses':["
        "{'type':'Hostname','address':'n'},{'type':'InternalIP','address':'127.0.0.1'}]}}",
        bench->mock->port);

    assert_ok(pl_text_assign(&config->authority.file, certificates_file(authority)));
    assert_ok(pl_text_assign(&config->token, "secret"));
    bench->kube = mock_client(bench->mock, config);
    assert_ok(pl_kubelet_new(bench->kube, &options, &bench->kubelet, NULL));
    assert_ok(pl_kubelet_set_node(bench->kubelet, node));
    bench->state = pl_kubelet_state(bench->kubelet);
    RUN_UNTIL(bench->mock->base, bench->state->asked);
}

static const struct pl_threshold *nodefs(const struct bench *bench)
{
    return &bench->state->config.thresholds.hard[PL_SIGNAL_NODEFS_BYTES];
}

static void put_serving_certificate(const struct bench *bench, const char *name)
{
    PL_AUTO(pl_freep) char *pem = NULL;

    assert_ok(pl_file_read(AT_FDCWD, certificates_file(name), PL_MIB, &pem, NULL));
    tree_put(bench->host.root, "/var/lib/kubelet/pki/kubelet.crt", pem);
}

static void the_token_goes_only_to_a_server_that_proves_itself(void **state)
{
    struct bench *bench = *state;

    put_serving_certificate(bench, "stranger.crt");
    start(bench, "stranger.crt", (struct pl_kubelet_settings){ 0 });
    assert_int_equal(bench->questions, 0);
    assert_holds(bench->state->problem.text, "SSL");
    assert_string_equal(nodefs(bench)->source, PL_THRESHOLD_UNKNOWN);

    put_serving_certificate(bench, "server.crt");
    RUN_UNTIL(bench->mock->base, !*bench->state->problem.text);
    assert_int_equal(nodefs(bench)->amount, 7);
}

static void an_answer_outlasts_a_restart_but_not_a_long_silence(void **state)
{
    struct bench *bench = *state;

    start(bench, "ca.crt", (struct pl_kubelet_settings){ 0 });
    bench->reply = (struct mock_reply){ .status = 403 };
    RUN_UNTIL(bench->mock->base, bench->questions > 5);
    assert_int_equal(nodefs(bench)->amount, 7);

    RUN_UNTIL(bench->mock->base, *bench->state->problem.text);
    assert_holds(bench->state->problem.text, "nodes/configz");
    assert_int_equal(nodefs(bench)->amount, 0);
    assert_false(bench->state->config.isolation);
}

static void a_named_file_stands_in_until_the_kubelet_answers(void **state)
{
    struct bench *bench = *state;

    bench->reply = (struct mock_reply){ .status = 403 };
    tree_put(bench->host.root, "/c",
             "{kind: KubeletConfiguration, evictionHard: {nodefs.available: '3'}}");
    start(bench, "ca.crt", (struct pl_kubelet_settings){ "/c", "imagefs.available<9" });
    assert_string_equal(bench->state->problem.text, "");
    assert_int_equal(nodefs(bench)->amount, 3);

    bench->reply = (struct mock_reply){ .body = ANSWER };
    RUN_UNTIL(bench->mock->base, nodefs(bench)->amount == 7);
    assert_int_equal(bench->state->config.thresholds.hard[PL_SIGNAL_IMAGEFS_BYTES].amount, 9);
}

#define ON_BENCH(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BENCH(the_token_goes_only_to_a_server_that_proves_itself),
        ON_BENCH(an_answer_outlasts_a_restart_but_not_a_long_silence),
        ON_BENCH(a_named_file_stands_in_until_the_kubelet_answers),
    };
    return cmocka_run_group_tests(tests, certificates_setup, certificates_teardown);
}
