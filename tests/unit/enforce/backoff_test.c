#include "enforce/backoff.h"

#include "base/array.h"
#include "base/clock.h"
#include "support/quoted_json.h"

#define EPOCH_NS (1000 * PL_HOUR)

/* Evicts a pod that was created `age_ns` ago, and returns its wait in seconds. */
static int64_t evict(struct pl_offences *offences, int64_t now_ns, int64_t age_ns)
{
    int64_t created_ns = (now_ns - age_ns) / PL_SECOND * PL_SECOND;
    struct pl_pod pod = { .created_ns = created_ns, .start_ns = created_ns };

    *offences = pl_offences_with(*offences, &pod, now_ns);
    return pl_backoff_wait_ns(*offences, &pod, now_ns) / PL_SECOND;
}

static void no_window_holds_too_many_pods(void **state)
{
    for (int64_t life_ns = PL_MILLISECOND; life_ns < 9 * PL_MINUTE; life_ns += life_ns / 2) {
        struct pl_offences offences = { 0 };
        int64_t starts_ns[20] = { EPOCH_NS };

        for (size_t i = 1; i < PL_COUNT(starts_ns); i++) {
            int64_t now_ns = starts_ns[i - 1] + life_ns;
            int64_t wait = evict(&offences, now_ns, life_ns);
            assert_true(i == 1 ? wait == 0 : wait >= 40 && wait <= 300);
            starts_ns[i] = now_ns + wait * PL_SECOND;
            assert_true(i < 3 || starts_ns[i] - starts_ns[i - 3] > 2 * PL_MINUTE);
            assert_true(i < 8 || starts_ns[i] - starts_ns[i - 8] > 10 * PL_MINUTE);
        }
    }
}

static void replicas_that_go_together_are_one_round(void **state)
{
    struct pl_offences offences = { 0 };

    for (int i = 0; i < 10; i++)
        assert_int_equal(evict(&offences, EPOCH_NS + i * PL_SECOND, (5 + i) * PL_SECOND), 0);
    for (int i = 0; i < 10; i++)
        assert_int_equal(evict(&offences, EPOCH_NS + (20 + i) * PL_SECOND, 12 * PL_SECOND), 40);
}

static void old_offences_and_long_lived_pods_do_not_wait(void **state)
{
    struct pl_offences offences = { .rounds = 9, .time_ns = EPOCH_NS };

    assert_int_equal(evict(&offences, EPOCH_NS + PL_MINUTE, PL_HOUR), 0);
    assert_int_equal(evict(&offences, EPOCH_NS + 16 * PL_MINUTE, PL_SECOND), 0);
    offences = (struct pl_offences){ .rounds = INT64_MAX, .time_ns = EPOCH_NS };
    assert_int_equal(evict(&offences, EPOCH_NS + PL_MINUTE, PL_SECOND), 300);
}

static void a_rollout_counts_only_where_it_reaches_the_pod(void **state)
{
    static const struct {
        const char *revision;
        int partition;
        bool expected;
    } cases[] = {
        { "old", 0, false }, { "new", 0, true }, { "new", 2, true }, { "new", 3, false }
    };
    PL_AUTO(pl_pod_freep)
    struct pl_pod *pod = quoted_pod(
        "'labels':{'" PL_REVISION_LABEL "':'old','apps.kubernetes.io/pod-index':'2'}", NULL, NULL);

    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        PL_AUTO(pl_json_freep)
        pl_json *set = quoted_json("{'spec':{'updateStrategy':{'rollingUpdate':{'partition':%d}}},"
                                   "'status':{'updateRevision':'%s'}}",
                                   cases[i].partition, cases[i].revision);
        assert_int_equal(pl_statefulset_has_moved_on(set, pod), cases[i].expected);
    }
    for (int old_pods = 3; old_pods <= 4; old_pods++) {
        PL_AUTO(pl_json_freep)
        pl_json *set = quoted_json("{'spec':{'updateStrategy':{'type':'RollingUpdate'}},"
                                   "'status':{'updateRevision':'new','currentReplicas':%d}}",
                                   old_pods);
        assert_int_equal(pl_statefulset_has_moved_on(set, pod), old_pods == 3);
    }
}

static void reads_the_grace_as_users_type_it(void **state)
{
    static const struct {
        const char *text;
        int64_t seconds;
        int result;
    } cases[] = {
        { "20s", 20 },
        { "20", 20 },
        { "1m", 60 },
        { "1500ms", 2 },
        { "0", 1 },
        { "1h", 90 },
        { "99999999999999999999", 90 },
        { "20 seconds", 90, -EINVAL },
        { "-5s", 90, -EINVAL },
        { "", 90, -EINVAL },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        char metadata[128];
        int64_t seconds;
        snprintf(metadata, sizeof(metadata), "'annotations':{'" PL_GRACE_ANNOTATION "':'%s'}",
                 cases[i].text);
        PL_AUTO(pl_pod_freep)
        struct pl_pod *pod = quoted_pod(metadata, "'terminationGracePeriodSeconds':90", NULL);

        assert_int_equal(pl_grace_seconds(pod, &seconds), cases[i].result);
        assert_int_equal(seconds, cases[i].seconds);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_window_holds_too_many_pods),
        cmocka_unit_test(replicas_that_go_together_are_one_round),
        cmocka_unit_test(old_offences_and_long_lived_pods_do_not_wait),
        cmocka_unit_test(a_rollout_counts_only_where_it_reaches_the_pod),
        cmocka_unit_test(reads_the_grace_as_users_type_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
