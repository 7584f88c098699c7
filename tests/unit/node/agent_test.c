/* Evictions by the whole agent, under each answer that an API server can give. */
#include "base/log.h"
#include "rig.h"
#include "serve/metrics.h"
#include "support/allocation.h"
#include "support/certificates.h"
#include "support/contents.h"
#include "support/event_loop.h"
#include "support/quoted_json.h"

#define MARK                                                                                       \
    "'annotations':{'" PL_EVICTION_ANNOTATION "':'{\\'uid\\':\\'" POD_UID "\\',"                   \
    "\\'time\\':\\'2026-01-01T00:00:00Z\\',\\'cause\\':\\'emptyDir\\'}'},"
#define EVICTED "'conditions':[{'type':'" PL_EVICTED_CONDITION "','status':'True'}]"
#define EVICTED_BY_API "'conditions':[{'type':'DisruptionTarget','reason':'EvictionByEvictionAPI'}]"
#define DELETING(seconds)                                                                          \
    "'deletionTimestamp':'2026-01-01T00:00:00Z','deletionGracePeriodSeconds':" #seconds ","
#define LOST                                                                                       \
    {                                                                                              \
        .body = "{", .ending = MOCK_CUT                                                            \
    }
#define BUDGET_REFUSAL                                                                             \
    {                                                                                              \
        .status = 429, .body = "{'details':{'causes':[{'reason':'DisruptionBudget'}]}}"            \
    }

static void it_reads_the_pod_again_before_each_attempt(void **state)
{
    struct rig *rig = *state;

    rig->options.eviction.method = PL_METHOD_API;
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

    ANSWERS(rig, LOST, { .status = 403 }, { .status = 200 });
    start(rig);
    add_pod_holding(rig, 2);
    await_eviction(rig, PL_OUTCOME_EVICTED);
    assert_string_equal(rig->story, "rsrsrsp");
}

static void a_pod_that_is_gone_or_replaced_is_spared(void **state)
{
    struct rig *rig = *state;

    rig->options.eviction.method = PL_METHOD_API;
    ANSWERS(rig, { .status = 409 });
    start(rig);
    add_pod_holding(rig, 2);
    RUN_UNTIL(rig->mock->base, rig->requests == 1);
    *rig->pods[0] = '\0';
    RUN_UNTIL(rig->mock->base, rig->agent->evictor.counters.spared_total == 2);
    assert_string_equal(rig->story, "rerr");
    assert_untouched(rig);
}

static void an_idle_pod_far_over_its_limit_keeps_its_budget(void **state)
{
    struct rig *rig = *state;

    rig->options.eviction.method = PL_METHOD_API;
    rig->resources = ",'resources':{'limits':{'ephemeral-storage':'1Mi'}}";
    ANSWERS(rig, BUDGET_REFUSAL);
    start(rig);
    /* The logs are counted first, and the volume is still being walked then. */
    fixture_run(rig->node, "cd k/pods/" POD_UID "/volumes/*/d; seq 20000 | xargs touch");
    hold_log_mebibytes(rig, 2);
    hold_mebibytes(rig, POD_UID, 20);
    tell_watch(rig, "ADDED", store_pod(rig, POD_UID, "", "", RUNNING));
    RUN_UNTIL(rig->mock->base, rig->requests == 3);
    assert_string_equal(rig->story, "rerere");
    assert_untouched(rig);
}

/* `grow` takes the pod further past a fence, in MiB. */
static void grow_until_killed(struct rig *rig, void (*grow)(struct rig *rig, int64_t mebibytes))
{
    for (int64_t mebibytes = 8; !is_killed(rig); mebibytes++) {
        assert_true(mebibytes < 60);
        grow(rig, mebibytes);
        await_tick(rig);
    }
}

static void grow_volume(struct rig *rig, int64_t mebibytes)
{
    hold_mebibytes(rig, POD_UID, mebibytes);
}

