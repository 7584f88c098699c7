#include "enforce/relief.h"

#include <string.h>

#include <stdio.h>

#include "base/clock.h"
#include "base/number.h"
#include "enforce/trend.h"
#include "support/test.h"

/* 3,000 above the threshold, with a margin of 1,000. */
static struct pl_pressure filling_at(int64_t per_second)
{
    return (struct pl_pressure){
        .capacity = 100000,
        .available = 13000,
        .threshold = 10000,
        .growth_per_second = per_second,
        .horizon_ns = 10 * PL_SECOND,
    };
}

static void pressure_needs_growth_that_arrives_in_time(void **state)
{
    struct pl_pressure pressure = filling_at(200);
    assert_false(pl_pressure_is_building(&pressure));
    pressure.growth_per_second = 201;
    assert_true(pl_pressure_is_building(&pressure));

    pressure = filling_at(0);
    pressure.available = 10001;
    assert_false(pl_pressure_is_building(&pressure));
}

static void chooses_the_pod_that_fills_the_disk(void **state)
{
    static const struct {
        const char *why, *earlier, *expected;
        struct pl_candidate pods[3]; /* uid, used, growth, request, priority, evictable */
    } cases[] = {
        { "an idle pod stays, though larger and less important",
          NULL,
          "hog",
          { { "idle", 50000, 0, 0, -5, true }, { "hog", 2000, 1000, 0, 9, true } } },
        { "nobody goes in place of a blocked hog",
          NULL,
          "nobody",
          { { "logger", 9000, 20, 0, 0, true }, { "hog", 2000, 980, 0, 0, false } } },
        { "a slow writer stays, however many others trickle",
          NULL,
          "hog",
          { { "slow", 9000, 200, 0, 0, true },
            { "hog", 2000, 799, 0, 0, true },
            { "logger", 10, 1, 0, 0, true } } },
        { "pods are not what fills the disk",
          NULL,
          "nobody",
          { { "writer", 50000, 499, 0, 0, true } } },
        { "over its request comes first",
          NULL,
          "b",
          { { "a", 9000, 500, 9000, 0, true }, { "b", 2000, 500, 1000, 9, true } } },
        { "then the lower priority",
          NULL,
          "b",
          { { "a", 9000, 500, 0, 1, true }, { "b", 2000, 500, 0, 0, true } } },
        { "then the larger excess",
          NULL,
          "b",
          { { "a", 9000, 500, 8000, 0, true }, { "b", 2000, 500, 0, 0, true } } },
        { "an earlier choice stands",
          "a",
          "a",
          { { "a", 2000, 500, 0, 0, true }, { "b", 2001, 500, 0, 0, true } } },
        { "unless it has stopped",
          "a",
          "b",
          { { "a", 9000, 0, 0, 0, true }, { "b", 2001, 1000, 0, 0, true } } },
    };
    struct pl_pressure pressure = filling_at(1000);

    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        const struct pl_candidate *choice =
            pl_relief_choose(&pressure, cases[i].pods, 3, cases[i].earlier);
        if (strcmp(choice ? choice->uid : "nobody", cases[i].expected) != 0)
            fail_msg("%s", cases[i].why);
    }
}

static void spares_a_pod_too_small_to_help(void **state)
{
    struct pl_pressure pressure = filling_at(1);
    struct pl_candidate logger = { "logger", .used = 50, .growth_per_second = 1,
                                   .evictable = true };
    pressure.available = 10500;

    assert_null(pl_relief_choose(&pressure, &logger, 1, NULL));
    logger.used = 5000;
    assert_non_null(pl_relief_choose(&pressure, &logger, 1, NULL));
}

static const struct pl_candidate *choose_with_room(struct pl_candidate *writer, int64_t room)
{
    struct pl_pressure pressure = filling_at(1000);
    writer->growth_per_second = pl_relief_lasting_growth(&pressure, 1000, room);
    writer->passing_growth_per_second = 1000 - writer->growth_per_second;
    return pl_relief_choose(&pressure, writer, 1, NULL);
}

static void spares_a_pod_whose_limit_comes_before_the_threshold(void **state)
{
    struct pl_candidate writer = { "writer", .used = 5000, .evictable = true };

    assert_null(choose_with_room(&writer, -1));
    assert_null(choose_with_room(&writer, 2000));
    assert_non_null(choose_with_room(&writer, 2010));
    assert_non_null(choose_with_room(&writer, INT64_MAX));
}

