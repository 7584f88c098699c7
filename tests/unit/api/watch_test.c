#include "kube/watch.h"

#include "kube/watch_stream.h"
#include "support/certificates.h"
#include "support/contents.h"
#include "support/event_loop.h"
#include "support/mock_api.h"

#define OBJECT(name, uid, version)                                                                 \
    "{'metadata':{'namespace':'n','name':'" name "','uid':'" uid "','resourceVersion':'" version   \
    "'}}"
#define LIST(version, items) "{'metadata':{'resourceVersion':'" version "'},'items':[" items "]}"
#define EVENT(type, object) "{'type':'" type "','object':" object "}\n"
#define FROM(version) "&resourceVersion=" version "&"
#define FIRST_PAGE "/pods?limit=500 "

/* A consumer that writes down what it is told. */
struct consumer {
    char story[512];
    bool is_custom;
    int refusals;
    int failures;
    struct pl_kube *kube;
    struct pl_watch *watch;
};

static void tell(struct consumer *consumer, const char *mark, const char *uid)
{
    size_t used = strlen(consumer->story);
    snprintf(consumer->story + used, sizeof(consumer->story) - used, "%s%s ", mark, uid);
}

static int on_changed(const struct pl_object_key *key, const pl_json *object, void *context)
{
    struct consumer *consumer = context;

    if (pl_json_string_is(object, "metadata.name", "heavy") && consumer->refusals-- > 0)
        return -ENOMEM;
    tell(consumer, "+", key->uid);
    return 0;
}

static void on_removed(const struct pl_object_key *key, void *consumer)
{
    assert_string_equal(key->namespace, "n");
    tell(consumer, "-", key->uid);
}

static void on_synced(void *consumer)
{
    tell(consumer, "synced", "");
}

static void on_failed(int error, void *context)
{
    struct consumer *consumer = context;
    consumer->failures++;
}

static void consumer_done(struct consumer *consumer)
{
    pl_watch_free(consumer->watch);
    pl_kube_free(consumer->kube);
}

static void start(struct consumer *consumer, struct mock_api *mock, int renew_seconds)
{
    struct pl_watch_spec spec = { .path = "/pods",
                                  .is_custom = consumer->is_custom,
                                  .renew_seconds = renew_seconds,
                                  .changed = on_changed,
                                  .removed = on_removed,
                                  .synced = on_synced,
                                  .failed = on_failed,
                                  .context = consumer };

    consumer->kube = mock_client(mock, NULL);
    assert_ok(pl_watch_new(consumer->kube, &spec, &consumer->watch));
}

static void expect_story(struct mock_api *mock, const char *story, int relists)
{
    PL_AUTO(consumer_done) struct consumer consumer = { .refusals = 1 };

    start(&consumer, mock, 0);
    mock_await_requests(mock, mock->script_size);
    assert_string_equal(consumer.story, story);
    assert_int_equal(pl_kube_counters(consumer.kube).relists_total, relists);
}

static int64_t wait_before(const struct mock_api *mock, size_t request)
{
    return mock->requests[request].time_ns - mock->requests[request - 1].time_ns;
}

static void it_lists_in_pages_and_resumes_from_the_last_bookmark(void **state)
{
    MOCK_SCRIPT(
        *state,
        { FIRST_PAGE, .body = "{'metadata':{'resourceVersion':'5','continue':'t'},'items':[" OBJECT(
                          "a", "a1", "1") "]}" },
        { "continue=t ", .body = LIST("5", OBJECT("b", "b1", "2")) },
        { "watch=true&allowWatchBookmarks=true" FROM("5") "timeoutSeconds=",
          .body = EVENT("MODIFIED", OBJECT("a", "a1", "6")) EVENT("DELETED", OBJECT("b", "b1", "7"))
              EVENT("BOOKMARK", "{'metadata':{'resourceVersion':'9'}}") },
        { FROM("9"), .ending = MOCK_SILENT });
    expect_story(*state, "+a1 +b1 synced +a1 -b1 ", 0);
}