static void an_idle_volume_hides_no_log_flood_in_an_outage(void **state)
{
    struct rig *rig = *state;

    rig->resources = ",'resources':{'limits':{'ephemeral-storage':'3Mi'}}";
    ANSWERS(rig, { .status = 503 });
    start(rig);
    add_pod_holding(rig, 2);
    RUN_UNTIL(rig->mock->base, rig->requests == 1);
    grow_until_killed(rig, hold_log_mebibytes);
}

static void a_fenced_pod_is_evicted_in_spite_of_a_stray_404_or_409(void **state)
{
    struct rig *rig = *state;

    rig->options.eviction.method = PL_METHOD_API;
    ANSWERS(rig, { .status = 503 });
    start(rig);
    add_pod_holding(rig, 2);
    grow_until_killed(rig, grow_volume);

    rig->requests = 0;
    tracked(rig)->eviction.failures = 0; /* or the retries are by now seconds apart */
    ANSWERS(rig, { .status = 404 }, { .status = 409 }, { .status = 201 });
    await_eviction(rig, PL_OUTCOME_DELETED);
    assert_int_equal(rig->requests, 3);
}

static void delete_amid_the_request(struct rig *rig, const char *metadata, const char *status)
{
    rig->options.eviction.method = PL_METHOD_API;
    start(rig);
    add_pod_holding(rig, 2);
    RUN_UNTIL(rig->mock->base, rig->requests == 1);
    tell_watch(rig, "MODIFIED", store_pod(rig, POD_UID, metadata, LIMITED, status));
    tell_watch(rig, "DELETED", rig->pods[0]);
    *rig->pods[0] = '\0';
    RUN_UNTIL(rig->mock->base, tracked(rig)->deleted);
    await_tick(rig);
}

static void a_lost_answer_loses_no_record(void **state)
{
    struct rig *rig = *state;

    ANSWERS(rig, LOST);
    delete_amid_the_request(rig, DELETING(1), EVICTED_BY_API);
    await_eviction(rig, PL_OUTCOME_DELETED);
}

static void a_deletion_by_someone_else_is_not_recorded(void **state)
{
    struct rig *rig = *state;

    ANSWERS(rig, { .ending = MOCK_SILENT });
    delete_amid_the_request(rig, DELETING(30), RUNNING);
    assert_int_equal(evictions(rig, PL_OUTCOME_DELETED), 0);
}

static void draining_delivers_the_event_and_the_report(void **state)
{
    struct rig *rig = *state;

    ANSWERS(rig, { .status = 200 });
    rig->event_refusals = 2;
    start(rig);
    add_pod_holding(rig, 2);
    RUN_UNTIL(rig->mock->base, rig->requests == 2);
    assert_string_equal(rig->record_event, "");
    assert_true(pl_agent_drain(rig->agent, PL_MINUTE));
    assert_holds(rig->record_event, "Evicted");
    assert_holds(rig->report, "\"outcome\":\"evicted\"");
}

static void limits_follow_the_spec(void **state)
{
    struct rig *rig = *state;

    ANSWERS(rig, { .status = 200 });
    start(rig);
    add_pod_holding(rig, 0);
    tell_watch(rig, "MODIFIED", store_pod(rig, POD_UID, "", "'sizeLimit':'8Mi'", RUNNING));
    RUN_UNTIL(rig->mock->base, tracked(rig)->usage->by_limit[0].thresholds.fence == 12 * PL_MIB);
    tell_watch(rig, "MODIFIED", store_pod(rig, POD_UID, "", "", RUNNING));
    RUN_UNTIL(rig->mock->base, tracked(rig)->limits.count == 0);

    hold_mebibytes(rig, POD_UID, 3);
    tell_watch(rig, "MODIFIED", store_pod(rig, POD_UID, "", "'sizeLimit':'2Mi'", RUNNING));
    await_eviction(rig, PL_OUTCOME_EVICTED);
    RUN_UNTIL(rig->mock->base, *rig->record_event);
    assert_holds(rig->record_event, "exceeds the limit \\\"2Mi\\\"");
}

