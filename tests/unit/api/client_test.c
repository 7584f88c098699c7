#include "kube/client.h"

#include "base/text.h"
#include "kube/backoff.h"
#include "kube/event.h"
#include "support/allocation.h"
#include "support/certificates.h"
#include "support/contents.h"
#include "support/event_loop.h"
#include "support/mock_api.h"

#define CLIENT(name, mock, config)                                                                 \
    PL_AUTO(pl_kube_freep) struct pl_kube *name = mock_client((mock), (config))

static void paths_encode_their_arguments(void **state)
{
    PL_AUTO(pl_freep) char *path = pl_kube_path("/pods/%s?l=%s&f=a%%3Db", "../x y", "a=b&c,é");
    PL_AUTO(pl_freep) char *page = pl_kube_page_path("/pods?l=a", "t+/=");

    assert_string_equal(path, "/pods/..%2Fx%20y?l=a%3Db%26c%2C%C3%A9&f=a%3Db");
    assert_string_equal(page, "/pods?l=a&limit=500&continue=t%2B%2F%3D");
}

static void backoff_doubles_to_a_ceiling_with_jitter(void **state)
{
    struct pl_backoff backoff = { 0 };
    static const int64_t ceilings_ms[] = { 500, 1000, 2000, 4000, 8000, 16000, 30000, 30000 };

    for (size_t i = 0; i < PL_COUNT(ceilings_ms); i++)
        assert_in_range(pl_backoff_next(&backoff, 0) / PL_MILLISECOND, ceilings_ms[i] / 2,
                        ceilings_ms[i]);
    int64_t first_ns = pl_backoff_next(&backoff, 0);
    bool varies = false;
    for (int i = 0; i < 10; i++)
        varies |= pl_backoff_next(&backoff, 0) != first_ns;
    assert_true(varies);
    assert_in_range(pl_backoff_next(&backoff, PL_HOUR), 2 * PL_MINUTE, 3 * PL_MINUTE);
}

static void a_write_carries_its_method_type_and_body(void **state)
{
    struct mock_api *mock = *state;
    CLIENT(kube, mock, NULL);
    PL_AUTO(pl_json_freep) pl_json *answer = NULL;
    struct pl_kube_request request = {
        .method = "PATCH", .path = "/pod", .body = "{\"a\":1}", .content_type = PL_KUBE_MERGE_PATCH
    };

    MOCK_SCRIPT(mock, { "PATCH /pod HTTP", .body = "{'kind':'Pod'}" });
    assert_ok(pl_kube_do(kube, &request, &answer, NULL));
    assert_string_equal(pl_json_string(answer, "kind"), "Pod");
    assert_holds(mock->requests[0].text, "Content-Type: application/merge-patch+json\r\n");
    assert_holds(mock->requests[0].text, "\r\n\r\n{\"a\":1}");
}

static void refusals_become_errors_with_the_servers_words(void **state)
{
    static const struct {
        int status, error;
    } cases[] = { { 403, -EACCES }, { 404, -ENOENT },    { 409, -EEXIST },   { 410, -ESTALE },
                  { 422, -EINVAL }, { 302, -EREMOTEIO }, { 500, -EREMOTEIO } };
    struct mock_api *mock = *state;
    CLIENT(kube, mock, NULL);
    struct pl_error error;

    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        MOCK_SCRIPT(mock, { .status = cases[i].status,
                            .header = "Location: /elsewhere",
                            .body = "{'kind':'Status','message':'because'}" });
        assert_int_equal(pl_kube_do(kube, &(struct pl_kube_request){ .path = "/x" }, NULL, &error),
                         cases[i].error);
        assert_holds(error.text, "because (HTTP ");
        assert_int_equal(mock->request_count, 1);
    }
}