static void an_expired_watch_lists_again_and_tells_what_went(void **state)
{
    MOCK_SCRIPT(
        *state,
        { FIRST_PAGE, .body = LIST("5", OBJECT("a", "a1", "1") "," OBJECT(
                                            "b", "b1", "2") "," OBJECT("c", "c1", "3")) },
        { FROM("5"), .body = EVENT("ERROR", "{'kind':'Status','code':410}"), .ending = MOCK_HOLD },
        { FIRST_PAGE, .body = LIST("20", OBJECT("a", "a1", "1") "," OBJECT("b", "b2", "15")) },
        { FROM("20"), .status = 410 }, { FIRST_PAGE, .body = LIST("30", "") },
        { FROM("30"), .ending = MOCK_SILENT });
    expect_story(*state, "+a1 +b1 +c1 synced +a1 -b1 +b2 -c1 synced -a1 -b2 synced ", 2);
}

static void a_list_that_breaks_off_removes_nothing(void **state)
{
    MOCK_SCRIPT(
        *state, { FIRST_PAGE, .body = LIST("5", OBJECT("a", "a1", "1")) },
        { FROM("5"), .status = 504 },
        { FIRST_PAGE, .body = "{'metadata':{'resourceVersion':'3','continue':'t'},'items':[]}" },
        { "continue=t ", .status = 410 }, { FIRST_PAGE, .body = "<html>a proxy</html>" },
        { FIRST_PAGE, .ending = MOCK_SILENT });
    expect_story(*state, "+a1 synced ", 1);
}

static void a_cut_in_mid_line_loses_nothing(void **state)
{
    MOCK_SCRIPT(*state, { FIRST_PAGE, .body = LIST("5", "") },
                { FROM("5"), .body = EVENT("ADDED", OBJECT("a", "a1", "6")) "{'type':'ADDED','obj",
                  .ending = MOCK_CUT },
                { FROM("6"), .status = 429, .body = "Too many requests" },
                { FROM("6"), .status = 500 },
                { FROM("6"), .body = EVENT("ADDED", OBJECT("b", "b1", "7")) },
                { FROM("7"), .ending = MOCK_SILENT });
    expect_story(*state, "synced +a1 +b1 ", 0);
}

static void an_event_that_was_not_taken_in_leads_to_a_list(void **state)
{
    MOCK_SCRIPT(
        *state, { FIRST_PAGE, .body = LIST("5", "") },
        { FROM("5"), .body = "not JSON\n", .ending = MOCK_HOLD },
        { FIRST_PAGE, .body = LIST("6", "") },
        { FROM("6"), .body = EVENT("ADDED", OBJECT("heavy", "h1", "7")), .ending = MOCK_HOLD },
        { FIRST_PAGE, .body = LIST("7", OBJECT("heavy", "h1", "7")) },
        { FROM("7"), .ending = MOCK_SILENT });
    expect_story(*state, "synced synced +h1 synced ", 2);
}

static void expect_after_a_404(struct mock_api *mock, bool is_custom, const char *story)
{
    PL_AUTO(consumer_done) struct consumer consumer = { .is_custom = is_custom };

    MOCK_SCRIPT(mock, { FIRST_PAGE, .body = LIST("5", OBJECT("a", "a1", "1")) },
                { FROM("5"), .status = 404 }, { FIRST_PAGE, .status = 404 },
                { FIRST_PAGE, .ending = MOCK_SILENT });
    start(&consumer, mock, 0);
    mock_await_requests(mock, 4);
    assert_string_equal(consumer.story, story);
}

static void a_deleted_resource_takes_its_objects_along(void **state)
{
    expect_after_a_404(*state, true, "+a1 synced -a1 ");
}

static void a_404_for_a_built_in_resource_removes_nothing(void **state)
{
    expect_after_a_404(*state, false, "+a1 synced ");
}