static void a_status_that_the_watch_shows_needs_no_answer(void **state)
{
    struct rig *rig = *state;

    ANSWERS(rig, { .ending = MOCK_SILENT }, { .status = 200 });
    start(rig);
    add_pod_holding(rig, 2);
    RUN_UNTIL(rig->mock->base, rig->requests == 1);
    tell_watch(rig, "MODIFIED", store_pod(rig, POD_UID, MARK, LIMITED, EVICTED));
    await_eviction(rig, PL_OUTCOME_EVICTED);
    assert_string_equal(rig->story, "rsp");
    assert_int_equal(rig->agent->evictor.counters.eviction_errors_total, 0);
}

static void forge_a_mark_once_spared(struct rig *rig)
{
    start(rig);
    add_pod_holding(rig, 2);
    RUN_UNTIL(rig->mock->base, rig->requests == 1);
    hold_mebibytes(rig, POD_UID, 0);
    RUN_UNTIL(rig->mock->base, rig->agent->evictor.counters.spared_total == 1);
    tell_watch(rig, "MODIFIED", store_pod(rig, POD_UID, MARK, LIMITED, RUNNING));
    RUN_UNTIL(rig->mock->base, pl_pod_annotation(tracked(rig)->object, PL_EVICTION_ANNOTATION));
    assert_untouched(rig);
}

static void a_mark_that_no_agent_wrote_kills_nothing(void **state)
{
    struct rig *rig = *state;

    rig->options.eviction.method = PL_METHOD_API;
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
    assert_non_null(rig->agent->tracker->pods);
    assert_untouched(rig);

    hold_mebibytes(rig, POD_UID, 6);
    await_eviction(rig, PL_OUTCOME_DELETED);
    RUN_UNTIL(rig->mock->base, is_killed(rig));
    assert_null(strpbrk(rig->story, "sped"));
    fixture_run(rig->node, "umount " ROOTFS);
    RUN_UNTIL(rig->mock->base, !rig->agent->tracker->pods);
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
    agent->node.layout.cgroup_root = rig->cgroup_root;
    r = pl_tracker_put(agent->tracker, attempt->pod) ?: pl_tracker_view(agent->tracker, &view);
    return r ?: pl_metrics_render(&view, (int64_t[PL_AUTH_VERDICT_COUNT]){ 0 }, &metrics);
}

static void failed_allocations_leak_nothing(void **state)
{
    struct rig *rig = *state;

    lay_out_node(rig, "mount -t tmpfs none k");
    PL_AUTO(pl_json_freep)
    pl_json *pod = parse_quoted(store_pod(rig, POD_UID, "", LIMITED, RUNNING));
    fail_each_allocation(follow_a_pod, &(struct attempt){ rig, pod });
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(it_reads_the_pod_again_before_each_attempt),
        RIGGED(a_status_outlasts_conflicts_and_errors_and_yields_to_a_refusal),
        RIGGED(a_server_that_is_starting_does_not_get_a_pod_deleted),
        RIGGED(a_pod_that_is_gone_or_replaced_is_spared),
        RIGGED(an_idle_pod_far_over_its_limit_keeps_its_budget),
        RIGGED(an_idle_volume_hides_no_log_flood_in_an_outage),
        RIGGED(a_fenced_pod_is_evicted_in_spite_of_a_stray_404_or_409),
        RIGGED(a_lost_answer_loses_no_record),
        RIGGED(a_deletion_by_someone_else_is_not_recorded),
        RIGGED(draining_delivers_the_event_and_the_report),
        RIGGED(limits_follow_the_spec),
        RIGGED(a_status_that_the_watch_shows_needs_no_answer),
        RIGGED(a_mark_that_no_agent_wrote_kills_nothing),
        RIGGED(nor_does_one_that_follows_a_failed_status),
        RIGGED(a_deleted_pod_stays_fenced_while_it_runs),
        RIGGED(failed_allocations_leak_nothing),
    };
    pl_log_setup(PL_LOG_PLAIN, PL_LOG_ERROR);
    return cmocka_run_group_tests(tests, certificates_setup, certificates_teardown);
}