static void throttling_is_waited_out(void **state)
{
    struct mock_api *mock = *state;
    CLIENT(kube, mock, NULL);
    struct pl_kube_request request = { .method = "POST", .path = "/x", .body = "{}", .retries = 1 };

    MOCK_SCRIPT(mock, { .status = 429, .header = "Retry-After: 1", .body = "Too many requests\n" },
                { "POST /x" });
    assert_ok(pl_kube_do(kube, &request, NULL, NULL));
    /* libevent's clock is coarse, so a timer may be a tick early. */
    assert_true(mock->requests[1].time_ns - mock->requests[0].time_ns > 900 * PL_MILLISECOND);
    assert_int_equal(pl_kube_counters(kube).throttled_errors_total, 1);
}

static void a_read_survives_a_500_and_a_cut_answer(void **state)
{
    struct mock_api *mock = *state;
    CLIENT(kube, mock, NULL);
    PL_AUTO(pl_json_freep) pl_json *answer = NULL;

    MOCK_SCRIPT(mock, { .status = 500 }, { .body = "{'try':2}", .ending = MOCK_CUT },
                { .body = "{'try':3}" });
    assert_ok(pl_kube_get(kube, "/x", &answer, NULL));
    assert_int_equal(pl_json_integer_or(answer, "try", 0), 3);
    struct pl_kube_counters counters = pl_kube_counters(kube);
    assert_int_equal(counters.requests_total, 3);
    assert_int_equal(counters.server_errors_total, 1);
    assert_int_equal(counters.transport_errors_total, 1);
}

static void a_write_that_may_have_happened_is_not_repeated(void **state)
{
    struct mock_api *mock = *state;
    CLIENT(kube, mock, NULL);
    struct pl_kube_request request = { .method = "POST", .path = "/x", .body = "{}", .retries = 3 };

    MOCK_SCRIPT(mock, { .status = 500 }, { .body = "{", .ending = MOCK_CUT });
    assert_int_equal(pl_kube_do(kube, &request, NULL, NULL), -EREMOTEIO);
    assert_int_equal(pl_kube_do(kube, &request, NULL, NULL), -EIO);
    assert_int_equal(mock->request_count, 2);
}

static void a_403_is_repeated_only_right_after_an_outage(void **state)
{
    struct mock_api *mock = *state;
    CLIENT(kube, mock, NULL);
    struct pl_kube_request request = { .method = "POST", .path = "/x", .body = "{}", .retries = 3 };

    MOCK_SCRIPT(mock, { .status = 403 }, { .body = "{", .ending = MOCK_CUT }, { .status = 403 },
                { .status = 201 });
    assert_int_equal(pl_kube_do(kube, &request, NULL, NULL), -EACCES);
    assert_int_equal(pl_kube_do(kube, &request, NULL, NULL), -EIO);
    assert_ok(pl_kube_do(kube, &request, NULL, NULL));
    assert_int_equal(mock->request_count, 4);
}

static void keep_error(const struct pl_kube_response *response, void *error)
{
    *(int *)error = response->error;
}

static void a_stalled_answer_times_out_and_delays_no_other(void **state)
{
    struct mock_api *mock = *state;
    CLIENT(kube, mock, NULL);
    struct pl_kube_request stalled = { .path = "/stalled", .timeout_ns = PL_HOUR };
    struct pl_kube_call *call = NULL;
    int error = 1;

    MOCK_SCRIPT(mock, { "/stalled", .body = "{'half", .ending = MOCK_HOLD }, { "/quick" },
                { .body = "{'half", .ending = MOCK_HOLD });
    assert_ok(pl_kube_send(kube, &stalled, keep_error, &error, &call));
    mock_await_requests(mock, 1);
    assert_ok(pl_kube_get(kube, "/quick", NULL, NULL));
    assert_non_null(call);

    pl_kube_cancel(&call);
    stalled.timeout_ns = 300 * PL_MILLISECOND;
    assert_int_equal(pl_kube_do(kube, &stalled, NULL, NULL), -ETIMEDOUT);
    assert_int_equal(error, 1);
}

static int ignore_bytes(const char *bytes, size_t size, void *context)
{
    return 0;
}