static void a_trend_follows_growth_and_forgets_it(void **state)
{
    struct pl_trend trend = { 0 };
    assert_int_equal(pl_trend_rate_until(&trend, PL_SECOND, 5), 0);

    for (int64_t second = 0; second <= 20; second++)
        pl_trend_add(&trend, second * PL_SECOND, second * 100);
    assert_int_equal(pl_trend_rate(&trend), 100);
    assert_int_equal(pl_trend_rate_until(&trend, 20 * PL_SECOND + PL_SECOND / 2, 2500), 1000);

    for (int64_t second = 21; second < 20 + PL_TREND_SAMPLES; second++)
        pl_trend_add(&trend, second * PL_SECOND, 2000);
    assert_int_equal(pl_trend_rate(&trend), 0);

    pl_trend_add(&trend, 30 * PL_SECOND, 9000);
    pl_trend_add(&trend, 40 * PL_SECOND, 9000);
    assert_int_equal(pl_trend_rate(&trend), 0);
}

static void a_pace_lasts_until_a_newer_sample(void **state)
{
    struct pl_trend trend = { 0 };

    for (int64_t second = 0; second <= 42; second++) {
        int64_t walk = second / 10;
        pl_trend_add(&trend, walk * 10 * PL_SECOND, pl_min(walk, 3) * 1000);
        assert_int_equal(pl_trend_rate(&trend), second >= 10 && second < 40 ? 100 : 0);
    }
}

static void every_phase_meets_every_event(void **state)
{
    static const struct pl_relief_options options = { .validation_ns = 15, .interval_ns = 30 };
    /* For each event in turn: the next phase's initial and then the effect's, or "." for none.
     * The first text is before the deadline, and the second at it. */
    static const char *const expected[PL_RELIEF_PHASE_COUNT][2] = {
        [PL_RELIEF_WATCHING] = { "W. Vc W. W. W. ", "W. Vc W. W. W. " },
        [PL_RELIEF_VALIDATING] = { "Ws V. Wr Pr Wr ", "Ws Ee Wr Pr Wr " },
        [PL_RELIEF_EVICTING] = { "Wr E. E. Pr Pr ", "Wr Wr Wr Pr Pr " },
        [PL_RELIEF_PAUSING] = { "P. P. P. P. P. ", "R. R. R. R. R. " },
        [PL_RELIEF_RECOVERING] = { "R. R. R. R. R. ", "W. W. W. W. W. " },
    };

    for (enum pl_relief_phase phase = 0; phase < PL_RELIEF_PHASE_COUNT; phase++) {
        for (int due = 0; due < 2; due++) {
            char got[3 * PL_RELIEF_EVENT_COUNT + 1];
            for (size_t type = 0; type < PL_RELIEF_EVENT_COUNT; type++) {
                struct pl_relief_step step = pl_relief_step(
                    (struct pl_relief_state){ phase, .deadline_ns = 100, .awaited = 7 },
                    (struct pl_relief_event){ type, .available = 6 }, &options, 99 + due);
                snprintf(got + 3 * type, 4, "%c%c ", "WVEPR"[step.state.phase],
                         ".cser"[step.effect]);
                assert_true(step.state.phase == PL_RELIEF_WATCHING ||
                            step.state.deadline_ns > 99 + due);
            }
            assert_string_equal(got, expected[phase][due]);
        }
    }
}

static void it_starts_over_once_half_the_space_is_back(void **state)
{
    static const struct pl_relief_options options = { 0 };
    static const struct pl_relief_event events[] = {
        { PL_RELIEF_POD_QUALIFIES, .available = 90, .used = 10 },
        { PL_RELIEF_POD_QUALIFIES, .available = 80, .used = 20 },
        { PL_RELIEF_POD_EVICTED, .available = 80 },
        { .available = 80 },
        { .available = 89 },
    };
    struct pl_relief_state relief = { 0 };

    for (size_t i = 0; i < PL_COUNT(events); i++)
        relief = pl_relief_step(relief, events[i], &options, 1).state;
    assert_int_equal(relief.phase, PL_RELIEF_RECOVERING);
    assert_int_equal(
        pl_relief_step(relief, (struct pl_relief_event){ .available = 90 }, &options, 1)
            .state.phase,
        PL_RELIEF_WATCHING);
}

