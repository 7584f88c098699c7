/* The promise itself. At 90% of a limit a random program must survive, and at 200% be stopped. */
#include <signal.h>

#include "kernel/random_program.h"

/* The fence kills it, or else the meter proves the excess to its caller, who does. */
static void assert_is_stopped(struct site *site, struct program program)
{
    pid_t child = site_spawn(site, run_program, &program);
    int64_t deadline_ns = pl_monotonic_ns() + PATIENCE_NS;
    while (pl_group_read(site->group).peak_bytes <= LIMIT) {
        if (pl_monotonic_ns() > deadline_ns)
            fail_msg("seed %u holds %ld bytes, and was charged %ld", program.seed,
                     program.peak_bytes, pl_group_read(site->group).peak_bytes);
        site_pump(site);
    }
    kill(child, SIGKILL);
    assert_int_equal(site_wait(site, child), 128 + SIGKILL);
}

static void keep_the_promise(struct site *site, unsigned seed)
{
    start_afresh(site, seed);
    site_fence(site, LIMIT, PL_UNLIMITED);
    assert_survives(site, program_at(site, seed, 90));
    start_afresh(site, seed);
    site_fence(site, LIMIT, PL_UNLIMITED);
    assert_is_stopped(site, program_at(site, seed, 200));
}

static void in_a_pods_volume(void **state)
{
    for_each_seed(*state, keep_the_promise);
}

static void in_a_directory_with_open_edges(void **state)
{
    struct site *site = *state;
    site->spec.sealed = false;
    for_each_seed(site, keep_the_promise);
}

static void with_the_walking_meter(void **state)
{
    struct site *site = *state;
    site->options.walk_only = true;
    site->spec.sealed = false;
    for_each_seed(site, keep_the_promise);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_THROUGH_OVERLAY_ON_BOTH(in_a_pods_volume),
        TEST_ON_BOTH(in_a_directory_with_open_edges),
        TEST_ON(with_the_walking_meter, XFS),
        TEST_ON(with_the_walking_meter, BTRFS),
    };
    return RUN_KERNEL_TESTS("promise", tests);
}