static void a_stalled_watch_is_given_up_and_resumed(void **state)
{
    struct mock_api *mock = *state;
    PL_AUTO(consumer_done) struct consumer consumer = { 0 };

    MOCK_SCRIPT(mock, { FIRST_PAGE, .body = LIST("5", "") },
                { FROM("5"), .body = "{'type':'ADD", .ending = MOCK_HOLD },
                { FROM("5"), .body = EVENT("ADDED", OBJECT("a", "a1", "6")), .ending = MOCK_HOLD });
    start(&consumer, mock, 2);
    assert_false(pl_watch_has_synced(consumer.watch));
    RUN_UNTIL(mock->base, pl_kube_counters(consumer.kube).transport_errors_total > 0);
    assert_true(pl_watch_has_synced(consumer.watch));
    RUN_UNTIL(mock->base, strstr(consumer.story, "+a1"));
    assert_string_equal(consumer.story, "synced +a1 ");
}

static void it_is_not_current_while_the_server_refuses(void **state)
{
    struct mock_api *mock = *state;
    PL_AUTO(consumer_done) struct consumer consumer = { 0 };

    MOCK_SCRIPT(mock, { .body = LIST("5", "") }, { .status = 503 }, { .ending = MOCK_SILENT });
    start(&consumer, mock, 0);
    mock_await_requests(mock, 3);
    assert_false(pl_watch_is_current(consumer.watch));

    consumer_done(&consumer);
    MOCK_SCRIPT(mock, { .body = LIST("5", "") }, { .status = 503 },
                { .body = "", .ending = MOCK_HOLD });
    start(&consumer, mock, 0);
    mock_await_requests(mock, 3);
    RUN_UNTIL(mock->base, pl_watch_is_current(consumer.watch));
}

/* The third wait is a second or more, and a fourth would be two or more. */
static void a_watch_that_expired_in_an_outage_lists_without_a_second_wait(void **state)
{
    struct mock_api *mock = *state;

    MOCK_SCRIPT(mock, { FIRST_PAGE, .body = LIST("5", "") }, { FROM("5"), .status = 503 },
                { FROM("5"), .status = 503 }, { FROM("5"), .status = 503 },
                { FROM("5"), .body = EVENT("ERROR", "{'code':410}"), .ending = MOCK_HOLD },
                { FIRST_PAGE, .body = LIST("9", "") }, { FROM("9"), .status = 410 },
                { FIRST_PAGE, .ending = MOCK_SILENT });
    PL_AUTO(consumer_done) struct consumer consumer = { 0 };
    start(&consumer, mock, 0);
    mock_await_requests(mock, 7);
    assert_true(wait_before(mock, 5) < 2 * PL_SECOND);

    /* A server that expires every watch is still not listed in a loop. */
    mock_await_requests(mock, 8);
    assert_true(wait_before(mock, 7) >= 2 * PL_SECOND);
}

/* Left alone, the fourth wait is 2 s or more, and the sixth 8 s or more. */
static void a_hurried_watch_starts_its_backoff_over_once(void **state)
{
    struct mock_api *mock = *state;
    PL_AUTO(consumer_done) struct consumer consumer = { 0 };

    MOCK_SCRIPT(mock, { .status = 503 }, { .status = 503 }, { .status = 503 }, { .status = 503 },
                { .status = 403 }, { .status = 403 }, { .ending = MOCK_SILENT });
    start(&consumer, mock, 0);
    for (int failures = 4; failures <= 5; failures++) {
        RUN_UNTIL(mock->base, consumer.failures == failures);
        pl_watch_hurry(consumer.watch);
    }
    mock_await_requests(mock, 7);
    assert_true(wait_before(mock, 4) < 2 * PL_SECOND);
    assert_true(wait_before(mock, 5) >= 200 * PL_MILLISECOND);
    assert_true(wait_before(mock, 6) < 8 * PL_SECOND);
}

