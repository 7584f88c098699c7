#include "history/recommend.h"

#include "fixture.h"

static void follows_the_rule(void **state)
{
    static const struct {
        struct pod pod;
        enum pl_advice_verdict verdict;
        int64_t request, limit, size_limit;
    } cases[] = {
        { { .layer = 20, .data = 30 }, PL_NO_LIMIT, 52, 120, 40 },
        { { .layer = 20, .data = 30, .limit = 120 }, PL_FINE, 52, 120, 40 },
        { { .layer = 20, .data = 30, .limit = 1024 }, PL_TOO_GENEROUS, 52, 120, 40 },
        { { .layer = 20, .data = 30, .limit = 50 }, PL_FINE, 52, 120, 40 },
        { { .layer = 20, .data = 30, .limit = 49 }, PL_WOULD_BE_EVICTED, 52, 120, 40 },
        { { .layer = 20, .data = 30, .size_limit = 29 }, PL_WOULD_BE_EVICTED, 52, 120, 40 },
        { { .logs = 80, .limit = 200 }, PL_FINE, 80, 144, 16 },
        { { .data = 32, .limit = 9000, .growing = true }, PL_TOO_LITTLE_EVIDENCE, 32, 144, 64 },
        { { .data = 31, .size_limit = 32, .cut_short = true }, PL_WOULD_BE_EVICTED, 32, 144, 64 },
        { { .data = 8, .limit = 512, .cut_short = true }, PL_TOO_LITTLE_EVIDENCE, 8, 512, 16 },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        HISTORY(history);
        struct pl_recommendation advice;
        assert_ok(try_report(history, cases[i].pod, NOW + PL_HOUR));
        assert_ok(restart(&history));
        pl_recommend(history, PL_HOUR, NULL, &advice);
        assert_int_equal(advice.verdict, cases[i].verdict);
        assert_int_equal(advice.pod.request_bytes / PL_MIB, cases[i].request);
        assert_int_equal(advice.pod.limit_bytes / PL_MIB, cases[i].limit);
        assert_int_equal(advice.scopes[1].limit_bytes / PL_MIB, cases[i].size_limit);
    }
}

/* Without one it is given 52Mi and 120Mi. */
static void keeps_within_limit_ranges(void **state)
{
#define SIZE(key, size) ",'" key "':{'ephemeral-storage':'" size "'}"
#define RANGE(type, sizes) "{'type':'" type "'" sizes "}"
    static const struct {
        const char *limits;
        int64_t present_limit;
        enum pl_advice_verdict verdict;
        int64_t request, limit;
        const char *refusal;
    } cases[] = {
        { RANGE("PersistentVolumeClaim", SIZE("min", "1Gi")), 0, PL_NO_LIMIT, 52, 120 },
        { RANGE("Container", ",'max':{'memory':'1Mi'}"), 0, PL_NO_LIMIT, 52, 120 },
        { RANGE("Container", SIZE("min", "100Mi")), 0, PL_NO_LIMIT, 100, 120 },
        { RANGE("Container", SIZE("min", "1Gi")), 1024, PL_FINE, 1024, 1024 },
        { RANGE("Pod", SIZE("min", "200Mi")), 0, PL_NO_LIMIT, 200, 200 },
        { RANGE("Container", SIZE("maxLimitRequestRatio", "2")), 0, PL_NO_LIMIT, 60, 120 },
        { RANGE("Pod", SIZE("maxLimitRequestRatio", "1200m")), 0, PL_NO_LIMIT, 101, 120 },
        { RANGE("Pod", SIZE("maxLimitRequestRatio", "1")), 0, PL_NO_LIMIT, 120, 120 },
        { RANGE("Container", SIZE("default", "50Mi")), 0, PL_NO_LIMIT, 52, 120 },
        { RANGE("Container", SIZE("default", "49Mi")), 0, PL_WOULD_BE_EVICTED, 52, 120 },
        { RANGE("Container", SIZE("default", "49Mi")), 120, PL_FINE, 52, 120 },
        { RANGE("Container", SIZE("max", "120Mi")), 0, PL_NO_LIMIT, 52, 120 },
        { RANGE("Container", SIZE("max", "100Mi")) "," RANGE("Container", SIZE("max", "9Ei")), 0,
          PL_NO_LIMIT, 52, 120,
          "a container needs a limit of 120Mi, and the namespace's LimitRange allows 100Mi" },
        { RANGE("Pod", SIZE("max", "100Mi")), 0, PL_NO_LIMIT, 52, 120,
          "a pod needs a limit of 120Mi, and the namespace's LimitRange allows 100Mi" },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        HISTORY(history);
        PL_AUTO(pl_json_freep)
        pl_json *range = quoted_json("{'spec':{'limits':[%s]}}", cases[i].limits);
        struct pl_recommendation advice;
        report(history, NOW + PL_HOUR, 1, .layer = 20, .data = 30, .limit = cases[i].present_limit);
        pl_limit_range_narrow(&history->limit_range, range);
        pl_recommend(history, PL_HOUR, NULL, &advice);
        assert_int_equal(advice.verdict, cases[i].verdict);
        assert_int_equal(advice.pod.request_bytes, cases[i].request * PL_MIB);
        assert_int_equal(advice.pod.limit_bytes, cases[i].limit * PL_MIB);
        assert_string_equal(advice.refusal.text, cases[i].refusal ?: "");
    }
}

