#include "base/array.h"
#include "base/clock.h"
#include "base/number.h"
#include "meter/pace.h"
#include "support/test.h"

static int64_t rest_alone(int64_t room_bytes, int64_t room_inodes, int64_t cost_ns)
{
    return pl_walk_rest_ns(
        &(struct pl_walk_pace){ room_bytes, room_inodes, cost_ns, pl_walk_weight(cost_ns), 10 });
}

static void walks_come_sooner_near_a_threshold(void **state)
{
    assert_int_equal(rest_alone(PL_UNLIMITED, PL_UNLIMITED, 1), 10 * PL_SECOND);
    assert_int_equal(rest_alone(4 * PL_GIB, PL_UNLIMITED, 1), 2 * PL_SECOND);
    assert_int_equal(rest_alone(4 * PL_GIB, 100000, 1), 500 * PL_MILLISECOND);
    assert_int_equal(rest_alone(0, PL_UNLIMITED, 1), 20 * PL_MILLISECOND);
    assert_int_equal(rest_alone(-PL_GIB, PL_UNLIMITED, 1), 20 * PL_MILLISECOND);
}

static void a_costly_walk_waits_for_its_budget(void **state)
{
    assert_in_range(rest_alone(0, 0, 4 * PL_SECOND), 36 * PL_SECOND - 1, 36 * PL_SECOND + 1);
}

static void scopes_at_their_thresholds_share_one_budget(void **state)
{
    const int64_t costs_ns[] = { 10 * PL_MILLISECOND, 10 * PL_MILLISECOND, PL_SECOND,
                                 9 * PL_SECOND };
    struct pl_walk_pace pace = { .cpu_percent = 10 };
    double share_of_core = 0;

    for (size_t i = 0; i < PL_COUNT(costs_ns); i++)
        pace.weight_sum += pl_walk_weight(costs_ns[i]);
    for (size_t i = 0; i < PL_COUNT(costs_ns); i++) {
        pace.cost_ns = costs_ns[i];
        share_of_core += (double)pace.cost_ns / (double)(pace.cost_ns + pl_walk_rest_ns(&pace));
    }
    assert_float_equal(share_of_core, 0.1, 0.0001);

    pace.cost_ns = costs_ns[0];
    assert_in_range(pl_walk_rest_ns(&pace), 0, 5 * PL_SECOND);
}

static void audits_and_rescans_are_spaced_by_their_cost(void **state)
{
    assert_int_equal(pl_audit_rest_ns(10 * PL_MINUTE, PL_MILLISECOND), 10 * PL_MINUTE);
    assert_int_equal(pl_audit_rest_ns(10 * PL_MINUTE, 3 * PL_SECOND), 100 * PL_MINUTE);
    assert_int_equal(pl_repeat_rest_ns(0), 20 * PL_MILLISECOND);
    assert_int_equal(pl_repeat_rest_ns(PL_SECOND), 9 * PL_SECOND);
}

static void the_fine_gear_goes_by_pace_not_by_nearness(void **state)
{
    static const struct {
        struct pl_approach approach;
        bool is_fine;
    } cases[] = {
        { { 4096, 0, PL_SECOND, 0 }, false },
        { { 4096, 8192, PL_MILLISECOND, 0 }, false },
        { { 13 * PL_MIB, PL_MIB, PL_MILLISECOND, 0 }, false },
        { { 50 * PL_MIB, 10 * PL_MIB, PL_SETTLING_PERIOD_NS, 0 }, true },
        { { 50 * PL_MIB, 10 * PL_MIB, PL_SECOND, 0 }, false },
        { { 10 * PL_GIB, 200 * PL_MIB, PL_SETTLING_PERIOD_NS, 0 }, false },
        { { 100 * PL_MIB, 0, PL_SECOND, 256 * PL_MIB }, true },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++)
        assert_int_equal(pl_needs_fine_gear(&cases[i].approach), cases[i].is_fine);
}

static void a_burst_that_raises_an_alert_engages_the_fine_gear(void **state)
{
    for (int64_t room = 8 * PL_MIB; room < 1000 * PL_GIB; room *= 3) {
        int64_t grown = pl_growth_until_alert(&(struct pl_approach){ room });
        assert_true(pl_needs_fine_gear(&(struct pl_approach){ room - grown, grown }));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(walks_come_sooner_near_a_threshold),
        cmocka_unit_test(a_costly_walk_waits_for_its_budget),
        cmocka_unit_test(scopes_at_their_thresholds_share_one_budget),
        cmocka_unit_test(audits_and_rescans_are_spaced_by_their_cost),
        cmocka_unit_test(the_fine_gear_goes_by_pace_not_by_nearness),
        cmocka_unit_test(a_burst_that_raises_an_alert_engages_the_fine_gear),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
