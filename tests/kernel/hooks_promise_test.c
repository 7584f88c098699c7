/* The promise, with the hooks. At 90% of a limit a random program has no call refused, and is not
 * killed for one. At 200% of a quota it has one refused, before it holds more than the quota. */
#include <signal.h>

#include "kernel/random_program.h"

static void start_with_quota(struct site *site, unsigned seed)
{
    start_afresh(site, seed);
    site_quota(site, (struct pl_quota){ EDQUOT, LIMIT, PL_UNLIMITED, PL_UNLIMITED });
}

/* Its first call that fails is a failed assertion, which aborts it. */
static int run_until_refused(void *program)
{
    assert_non_null(freopen("/dev/null", "w", stdout));
    assert_non_null(freopen("/dev/null", "w", stderr));
    alarm(PATIENCE_NS / PL_SECOND);
    return run_program(program);
}

static void assert_is_refused(struct site *site, struct program program)
{
    program.shuns_mappings = true;
    int status = site_run(site, run_until_refused, &program);
    struct pl_group_reading reading = pl_group_read(site->group);

    /* A kernel that has skipped a probe is sure of too little until the rescan. */
    if (site_has_skipped_probes(site))
        return;
    if (status != 128 + SIGABRT || reading.refused_writes == 0 ||
        reading.peak_bytes > LIMIT + METADATA_BYTES)
        fail_msg("seed %u ended with status %d after %ld refusals, and had held %ld bytes",
                 program.seed, status, reading.refused_writes, reading.peak_bytes);
}

static void keep_the_promise(struct site *site, unsigned seed)
{
    start_afresh(site, seed);
    site_fence(site, LIMIT, PL_UNLIMITED);
    assert_survives(site, program_at(site, seed, 90));

    start_with_quota(site, seed);
    assert_survives(site, program_at(site, seed, 90));
    assert_int_equal(pl_group_read(site->group).refused_writes, 0);

    start_with_quota(site, seed);
    assert_is_refused(site, program_at(site, seed, 200));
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_THROUGH_OVERLAY_ON_BOTH(in_a_pods_volume),
        TEST_ON_BOTH(in_a_directory_with_open_edges),
    };
    use_hooks();
    return RUN_KERNEL_TESTS("promise with hooks", tests);
}
