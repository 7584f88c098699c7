#include "enforce/judge.h"

#include <stdlib.h>

#include "base/number.h"
#include "support/test.h"

enum {
    VOLUME,
    POD,
    CONTAINER,
    INODES,
    LIMITS
};

static struct pl_limit items[LIMITS] = {
    [VOLUME] = { PL_CAUSE_EMPTY_DIR, .value = 100 },
    [POD] = { PL_CAUSE_POD, .value = 1000 },
    [CONTAINER] = { PL_CAUSE_CONTAINER, .value = 600 },
    [INODES] = { PL_CAUSE_INODES, .value = 5000 },
};
static const struct pl_limits limits = { items, LIMITS };

static const struct pl_policy observe = { PL_MODE_OBSERVE };
static const struct pl_policy refusing = { PL_MODE_ENFORCE, .refusal_error = EDQUOT };
static const struct pl_policy blocked = { PL_MODE_ENFORCE, .blocker = "a budget" };

static struct pl_judge_input input_of(const struct pl_reading *readings, struct pl_policy policy)
{
    return (struct pl_judge_input){
        .limits = &limits,
        .readings = readings,
        .policy = policy,
        .slack_bytes = 8,
        .warn_percent = 85,
        .node_room_bytes = PL_UNLIMITED,
        .node_room_inodes = PL_UNLIMITED,
    };
}

static void gives_each_verdict(void **state)
{
    const struct pl_policy enforce = { PL_MODE_ENFORCE };
    const struct {
        struct pl_reading readings[LIMITS];
        struct pl_policy policy;
        struct pl_verdict expected;
    } cases[] = {
        { { { 85 }, { 850 } }, enforce, { PL_ACTION_NONE } },
        { { { 86 } }, enforce, { PL_ACTION_WARN, VOLUME, 86 } },
        { { { 100 }, { 1000 }, { 600 }, { 5000 } }, enforce, { PL_ACTION_WARN, VOLUME, 100 } },
        { { { 101 } }, enforce, { PL_ACTION_EVICT, VOLUME, 101 } },
        { { { 108 } }, enforce, { PL_ACTION_EVICT, VOLUME, 108 } },
        { { { 109 } }, enforce, { PL_ACTION_EVICT, VOLUME, 109, .past_fence = true } },
        { { { 101 }, { 1001 }, { 601 } }, enforce, { PL_ACTION_EVICT, VOLUME, 101 } },
        { { { 99 }, { 1001 }, { 601 } }, enforce, { PL_ACTION_EVICT, POD, 1001 } },
        { { { 99 }, { 999 }, { 601 } }, enforce, { PL_ACTION_EVICT, CONTAINER, 601 } },
        { { [INODES] = { 5001 } }, enforce, { PL_ACTION_EVICT, INODES, 5001 } },
        { { { 900 } }, observe, { PL_ACTION_OBSERVE, VOLUME, 900 } },
        { { { 900 } }, { PL_MODE_EXEMPT }, { PL_ACTION_NONE } },
        { { { 900 } }, { PL_MODE_OFF }, { PL_ACTION_NONE } },
        { { { 900 } }, { PL_MODE_UNKNOWN }, { PL_ACTION_NONE } },
        { { { 200 } }, blocked, { PL_ACTION_DEFER, VOLUME, 200 } },
        { { { 201 } }, blocked, { PL_ACTION_EVICT, VOLUME, 201 } },
        { { { 150 }, { 0 }, { 1201 } }, blocked, { PL_ACTION_EVICT, CONTAINER, 1201 } },
        /* A past burst counts only where it stands in for the latch. */
        { { { 0, .peak = 109 } }, observe, { PL_ACTION_OBSERVE, VOLUME, 109 } },
        { { { 0, .peak = 108 } }, observe, { PL_ACTION_NONE } },
        { { { 0, .peak = 900 } }, enforce, { PL_ACTION_NONE } },
        /* The latch outlives freed space, a new blocker and a change of mode. */
        { { { 0, true, .fired_at = 109 } },
          blocked,
          { PL_ACTION_EVICT, VOLUME, 109, .fired = true } },
        { { { 0, true, .fired_at = 109 } },
          observe,
          { PL_ACTION_EVICT, VOLUME, 109, .fired = true } },
        { { [CONTAINER] = { 0, true, .fired_at = 609 } },
          enforce,
          { PL_ACTION_EVICT, CONTAINER, 609, true, true } },
        { { [CONTAINER] = { 0, true, .fired_at = 1001 } },
          enforce,
          { PL_ACTION_EVICT, POD, 1001, true, true } },
    };

    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        struct pl_judge_input pod = input_of(cases[i].readings, cases[i].policy);
        struct pl_verdict got = pl_judge(&pod), expected = cases[i].expected;
        if (got.action != expected.action || got.limit != expected.limit ||
            got.used != expected.used || got.fired != expected.fired ||
            got.past_fence != expected.past_fence)
            fail_msg("case %zu: action %d for limit %zu at %ld", i, got.action, got.limit,
                     got.used);
    }
}

static void an_ended_pod_goes_only_if_the_fence_ended_it(void **state)
{
    struct pl_reading readings[LIMITS] = { { 500 } };
    struct pl_judge_input pod = input_of(readings, (struct pl_policy){ PL_MODE_ENFORCE });
    pod.ended = true;

    assert_int_equal(pl_judge(&pod).action, PL_ACTION_NONE);
    readings[VOLUME] = (struct pl_reading){ 0, true, .fired_at = 109 };
    assert_int_equal(pl_judge(&pod).action, PL_ACTION_EVICT);
}

