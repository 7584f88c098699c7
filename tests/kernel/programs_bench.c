/* What the probes add to real programs. tests/kernel/programs has their commands. */
#include <sys/resource.h>

#include "kernel/paired.h"

#define ROUNDS 9

static char script[PATH_MAX];

static double children_cpu_ns(void)
{
    struct rusage usage;
    assert_ok(getrusage(RUSAGE_CHILDREN, &usage));
    return 1e9 * (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           1e3 * (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

static double run_program(const void *name)
{
    assert_ok(shell("%s prepare_%s", script, (const char *)name));
    double before_ns = children_cpu_ns();
    assert_ok(shell("%s run_%s", script, (const char *)name));
    double spent_ns = children_cpu_ns() - before_ns;
    assert_ok(shell("rm -rf ./*"));
    return spent_ns;
}

static void added_cpu(void **state)
{
    static const char *const names[] = { "untar", "sqlite", "pgbench" };
    start_paired_runs(*state);
    for (size_t i = 0; i < PL_COUNT(names); i++)
        compare_paired_runs(*state,
                            &(struct paired_work){ names[i], run_program, names[i], ROUNDS });
}

int main(void)
{
    const struct CMUnitTest tests[] = { TEST_ON_BOTH(added_cpu) };
    if (!realpath("tests/kernel/programs", script))
        return EXIT_FAILURE;
    return RUN_KERNEL_TESTS("programs", tests);
}
