/* Evictions by the whole agent, under each answer that an API server can give. */
#include "agent/metrics.h"
#include "base/log.h"
#include "rig.h"
#include "support/allocation.h"
#include "support/certificates.h"
#include "support/contents.h"
#include "support/event_loop.h"
#include "support/quoted_json.h"

#define MARK                                                                                       \
    "'annotations':{'" PL_EVICTION_ANNOTATION "':'{\\'uid\\':\\'" POD_UID "\\',"                   \
    "\\'time\\':\\'2026-01-01T00:00:00Z\\',\\'cause\\':\\'emptyDir\\',\\'attempt\\':1}'},"
#define EVICTED "'phase':'Failed','reason':'Evicted'"
#define BUDGET_REFUSAL                                                                             \
    {                                                                                              \
        .status = 429, .body = "{'details':{'causes':[{'reason':'DisruptionBudget'}]}}"            \
    }

static void it_reads_the_pod_again_before_each_attempt(void **state)
{
    struct rig *rig = *state;

    rig->options.method = PL_METHOD_API;
    ANSWERS(rig, BUDGET_REFUSAL, { .status = 504 }, { .status = 403 }, { .status = 201 });
    start(rig);
    add_pod_holding(rig, 2);
    RUN_UNTIL(rig->mock->base, rig->requests == 3);
    assert_untouched(rig);
    await_eviction(rig, PL_OUTCOME_DELETED);
    assert_string_equal(rig->story, "rererere");
}

static void a_status_outlasts_conflicts_and_errors_and_yields_to_a_refusal(void **state)
{
    struct rig *rig = *state;

    ANSWERS(rig, { .status = 409 }, { .status = 500 }, { .status = 403 }, { .status = 200 });
    start(rig);
    add_pod_holding(rig, 2);
    await_eviction(rig, PL_OUTCOME_DELETED);
    assert_string_equal(rig->story, "rsrsrsrd");
}

static void a_server_that_is_starting_does_not_get_a_pod_deleted(void **state)
{
    struct rig *rig = *state;

    ANSWERS(rig, { .body = "{", .ending = MOCK_CUT }, { .status = 403 }, { .status = 200 });
    start(rig);
    add_pod_holding(rig, 2);
    await_eviction(rig, PL_OUTCOME_EVICTED);
    assert_string_equal(rig->story, "rsrsrs");
}

static void a_pod_that_is_gone_or_replaced_is_spared(void **state)
{
    struct rig *rig = *state;

    rig->options.method = PL_METHOD_API;
    ANSWERS(rig, { .status = 409 }, { .status = 404 });
    start(rig);
    add_pod_holding(rig, 2);
    RUN_UNTIL(rig->mock->base, rig->agent->counters.spared_total == 2);
    assert_string_equal(rig->story, "rere");
    assert_untouched(rig);
}

static void a_status_that_the_watch_shows_needs_no_answer(void **state)
{
    struct rig *rig = *state;

    ANSWERS(rig, { .ending = MOCK_SILENT });
    start(rig);
    add_pod_holding(rig, 2);
    RUN_UNTIL(rig->mock->base, rig->requests == 1);
    tell_watch(rig, "MODIFIED", store_pod(rig, POD_UID, MARK, LIMITED, EVICTED));
    await_eviction(rig, PL_OUTCOME_EVICTED);
    assert_string_equal(rig->story, "rs");
    assert_int_equal(rig->agent->counters.eviction_errors_total, 0);
}

static void forge_a_mark_once_spared(struct rig *rig)
{
    start(rig);
    add_pod_holding(rig, 2);
    RUN_UNTIL(rig->mock->base, rig->requests == 1);
    hold_mebibytes(rig, POD_UID, 0);
    RUN_UNTIL(rig->mock->base, rig->agent->counters.spared_total == 1);
    tell_watch(rig, "MODIFIED", store_pod(rig, POD_UID, MARK, LIMITED, RUNNING));
    RUN_UNTIL(rig->mock->base,
              pl_pod_annotation(rig->agent->residents->pod, PL_EVICTION_ANNOTATION));
    assert_untouched(rig);
}

static void a_mark_that_no_agent_wrote_kills_nothing(void **state)
{
    struct rig *rig = *state;

    rig->options.method = PL_METHOD_API;
    ANSWERS(rig, BUDGET_REFUSAL);
    forge_a_mark_once_spared(rig);
}

static void nor_does_one_that_follows_a_failed_status(void **state)
{
    struct rig *rig = *state;

    ANSWERS(rig, { .status = 500 });
    forge_a_mark_once_spared(rig);
}

static void a_deleted_pod_stays_fenced_while_it_runs(void **state)
{
    struct rig *rig = *state;

    start(rig);
    add_pod_holding(rig, 0);
    tell_watch(rig, "DELETED", rig->pods[0]);
    mock_push(rig->mock, "/api/v1/namespaces?", "{'type':'DELETED','object':" NAMESPACE "}\n");
    *rig->pods[0] = '\0';
    hold_mebibytes(rig, POD_UID, 2);
    await_tick(rig);
    assert_non_null(rig->agent->residents);
    assert_untouched(rig);

    hold_mebibytes(rig, POD_UID, 6);
    await_eviction(rig, PL_OUTCOME_DELETED);
    assert_null(strpbrk(rig->story, "sed"));
    fixture_run(rig->node, "umount " ROOTFS);
    RUN_UNTIL(rig->mock->base, !rig->agent->residents);
}

struct attempt {
    struct rig *rig;
    pl_json *pod;
};

static int follow_a_pod(void *context)
{
    const struct attempt *attempt = context;
    struct rig *rig = attempt->rig;
    PL_AUTO(pl_agent_freep) struct pl_agent *agent = NULL;
    PL_AUTO(pl_view_done) struct pl_view view = { 0 };
    PL_AUTO(pl_freep) char *metrics = NULL;

    int r = pl_agent_new(&rig->options, rig->kube, rig->meter, &agent, NULL);
    if (r < 0)
        return r;
    agent->layout.cgroup_root = rig->cgroup_root;
    r = pl_resident_put(agent, attempt->pod) ?: pl_agent_view(agent, &view);
    return r ?: pl_metrics_render(&view, (int64_t[PL_AUTH_VERDICT_COUNT]){ 0 }, &metrics);
}

static void failed_allocations_leak_nothing(void **state)
{
    struct rig *rig = *state;
    PL_AUTO(pl_json_freep)
    pl_json *pod = parse_quoted(store_pod(rig, POD_UID, "", LIMITED, RUNNING));

    lay_out_node(rig, "mount -t tmpfs none k");
    fail_each_allocation(follow_a_pod, &(struct attempt){ rig, pod });
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(it_reads_the_pod_again_before_each_attempt),
        RIGGED(a_status_outlasts_conflicts_and_errors_and_yields_to_a_refusal),
        RIGGED(a_server_that_is_starting_does_not_get_a_pod_deleted),
        RIGGED(a_pod_that_is_gone_or_replaced_is_spared),
        RIGGED(a_status_that_the_watch_shows_needs_no_answer),
        RIGGED(a_mark_that_no_agent_wrote_kills_nothing),
        RIGGED(nor_does_one_that_follows_a_failed_status),
        RIGGED(a_deleted_pod_stays_fenced_while_it_runs),
        RIGGED(failed_allocations_leak_nothing),
    };
    pl_log_setup(PL_LOG_PLAIN, PL_LOG_ERROR);
    return cmocka_run_group_tests(tests, certificates_setup, certificates_teardown);
}
