#include "disk/warning.h"

#include "base/clock.h"
#include "support/test.h"

struct disk {
    struct pl_warning_state state;
    int64_t now_ns;
    int64_t room_bytes;
};

/* Returns how many warnings came. */
static int fill(struct disk *disk, int seconds, int64_t pace)
{
    int warnings = 0;
    for (int i = 0; i < seconds; i++) {
        disk->now_ns += PL_SECOND;
        disk->room_bytes -= pace;
        warnings += pl_warning_step(
            &disk->state, (struct pl_disk_outlook){ disk->room_bytes, pace, pace }, disk->now_ns);
    }
    return warnings;
}

static void warns_once_and_again_only_after_a_calm(void **state)
{
    struct disk disk = { .room_bytes = 1000 };
    assert_int_equal(fill(&disk, 400, 1), 0);
    assert_int_equal(fill(&disk, 60, 1), 1);
    assert_int_equal(fill(&disk, 300, 0) + fill(&disk, 200, 1), 0);
    assert_int_equal(fill(&disk, 601, 0) + fill(&disk, 40, 1), 1);
}

static void a_burst_with_minutes_to_spare_is_no_news(void **state)
{
    struct disk disk = { .room_bytes = 50000 };
    assert_int_equal(fill(&disk, 20, 100) + fill(&disk, 60, 0) + fill(&disk, 20, 100), 0);
}

static void nor_is_one_leap(void **state)
{
    struct pl_warning_state warning = { 0 };
    for (int64_t second = 1; second <= 6; second++)
        assert_false(pl_warning_step(&warning,
                                     (struct pl_disk_outlook){ 100, 200, second == 1 ? 1000 : 0 },
                                     second * PL_SECOND));
}

static void a_writer_that_pauses_is(void **state)
{
    struct disk disk = { .room_bytes = 20000 };
    assert_int_equal(fill(&disk, 12, 100) + fill(&disk, 20, 0) + fill(&disk, 12, 100), 1);
}

static void the_less_time_is_left_the_sooner_it_warns(void **state)
{
    struct disk disk = { .room_bytes = 1200 };
    assert_int_equal(fill(&disk, 4, 60), 0);
    assert_int_equal(fill(&disk, 1, 60), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(warns_once_and_again_only_after_a_calm),
        cmocka_unit_test(a_burst_with_minutes_to_spare_is_no_news),
        cmocka_unit_test(nor_is_one_leap),
        cmocka_unit_test(a_writer_that_pauses_is),
        cmocka_unit_test(the_less_time_is_left_the_sooner_it_warns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