static void only_a_pod_that_is_still_writing_past_its_request_is_urgent(void **state)
{
    static const struct {
        int64_t disk_latest, pod_latest, request, passing;
        bool urgent;
    } cases[] = {
        { 375, 375, 0, 0, true },     { 374, 374, 0, 0, false },   /* 8 s are left, or more */
        { 0, 0, 0, 0, false },                                     /* its burst is over */
        { 900, 100, 0, 0, false },                                 /* someone else has taken over */
        { 900, 900, 5000, 0, false }, { 900, 900, 0, 800, false }, /* its own limit comes first */
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        struct pl_pressure pressure = filling_at(900);
        struct pl_candidate pod = { .used = 5000,
                                    .growth_per_second = 900 - cases[i].passing,
                                    .request = cases[i].request,
                                    .passing_growth_per_second = cases[i].passing,
                                    .latest_growth_per_second = cases[i].pod_latest };
        pressure.latest_growth_per_second = cases[i].disk_latest;
        assert_int_equal(pl_relief_is_urgent(&pressure, &pod), cases[i].urgent);
    }
}

static void urgency_cuts_the_wait_short_but_not_out(void **state)
{
    const struct pl_relief_options options = { .validation_ns = 15 * PL_SECOND };
    struct pl_relief_event event = { .type = PL_RELIEF_POD_QUALIFIES, .urgent = true };
    struct pl_relief_state chosen =
        pl_relief_step((struct pl_relief_state){ 0 }, event, &options, PL_MINUTE).state;

    assert_int_equal(pl_relief_step(chosen, event, &options, PL_MINUTE + PL_SECOND).effect,
                     PL_RELIEF_NOTHING);
    assert_int_equal(pl_relief_step(chosen, event, &options, PL_MINUTE + 2 * PL_SECOND).effect,
                     PL_RELIEF_EVICT);
    event.type = PL_RELIEF_NOBODY_QUALIFIES;
    assert_int_equal(pl_relief_step(chosen, event, &options, PL_MINUTE + 2 * PL_SECOND).effect,
                     PL_RELIEF_SPARE);
}

static void no_pod_goes_in_place_of_a_faster_process(void **state)
{
    struct pl_pressure pressure = filling_at(1200);
    const struct pl_candidate pods[] = { { "a", 2000, 200, 0, 0, true },
                                         { "b", 2000, 200, 0, 0, true },
                                         { "c", 2000, 200, 0, 0, true } };
    assert_non_null(pl_relief_choose(&pressure, pods, PL_COUNT(pods), NULL));
    pressure.fastest_outside = 600;
    assert_null(pl_relief_choose(&pressure, pods, PL_COUNT(pods), NULL));
}

static void a_deleted_image_counts_while_its_files_go(void **state)
{
    struct pl_reclaimable images = { 0 };

    pl_reclaimable_follow(&images, 900, PL_MINUTE);
    assert_int_equal(pl_reclaimable_at_most(&images, 0), 900);
    for (int64_t second = 1; second <= 12; second++) {
        pl_reclaimable_follow(&images, 100, PL_MINUTE + second * PL_SECOND);
        assert_int_equal(pl_reclaimable_at_most(&images, 100), second <= 10 ? 900 : 100);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pressure_needs_growth_that_arrives_in_time),
        cmocka_unit_test(chooses_the_pod_that_fills_the_disk),
        cmocka_unit_test(spares_a_pod_too_small_to_help),
        cmocka_unit_test(spares_a_pod_whose_limit_comes_before_the_threshold),
        cmocka_unit_test(a_trend_follows_growth_and_forgets_it),
        cmocka_unit_test(a_pace_lasts_until_a_newer_sample),
        cmocka_unit_test(every_phase_meets_every_event),
        cmocka_unit_test(it_starts_over_once_half_the_space_is_back),
        cmocka_unit_test(only_a_pod_that_is_still_writing_past_its_request_is_urgent),
        cmocka_unit_test(urgency_cuts_the_wait_short_but_not_out),
        cmocka_unit_test(no_pod_goes_in_place_of_a_faster_process),
        cmocka_unit_test(a_deleted_image_counts_while_its_files_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
