/* The coarse gear holds the fence by itself, and the fine one is engaged only by a fast approach.
 */
#include <signal.h>
#include <string.h>

#include "kernel/files.h"
#include "kernel/holds.h"
#include "kernel/truth.h"

#define MIB PL_MIB
#define LIMIT (20 * MIB)
#define COARSE_MARGIN (32 * MIB)
#define FLOOD (LIMIT + 2 * COARSE_MARGIN)

static int flood_in_calls_of(void *size)
{
    static char data[MIB];
    int fd = open_file("big");
    for (int64_t done = 0; done < FLOOD; done += *(int64_t *)size)
        assert_int_equal(write(fd, data, *(int64_t *)size), *(int64_t *)size);
    return 0;
}

static int flood_with_files_of(void *size)
{
    make_files("part", FLOOD / *(int64_t *)size, *(int64_t *)size);
    return 0;
}

static int flood_a_mapping(void *unused)
{
    fill_file(open_file("big"), FLOOD, FILL_MAPPED);
    return 0;
}

static void the_fence_holds_while_the_meter_is_stopped(void **state)
{
    static const struct {
        int (*flood)(void *size);
        int64_t size;
    } ways[] = {
        { flood_in_calls_of, 4096 },
        { flood_in_calls_of, MIB },
        { flood_with_files_of, 64 * PL_KIB },
        { flood_with_files_of, MIB },
        { flood_a_mapping, 0 },
    };
    struct site *site = *state;
    site_count(site);
    site_fence(site, LIMIT, PL_UNLIMITED);

    for (size_t i = 0; i < PL_COUNT(ways); i++) {
        site_pause_meter(site);
        int status = site_run(site, ways[i].flood, (void *)&ways[i].size);
        int64_t bytes = measure_truth(site, NULL, 0).bytes;
        site_resume_meter(site);
        if (status != 128 + SIGKILL || bytes <= LIMIT || bytes > LIMIT + COARSE_MARGIN)
            fail_msg("way %zu ended with status %d, at %ld bytes", i, status, bytes);
        assert_ok(shell("rm -f big part*"));
        site_refresh(site);
    }
}

/* The gear lingers for a second, which a starved test can miss, so the caller tries again. */
static bool leap_engages_the_fine_gear(struct site *site, int fd, int64_t bytes)
{
    assert_ok(ftruncate(fd, 0));
    pl_meter_settle(site->meter);
    assert_ok(fallocate(fd, 0, 0, bytes));
    for (int i = 0; i < 100; i++, site_pump(site))
        if (site_is_in_fine_gear(site))
            return true;
    return false;
}

static void only_a_fast_approach_engages_the_fine_gear(void **state)
{
    struct site *site = *state;
    int fd = hold(open_file("file"));
    append(fd, LIMIT * 95 / 100);
    site_count(site);
    site_fence(site, LIMIT, PL_UNLIMITED);
    AWAIT(site, !site_is_in_fine_gear(site));

    for (int i = 0; i < 30; i++) {
        append(fd, 4096);
        site_pump(site);
        assert_false(site_is_in_fine_gear(site));
    }
    assert_exact(site, "slow writes");

    /* Far from a fence, no pace matters. */
    site_fence(site, 100 * PL_GIB, PL_UNLIMITED);
    append(fd, LIMIT);
    assert_exact(site, "fast writes");
    assert_false(site_is_in_fine_gear(site));

    site_fence(site, 3 * LIMIT, PL_UNLIMITED);
    AWAIT(site, leap_engages_the_fine_gear(site, fd, 3 * LIMIT - MIB));
    AWAIT(site, !site_is_in_fine_gear(site));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_THROUGH_OVERLAY_ON_BOTH(the_fence_holds_while_the_meter_is_stopped),
        TEST_ON(the_fence_holds_while_the_meter_is_stopped, EXT4_LAZYTIME),
        TEST_ON(the_fence_holds_while_the_meter_is_stopped, XFS_LAZYTIME),
        TEST_ON_BOTH(only_a_fast_approach_engages_the_fine_gear),
    };
    return RUN_KERNEL_TESTS("gears", tests);
}
