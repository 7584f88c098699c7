#include "base/clock.h"

#include <errno.h>

#include "support/test.h"

static void times_round_trip_through_utc(void **state)
{
    int64_t ns;
    assert_ok(pl_time_parse("2025-03-01T01:30:00.25+02:00", &ns));
    assert_string_equal(pl_time_format_micro(ns).text, "2025-02-28T23:30:00.250000Z");
    assert_ok(pl_time_parse("1970-01-01T00:01:00Z", &ns));
    assert_int_equal(ns, PL_MINUTE);
    assert_int_equal(pl_time_parse("2025-03-01T01:30:00", &ns), -EINVAL);
    assert_int_equal(pl_time_parse("9999-01-01T00:00:00Z", &ns), -ERANGE);
}

static void durations_follow_go(void **state)
{
    static const struct {
        const char *text;
        int r;
        int64_t ns;
    } cases[] = {
        { "0", 0, 0 },
        { "1h30m", 0, 90 * PL_MINUTE },
        { "-1.5ms", 0, -1500000 },
        { ".5s", 0, PL_SECOND / 2 },
        { "", -EINVAL },
        { "15", -EINVAL },
        { "1d", -EINVAL },
        { "9999999h", -ERANGE },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        int64_t ns = 0;
        assert_int_equal(pl_duration_parse(cases[i].text, &ns), cases[i].r);
        assert_int_equal(ns, cases[i].ns);
    }
}

static void durations_are_rounded_for_people(void **state)
{
    assert_string_equal(pl_duration_format(0).text, "0s");
    assert_string_equal(pl_duration_format(250 * PL_MILLISECOND).text, "250ms");
    assert_string_equal(pl_duration_format(185 * PL_SECOND).text, "3m5s");
    assert_string_equal(pl_duration_format(48 * PL_HOUR).text, "2d");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_round_trip_through_utc),
        cmocka_unit_test(durations_follow_go),
        cmocka_unit_test(durations_are_rounded_for_people),
    };
    return cmocka_run_group_tests_name("clock", tests, NULL, NULL);
}
