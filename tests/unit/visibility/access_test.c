/* Tickets and the fan-out, against answers that a real API server will not give on demand. */
#include "inspect/agents.h"
#include "serve/auth.h"
#include "support/certificates.h"
#include "support/contents.h"
#include "support/event_loop.h"
#include "support/mock_api.h"
#include "support/quoted_json.h"

#define VALID_TICKET                                                                               \
    {                                                                                              \
        "tokenreviews", 201,                                                                       \
            .body = "{'status':{'authenticated':true,'audiences':['plimsoll.dev/files/u-1'],"      \
                    "'user':{'username':'viewer','groups':['g']}}}"                                \
    }
#define AGENT(node, phase)                                                                         \
    "{'metadata':{'namespace':'plimsoll','name':'" node "-" phase "'},'status':{'phase':'" phase   \
    "'},'spec':{'nodeName':'" node                                                                 \
    "','containers':[{'ports':[{'name':'metrics','containerPort':7}]}]}}"
#define PODS(items) "{'kind':'PodList','items':[" items "]}"

static void remember(enum pl_auth_verdict verdict, const char *detail, void *context)
{
    *(int *)context = (int)verdict;
}

static int verdict_of(struct mock_api *mock)
{
    PL_AUTO(pl_kube_freep) struct pl_kube *kube = mock_client(mock, NULL);
    struct pl_pod pod = { .namespace = "shop", .name = "web", .uid = "u-1" };
    struct pl_auth_check *check = NULL;
    int verdict = -1;

    assert_ok(pl_auth_start(kube, "t\"", &pod, remember, &verdict, &check));
    RUN_UNTIL(mock->base, verdict >= 0);
    pl_auth_free(check);
    return verdict;
}

static void the_review_is_of_the_tickets_account_and_the_pod(void **state)
{
    struct mock_api *mock = *state;
    MOCK_SCRIPT(mock, VALID_TICKET,
                { "subjectaccessreviews", 201, .body = "{'status':{'allowed':true}}" });

    assert_int_equal(verdict_of(mock), PL_AUTH_ALLOWED);
    assert_holds(mock->requests[0].text,
                 "\"token\":\"t\\\"\",\"audiences\":[\"plimsoll.dev/files/u-1\"]");
    assert_holds(mock->requests[1].text, "\"user\":\"viewer\",\"groups\":[\"g\"]");
    assert_holds(mock->requests[1].text, "\"namespace\":\"shop\",\"name\":\"web\"");
}

static void anything_short_of_a_clear_yes_is_a_no(void **state)
{
    struct mock_api *mock = *state;

    MOCK_SCRIPT(mock, { .body = "{'status':{'authenticated':true,'user':{'username':'admin'}}}" });
    assert_int_equal(verdict_of(mock), PL_AUTH_UNAUTHENTICATED);
    MOCK_SCRIPT(mock, { .body = "{'status':{'audiences':['plimsoll.dev/files/u-1']}}" });
    assert_int_equal(verdict_of(mock), PL_AUTH_UNAUTHENTICATED);
    MOCK_SCRIPT(mock, { .status = 500 });
    assert_int_equal(verdict_of(mock), PL_AUTH_FAILED);
    MOCK_SCRIPT(mock, VALID_TICKET, { .status = 500, .body = "{'status':{'allowed':true}}" });
    assert_int_equal(verdict_of(mock), PL_AUTH_FAILED);
    MOCK_SCRIPT(mock, VALID_TICKET, { .body = "<html>" });
    assert_int_equal(verdict_of(mock), PL_AUTH_FORBIDDEN);
}

static void checks_are_rationed(void **state)
{
    int64_t debt_until_ns = 0;
    int admitted = 0;

    for (int i = 0; i < 1000; i++)
        admitted += pl_auth_admit(&debt_until_ns, PL_HOUR);
    assert_int_equal(admitted, 30);
    for (int i = 0; i < 1000; i++)
        admitted += pl_auth_admit(&debt_until_ns, PL_HOUR + PL_SECOND);
    assert_int_equal(admitted, 40);
}

static void the_users_own_token_is_not_the_ticket(void **state)
{
    struct mock_api *mock = *state;
    struct pl_kube_config *config = mock_config(mock);
    config->token = strdup("own");
    PL_AUTO(pl_kube_freep) struct pl_kube *kube = mock_client(mock, config);
    struct pl_agents agents = { kube, "plimsoll", "plimsoll", "plimsoll-viewer" };
    PL_AUTO(pl_json_freep) pl_json *pod = quoted_json("{'uid':'u-1','node':'a'}");
    PL_AUTO(pl_json_discard) struct pl_json_builder files = { 0 };
    struct pl_error error;

    MOCK_SCRIPT(mock, { .body = PODS(AGENT("a", "Running")) },
                { "plimsoll.dev/files/u-1", .body = "{'status':{'token':'minted'}}" },
                { "Plimsoll-Ticket: minted\r\n", .body = "{'files':[]}" });
    pl_json_open_array(&files, NULL);
    assert_ok(pl_agents_files(&agents, pod, &files, &error));
    assert_holds(mock->requests[2].text, "/pods/a-Running:7/proxy/v1/files?uid=u-1 ");
}

static void nodes_that_fail_are_named_and_the_rest_are_shown(void **state)
{
    struct mock_api *mock = *state;
    PL_AUTO(pl_kube_freep) struct pl_kube *kube = mock_client(mock, NULL);
    PL_AUTO(pl_json_freep) pl_json *usage = NULL;
    struct pl_error error;

    /* Node a is in the middle of an upgrade. The three that are asked answer in any order. */
    MOCK_SCRIPT(
        mock,
        { .body = PODS(
              AGENT("a", "Pending") "," AGENT("a", "Running") "," AGENT("a", "Failed") "," AGENT(
                  "b", "Running") "," AGENT("c", "Running") "," AGENT("d", "Pending")) },
        { .body = "{'node':{'name':'x'},'pods':[{'uid':'u-1'}]}" },
        { .status = 503, .body = "no route to host" }, { .body = "{}" });
    assert_ok(pl_agents_usage(&(struct pl_agents){ kube, "plimsoll" }, &(struct pl_question){ 0 },
                              &usage, &error));

    PL_AUTO(pl_freep) char *problems = pl_json_print(pl_json_at(usage, "problems"));
    assert_int_equal(pl_json_count(pl_json_at(usage, "pods")), 1);
    assert_int_equal(pl_json_count(pl_json_at(usage, "problems")), 3);
    assert_holds(problems, "no route to host");
    assert_holds(problems, "not a Plimsoll agent");
    assert_holds(problems, "{\"node\":\"d\",\"message\":\"its agent is not running\"}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MOCKED(the_review_is_of_the_tickets_account_and_the_pod),
        MOCKED(anything_short_of_a_clear_yes_is_a_no),
        cmocka_unit_test(checks_are_rationed),
        MOCKED(the_users_own_token_is_not_the_ticket),
        MOCKED(nodes_that_fail_are_named_and_the_rest_are_shown),
    };
    return cmocka_run_group_tests(tests, certificates_setup, certificates_teardown);
}