static void a_watch_that_closed_at_once_can_be_hurried_too(void **state)
{
    struct mock_api *mock = *state;
    PL_AUTO(consumer_done) struct consumer consumer = { 0 };

    MOCK_SCRIPT(mock, { .status = 503 }, { .status = 503 }, { .status = 503 },
                { .body = LIST("5", "") }, { .body = "" }, { .ending = MOCK_SILENT });
    start(&consumer, mock, 0);
    mock_await_requests(mock, 5);
    RUN_UNTIL(mock->base, (pl_watch_hurry(consumer.watch), mock->request_count == 6));
    assert_true(wait_before(mock, 5) < 2 * PL_SECOND);
}

static void a_hurried_watch_still_waits_as_long_as_the_server_asked(void **state)
{
    struct mock_api *mock = *state;
    PL_AUTO(consumer_done) struct consumer consumer = { 0 };

    MOCK_SCRIPT(mock, { .status = 429, .header = "Retry-After: 1" }, { .ending = MOCK_SILENT });
    start(&consumer, mock, 0);
    RUN_UNTIL(mock->base, consumer.failures == 1);
    pl_watch_hurry(consumer.watch);
    mock_await_requests(mock, 2);
    assert_true(wait_before(mock, 1) >= 900 * PL_MILLISECOND);
}

static int note_type(const char *type, const pl_json *object, void *consumer)
{
    tell(consumer, type, "");
    return 0;
}

static void lines_are_found_wherever_the_chunks_end(void **state)
{
    static const char text[] =
        "{\"type\":\"A\",\"object\":{}}\n\n{\"type\":\"B\",\"object\":{}}\r\n{";

    for (size_t step = 1; step < sizeof(text); step++) {
        struct consumer consumer = { 0 };
        PL_AUTO(pl_watch_stream_reset)
        struct pl_watch_stream stream = { .event = note_type, .context = &consumer };
        for (size_t at = 0; at < strlen(text); at += step)
            assert_ok(pl_watch_stream_feed(&stream, text + at, strnlen(text + at, step)));
        assert_string_equal(consumer.story, "A B ");
    }
}

static void an_endless_line_is_refused(void **state)
{
    PL_AUTO(pl_watch_stream_reset) struct pl_watch_stream stream = { .event = note_type };
    PL_AUTO(pl_freep) char *bytes = calloc(1, PL_WATCH_LINE_MAX);

    assert_ok(pl_watch_stream_feed(&stream, bytes, PL_WATCH_LINE_MAX));
    assert_int_equal(pl_watch_stream_feed(&stream, bytes, 1), -EMSGSIZE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MOCKED(it_lists_in_pages_and_resumes_from_the_last_bookmark),
        MOCKED(an_expired_watch_lists_again_and_tells_what_went),
        MOCKED(a_list_that_breaks_off_removes_nothing),
        MOCKED(a_cut_in_mid_line_loses_nothing),
        MOCKED(an_event_that_was_not_taken_in_leads_to_a_list),
        MOCKED(a_deleted_resource_takes_its_objects_along),
        MOCKED(a_404_for_a_built_in_resource_removes_nothing),
        MOCKED(a_stalled_watch_is_given_up_and_resumed),
        MOCKED(it_is_not_current_while_the_server_refuses),
        MOCKED(a_watch_that_expired_in_an_outage_lists_without_a_second_wait),
        MOCKED(a_hurried_watch_starts_its_backoff_over_once),
        MOCKED(a_watch_that_closed_at_once_can_be_hurried_too),
        MOCKED(a_hurried_watch_still_waits_as_long_as_the_server_asked),
        cmocka_unit_test(lines_are_found_wherever_the_chunks_end),
        cmocka_unit_test(an_endless_line_is_refused),
    };
    return cmocka_run_group_tests(tests, certificates_setup, certificates_teardown);
}