static void a_refused_call_wanted_at_least_the_limit(void **state)
{
    HISTORY(history);
    PL_AUTO(pl_pod_freep)
    struct pl_pod *pod = quoted_pod(
        NULL,
        "'containers':[{'name':'app'}],'volumes':[{'name':'data','emptyDir':{'sizeLimit':'1Gi'}}]",
        NULL);
    PL_AUTO(pl_summary_freep) struct pl_summary *summary = NULL;
    struct pl_recommendation advice;

    report(history, NOW + PL_HOUR, 1, .data = 100, .limit = 4096, .size_limit = 1024);
    assert_ok(pl_summary_new(pod, NOW, &summary));
    pl_summary_hit_limit(
        summary, &(struct pl_limit){ PL_CAUSE_EMPTY_DIR, .subject = "data", .value = PL_GIB });
    assert_ok(pl_history_add(history, summary, &(struct pl_sighting){ NOW + PL_HOUR, 0, KEEP }));
    assert_ok(pl_history_settle(history, NOW + PL_HOUR, KEEP));
    pl_recommend(history, PL_HOUR, NULL, &advice);
    assert_int_equal(advice.verdict, PL_WOULD_BE_EVICTED);
    assert_int_equal(advice.scopes[1].peak.bound, PL_BOUND_CUT_SHORT);
    assert_int_equal(advice.scopes[1].limit_bytes, 2 * PL_GIB);
}

static void the_time_between_pods_is_no_evidence(void **state)
{
    HISTORY(history);
    struct pl_recommendation advice;
    report(history, NOW + PL_SECOND, 1, .limit = 9000, .ended = true);
    report(history, NOW + DAY + PL_SECOND, 2, NOW + DAY, .limit = 9000, .ended = true);
    pl_recommend(history, PL_HOUR, NULL, &advice);
    assert_int_equal(advice.verdict, PL_TOO_LITTLE_EVIDENCE);
}

/* A CI runner deletes its pods, so they never complete. */
static void more_short_pods_than_are_listed_are_evidence(void **state)
{
    HISTORY(history);
    struct pl_recommendation advice;

    for (int i = 0; i < 2 * PL_HISTORY_ENDED_PODS; i++) {
        int64_t started_ns = NOW + i * 2 * PL_MINUTE;
        report(history, started_ns + 100 * PL_SECOND, i, started_ns, .ended = true);
        pl_recommend(history, PL_HOUR, NULL, &advice);
        assert_int_equal(advice.has_enough_evidence, i >= 30);
    }
}

static void an_injected_container_is_carried_by_the_first(void **state)
{
    HISTORY(history);
    PL_AUTO(pl_json_freep) pl_json *template = quoted_json("{'containers':[{'name':'own'}]}");
    struct pl_summary_scope own = { { "own", PL_SCOPE_LAYER, .limit_bytes = PL_UNLIMITED } };
    struct pl_summary summary = {
        "pod-1",        "shop",          "pod-1", *WEB, NOW, NOW, .limit_bytes = PL_UNLIMITED,
        .scopes = &own, .scope_count = 1
    };
    struct pl_recommendation advice;

    assert_ok(pl_history_add(history, &summary, &(struct pl_sighting){ NOW, 0, KEEP }));
    report(history, NOW, 1, .layer = 20, .data = 30);
    pl_recommend(history, 0, template, &advice);
    assert_true(advice.scopes[1].is_injected);
    assert_int_equal(advice.scopes[0].limit_bytes, (72 + 80 + 40) * PL_MIB);
}

static void the_present_limit_is_the_newest_pods(void **state)
{
    HISTORY(history);
    struct pl_recommendation advice;
    report(history, NOW + PL_MINUTE, 2, NOW + PL_MINUTE, .data = 10, .limit = 300);
    report(history, NOW + PL_MINUTE, 1, .data = 200, .limit = 100, .ended = true);
    pl_recommend(history, PL_HOUR, NULL, &advice);
    assert_int_equal(advice.pod.present->limit_bytes, 300 * PL_MIB);
    assert_int_equal(advice.verdict, PL_TOO_LITTLE_EVIDENCE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(follows_the_rule),
        cmocka_unit_test(keeps_within_limit_ranges),
        cmocka_unit_test(a_refused_call_wanted_at_least_the_limit),
        cmocka_unit_test(the_time_between_pods_is_no_evidence),
        cmocka_unit_test(more_short_pods_than_are_listed_are_evidence),
        cmocka_unit_test(an_injected_container_is_carried_by_the_first),
        cmocka_unit_test(the_present_limit_is_the_newest_pods),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