static void growth_under_any_limit_raises_the_excess(void **state)
{
    struct pl_reading readings[LIMITS] = { [VOLUME] = { 101 }, [POD] = { 1020 } };
    struct pl_judge_input pod = input_of(readings, (struct pl_policy){ PL_MODE_ENFORCE });

    assert_int_equal(pl_judge(&pod).excess, 21);
    readings[POD].used += 500;
    assert_int_equal(pl_judge(&pod).used, 101);
    assert_int_equal(pl_judge(&pod).excess, 521);
}

static void assert_thresholds(int64_t used, struct pl_policy policy, int64_t room,
                              struct pl_limit_thresholds thresholds)
{
    struct pl_judge_input pod = input_of((struct pl_reading[LIMITS]){ { used } }, policy);
    pod.node_room_bytes = room;
    assert_int_equal(pl_judge_thresholds(&pod, VOLUME).wake, thresholds.wake);
    assert_int_equal(pl_judge_thresholds(&pod, VOLUME).fence, thresholds.fence);
}

static void the_fence_moves_with_blockers_and_the_nodes_room(void **state)
{
    const struct pl_policy enforce = { PL_MODE_ENFORCE }, unknown = { PL_MODE_UNKNOWN };

    assert_thresholds(0, enforce, 0, (struct pl_limit_thresholds){ 85, 108 });
    assert_thresholds(100, enforce, 0, (struct pl_limit_thresholds){ 100, 108 });
    assert_thresholds(101, enforce, 0, (struct pl_limit_thresholds){ 108, 108 });
    assert_thresholds(90, observe, 0, (struct pl_limit_thresholds){ 100, PL_UNLIMITED });
    assert_thresholds(90, unknown, 0, (struct pl_limit_thresholds){ PL_UNLIMITED, PL_UNLIMITED });
    assert_thresholds(120, blocked, PL_UNLIMITED, (struct pl_limit_thresholds){ 200, 208 });
    assert_thresholds(120, blocked, 30, (struct pl_limit_thresholds){ 150, 158 });
    assert_thresholds(90, blocked, -500, (struct pl_limit_thresholds){ 100, 108 });
}

/* Whatever the policy and the node's state, a pod within its limits stays and is not fenced. */
static void never_harms_a_pod_within_its_limits(void **state)
{
    unsigned seed = 1;

    for (int round = 0; round < 100000; round++) {
        struct pl_reading readings[LIMITS] = { 0 };
        for (size_t i = 0; i < LIMITS; i++)
            readings[i].used = items[i].value - (rand_r(&seed) % 2 ? 0 : rand_r(&seed) % 100);
        struct pl_judge_input pod = input_of(readings, (struct pl_policy){ rand_r(&seed) % 5 });
        pod.policy.blocker = rand_r(&seed) % 2 ? "a budget" : NULL;
        pod.node_room_bytes = pod.node_room_inodes = rand_r(&seed) % 4000 - 2000;
        pod.slack_bytes = rand_r(&seed) % 2 ? 0 : INT64_MAX;

        struct pl_verdict verdict = pl_judge(&pod);
        assert_true(verdict.action <= PL_ACTION_WARN && !verdict.past_fence);
        for (size_t i = 0; i < LIMITS; i++)
            assert_true(pl_judge_thresholds(&pod, i).fence >= items[i].value);
    }
}

static void a_quota_leaves_room_below_its_limit(void **state)
{
    static const struct {
        enum pl_cause cause;
        int64_t limit, quota;
    } cases[] = {
        { PL_CAUSE_EMPTY_DIR, 64 * PL_MIB, 63 * PL_MIB },
        { PL_CAUSE_EMPTY_DIR, 100 * PL_GIB, 100 * PL_GIB - 8 * PL_MIB },
        { PL_CAUSE_CONTAINER, 64 * PL_MIB, 60 * PL_MIB },
        { PL_CAUSE_POD, 100 * PL_GIB, 100 * PL_GIB - 64 * PL_MIB },
        { PL_CAUSE_POD, 0, 0 },
        { PL_CAUSE_INODES, 5000, 5000 },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        struct pl_limit limit = { cases[i].cause, .value = cases[i].limit };
        struct pl_judge_input pod = input_of(&(struct pl_reading){ .can_refuse = true }, refusing);
        pod.limits = &(struct pl_limits){ &limit, 1 };
        assert_int_equal(pl_judge_thresholds(&pod, 0).quota, cases[i].quota);
    }
}

static void a_pod_with_a_quota_is_evicted_only_at_its_fence(void **state)
{
    struct pl_reading readings[LIMITS] = { { 108, .can_refuse = true } };
    struct pl_judge_input pod = input_of(readings, refusing);
    assert_int_equal(pl_judge(&pod).action, PL_ACTION_WARN);
    readings[VOLUME].used = 109;
    assert_int_equal(pl_judge(&pod).action, PL_ACTION_EVICT);

    readings[VOLUME] = (struct pl_reading){ 101, .can_refuse = false };
    assert_int_equal(pl_judge(&pod).action, PL_ACTION_EVICT);
    assert_int_equal(pl_judge_thresholds(&pod, VOLUME).quota, PL_UNLIMITED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gives_each_verdict),
        cmocka_unit_test(an_ended_pod_goes_only_if_the_fence_ended_it),
        cmocka_unit_test(growth_under_any_limit_raises_the_excess),
        cmocka_unit_test(the_fence_moves_with_blockers_and_the_nodes_room),
        cmocka_unit_test(a_quota_leaves_room_below_its_limit),
        cmocka_unit_test(a_pod_with_a_quota_is_evicted_only_at_its_fence),
        cmocka_unit_test(never_harms_a_pod_within_its_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