/* Load balancers cut idle watches all day. */
static void a_cut_watch_is_no_outage(void **state)
{
    struct mock_api *mock = *state;
    CLIENT(kube, mock, NULL);
    struct pl_kube_request watch = { .path = "/x", .stream = ignore_bytes };
    struct pl_kube_request write = { .method = "POST", .path = "/x", .body = "{}", .retries = 3 };

    MOCK_SCRIPT(mock, { .body = "{", .ending = MOCK_CUT }, { .status = 403 }, { .status = 201 });
    assert_int_equal(pl_kube_do(kube, &watch, NULL, NULL), -EIO);
    assert_int_equal(pl_kube_do(kube, &write, NULL, NULL), -EACCES);
}

static void many_watches_leave_room_for_requests(void **state)
{
    enum {
        WATCHES = 70
    };
    struct mock_api *mock = *state;
    CLIENT(kube, mock, NULL);
    struct pl_kube_request watch = { .path = "/watch",
                                     .timeout_ns = PL_HOUR,
                                     .stream = ignore_bytes };
    struct mock_reply script[WATCHES + 1] = { [WATCHES] = { "/quick" } };

    mock_play(mock, script, PL_COUNT(script));
    for (size_t i = 0; i < WATCHES; i++) {
        script[i].ending = MOCK_HOLD;
        assert_ok(pl_kube_send(kube, &watch, NULL, NULL, NULL));
        mock_await_requests(mock, i + 1);
    }
    assert_ok(pl_kube_get(kube, "/quick", NULL, NULL));
    assert_int_equal(pl_kube_counters(kube).transport_errors_total, 0);
}

