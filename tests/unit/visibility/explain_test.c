#include "base/clock.h"
#include "capture.h"
#include "inspect/explanation.h"
#include "inspect/explanation_print.h"
#include "support/allocation.h"
#include "support/quoted_json.h"

// clang-format off
#define RECORD(namespace, uid, minute, rest) \
    "{'namespace':'" namespace "','pod':'web','uid':'" uid "','node':'n1'," \
    "'time':'1970-01-01T00:" minute ":00.000000Z'," rest "}"
#define REPORT(records) "[{'status':{'evictions':[" records "]}}]"
#define SPEC "'nodeName':'n1','containers':[{'name':'app','resources':{'limits':{'ephemeral-storage':'1Gi'}}}]"
// clang-format on

#define EVIDENCE(...)                                                                              \
    PL_AUTO(pl_evidence_done) struct pl_evidence evidence = { "shop", "web", __VA_ARGS__ }

static char *story_of(const struct pl_evidence *evidence)
{
    PL_AUTO(pl_json_freep) pl_json *explanation = NULL;
    assert_ok(pl_explanation_compile(evidence, &explanation));
    return printed_by(false, pl_explanation_print(terminal, explanation, PL_HOUR));
}

static void a_pod_of_another_namespace_is_no_trace(void **state)
{
    EVIDENCE(.reports = quoted_json(REPORT(RECORD("bank", "u-9", "10", "'outcome':'evicted'"))),
             .events =
                 quoted_json("[{'metadata':{'annotations':{'plimsoll.dev/record':'{cut'}}}]"));
    pl_json *explanation = NULL;
    assert_int_equal(pl_explanation_compile(&evidence, &explanation), -ENOENT);
}

static void the_latest_eviction_is_told_in_full(void **state)
{
    // clang-format off
    EVIDENCE(.reports = quoted_json(REPORT(
        RECORD("shop", "u-0", "10", "'outcome':'evicted','message':'Old. ','used':1") ","
        RECORD("shop", "u-1", "55", "'outcome':'evicted','cause':'inodes','used':5000,'limit':4096"))));
    // clang-format on
    PL_AUTO(pl_freep) char *story = story_of(&evidence);

    assert_holds(
        story,
        "Pod shop/web is gone.\n\nIt was evicted from node n1 at 1970-01-01T00:55:00Z, 5m ago");
    assert_holds(story, "It had reached 5000, against a limit of 4096.");
    assert_holds(story, "An earlier pod of this name was evicted from node n1 at "
                        "1970-01-01T00:10:00Z, 50m ago:\n  Old.\n");
    assert_null(strstr(story, "reached 1,"));
}

static void an_observed_pod_was_not_stopped(void **state)
{
    EVIDENCE(.pod = quoted_pod_json(NULL, SPEC, "'phase':'Running'"),
             .reports = quoted_json(REPORT(
                 RECORD("shop", "u-1", "10",
                        "'outcome':'observed','fenced':true,'writer':{'name':'dd','pid':7}"))));
    PL_AUTO(pl_freep) char *story = story_of(&evidence);

    assert_holds(story, "It would have been evicted");
    assert_holds(story, "The writer was dd (PID 7 on the node).\n  It was left running");
}

static void the_kubelets_eviction_is_not_claimed(void **state)
{
    EVIDENCE(.pod = quoted_pod_json(
                 NULL, SPEC, "'phase':'Failed','reason':'Evicted','message':'Low on memory.'"),
             .reports = quoted_json(REPORT(RECORD("shop", "u-1", "10", "'outcome':'observed'"))));
    PL_AUTO(pl_freep) char *story = story_of(&evidence);

    assert_holds(story, "It was evicted, but not by Plimsoll:\n  Low on memory.\n");
    assert_holds(story, "app 1Gi\n");
}

static void the_kubelets_event_outlives_its_pod(void **state)
{
    EVIDENCE(.events = quoted_json("[{'reason':'Evicted','message':'Low on disk.'}]"));
    PL_AUTO(pl_freep) char *story = story_of(&evidence);
    assert_holds(story, "is gone.\n\nIt was evicted, but not by Plimsoll:\n  Low on disk.\n");
}

static void a_scan_in_progress_is_mentioned(void **state)
{
    EVIDENCE(.usage = quoted_json("{'pods':[{'scopes':[{'state':'scanning'}]}]}"));
    PL_AUTO(pl_freep) char *story = story_of(&evidence);
    assert_holds(story, "still being scanned");
}

static void a_deleted_namesake_that_still_runs_is_not_taken_for_the_pod(void **state)
{
    EVIDENCE(.pod = quoted_pod_json(NULL, SPEC, "'phase':'Running'"),
             .usage = quoted_json("{'pods':[{'uid':'u-0','heldBytes':2048},"
                                  "{'uid':'u-1','heldBytes':1024}]}"));
    PL_AUTO(pl_freep) char *story = story_of(&evidence);
    assert_holds(story, "It holds 1Ki of disk");
}

static int compile(void *evidence)
{
    PL_AUTO(pl_json_freep) pl_json *explanation = NULL;
    return pl_explanation_compile(evidence, &explanation);
}

static void compiling_survives_failed_allocations(void **state)
{
    EVIDENCE(.pod = quoted_pod_json(NULL, SPEC, NULL),
             .reports = quoted_json(REPORT(RECORD("shop", "u-1", "10", "'outcome':'evicted'"))));
    fail_each_allocation(compile, &evidence);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pod_of_another_namespace_is_no_trace),
        cmocka_unit_test(the_latest_eviction_is_told_in_full),
        cmocka_unit_test(an_observed_pod_was_not_stopped),
        cmocka_unit_test(the_kubelets_eviction_is_not_claimed),
        cmocka_unit_test(the_kubelets_event_outlives_its_pod),
        cmocka_unit_test(a_scan_in_progress_is_mentioned),
        cmocka_unit_test(a_deleted_namesake_that_still_runs_is_not_taken_for_the_pod),
        cmocka_unit_test(compiling_survives_failed_allocations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