static void a_rotated_token_is_used(void **state)
{
    struct mock_api *mock = *state;
    struct pl_kube_config *config = mock_config(mock);
    const char *path = certificates_file("token");
    config->token_file = strdup(path);
    CLIENT(kube, mock, config);
    struct pl_kube_call *call = NULL;
    int error = 1;

    MOCK_SCRIPT(mock, { "Bearer one\r\n" }, { "Bearer two\r\n", .status = 401 },
                { "Bearer three\r\n" }, { "Bearer three\r\n", .status = 401 });
    put_file(path, "one\n");
    assert_ok(pl_kube_get(kube, "/x", NULL, NULL));

    put_file(path, "two");
    assert_ok(
        pl_kube_send(kube, &(struct pl_kube_request){ .path = "/x" }, keep_error, &error, &call));
    while (pl_kube_counters(kube).requests_total < 2)
        event_base_loop(mock->base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
    put_file(path, "three\r\n");
    RUN_UNTIL(mock->base, !call);
    assert_ok(error);

    assert_ok(unlink(path));
    assert_int_equal(pl_kube_get(kube, "/x", NULL, NULL), -EACCES);
    assert_int_equal(mock->request_count, 4);
}

static int get_with(struct mock_api *mock, const char *authority, const char *server_name,
                    struct pl_error *error)
{
    struct pl_kube_config *config = mock_config(mock);

    pl_text_assign(&config->authority.file, authority ? certificates_file(authority) : NULL);
    pl_text_assign(&config->tls_server_name, server_name);
    CLIENT(kube, mock, config);
    return pl_kube_get(kube, "/x", NULL, error);
}

static void the_servers_certificate_is_verified(void **state)
{
    struct mock_api *mock = *state;
    struct pl_error error;

    MOCK_SCRIPT(mock, { "Host: api.test" });
    assert_int_equal(get_with(mock, "stranger.crt", NULL, &error), -EIO);
    assert_holds(error.text, "certificate");
    assert_int_equal(get_with(mock, NULL, NULL, &error), -EIO);
    assert_int_equal(get_with(mock, "ca.crt", "other.test", &error), -EIO);
    assert_int_equal(mock->request_count, 0);
    assert_ok(get_with(mock, "ca.crt", "api.test", &error));
}

static void a_list_follows_its_pages_and_starts_over_when_they_expire(void **state)
{
    struct mock_api *mock = *state;
    CLIENT(kube, mock, NULL);
    PL_AUTO(pl_json_freep) pl_json *items = NULL;

    MOCK_SCRIPT(
        mock,
        { "/pods?limit=500 ",
          .body = "{'kind':'PodList','metadata':{'continue':'a'},'items':[0]}" },
        { "continue=a ", .status = 410 },
        { "/pods?limit=500 ",
          .body = "{'kind':'PodList','metadata':{'continue':'b'},'items':[1]}" },
        { "continue=b ", .body = "{'kind':'PodList','metadata':{'continue':'c'},'items':[]}" },
        { "continue=c ", .body = "{'kind':'PodList','metadata':{},'items':[2,3]}" });
    assert_ok(pl_kube_list(kube, "/pods", &items, NULL));
    PL_AUTO(pl_freep) char *text = pl_json_print(items);
    assert_string_equal(text, "[1,2,3]");
}

static void an_event_fits_the_apis_limits_whatever_it_holds(void **state)
{
    struct mock_api *mock = *state;
    CLIENT(kube, mock, NULL);
    char note[3000] = "\xff\x1b", name[254] = "";
    PL_AUTO(pl_json_freep) pl_json *posted = NULL;

    memset(note + 2, 'n', sizeof(note) - 3);
    memset(name, 'p', sizeof(name) - 1);
    struct pl_kube_event event = { .kind = "Pod",
                                   .namespace = "team",
                                   .name = name,
                                   .uid = "u",
                                   .warning = true,
                                   .reason = "Evicted",
                                   .action = "Evict",
                                   .note = note,
                                   .instance = "node",
                                   .id = "7" };
    MOCK_SCRIPT(mock, { .status = 503 }, { "POST /apis/events.k8s.io/v1/namespaces/team/events " });
    assert_ok(pl_kube_post_event(kube, &event));
    mock_await_requests(mock, 2);

    const char *body = strchr(mock->requests[1].text, '{');
    assert_ok(pl_json_parse(body, strlen(body), &posted, NULL));
    assert_int_equal(strlen(pl_json_string(posted, "note")), 1024);
    assert_holds(pl_json_string(posted, "note"), "\\xff\\x1bnnn");
    assert_int_equal(strlen(pl_json_string(posted, "metadata.name")), 253);
    assert_holds(pl_json_string(posted, "metadata.name"), "p.7");
}

static int list_once(void *context)
{
    static const struct mock_reply page = { .body = "{'kind':'List','items':[{'a':1}]}" };
    struct mock_api *mock = context;
    PL_AUTO(pl_kube_freep) struct pl_kube *kube = NULL;
    PL_AUTO(pl_json_freep) pl_json *items = NULL;
    struct pl_kube_config *config = calloc(1, sizeof(*config));

    if (!config)
        return -ENOMEM;
    config->insecure_skip_verify = true;
    config->server = pl_text_format("https://127.0.0.1:%d", mock->port);
    config->token = config->server ? strdup("t") : NULL;
    if (!config->token) {
        pl_kube_config_free(config);
        return -ENOMEM;
    }
    mock_play(mock, &page, 1);
    return pl_kube_new(mock->base, config, &kube) ?: pl_kube_list(kube, "/x", &items, NULL);
}

static void failed_allocations_leak_nothing(void **state)
{
    fail_each_allocation(list_once, *state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_encode_their_arguments),
        cmocka_unit_test(backoff_doubles_to_a_ceiling_with_jitter),
        MOCKED(a_write_carries_its_method_type_and_body),
        MOCKED(refusals_become_errors_with_the_servers_words),
        MOCKED(throttling_is_waited_out),
        MOCKED(a_read_survives_a_500_and_a_cut_answer),
        MOCKED(a_write_that_may_have_happened_is_not_repeated),
        MOCKED(a_403_is_repeated_only_right_after_an_outage),
        MOCKED(a_cut_watch_is_no_outage),
        MOCKED(a_stalled_answer_times_out_and_delays_no_other),
        MOCKED(many_watches_leave_room_for_requests),
        MOCKED(a_rotated_token_is_used),
        MOCKED(the_servers_certificate_is_verified),
        MOCKED(a_list_follows_its_pages_and_starts_over_when_they_expire),
        MOCKED(an_event_fits_the_apis_limits_whatever_it_holds),
        MOCKED(failed_allocations_leak_nothing),
    };
    return cmocka_run_group_tests(tests, certificates_setup, certificates_teardown);
}
