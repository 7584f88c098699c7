/* plimsoll run with the hooks, as a user meets it. */
#include "kernel/files.h"
#include "kernel/truth.h"

#define RUN "$PLIMSOLL run --dir . --report ../report.json 2>../stderr "

#define assert_said(part) assert_ok(shell("grep -q '%s' ../stderr || ! cat ../stderr", part))
#define assert_reported(part)                                                                      \
    assert_ok(shell("grep -q '%s' ../report.json || ! cat ../report.json", part))

static void a_refused_command_lives_and_keeps_its_status(void **state)
{
    make_file("too-much", 20 * PL_MIB);
    assert_int_equal(shell(RUN "--limit 4Mi --on-limit refuse -- sh -c '! echo >>too-much && "
                               "rm too-much && ! head -c 9M /dev/zero >big && exit 7'"),
                     7);
    assert_said("Disk quota exceeded");
    assert_said("reached its limit: . calls were refused");
    assert_reported("\"exceeded\":false,\"refused\":true");
    assert_in_range(measure_truth(*state, NULL, 0).bytes, 4 * PL_MIB - 8192, 4 * PL_MIB);
}

static void one_fallocate_is_stopped_before_it_takes_a_block(void **state)
{
    assert_int_equal(shell(RUN "--limit 50Mi -- fallocate -l 100G big"), 137);
    assert_said("would have passed its limit of 50Mi by 100Gi, in one call");
    assert_reported("\"exceeded\":true,\"refused\":false");
    assert_in_range(measure_truth(*state, NULL, 0).bytes, 0, 4096);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_ON(a_refused_command_lives_and_keeps_its_status, EXT4),
        TEST_ON(one_fallocate_is_stopped_before_it_takes_a_block, XFS),
    };
    char binary[PATH_MAX];
    if (!realpath("build/plimsoll", binary) || setenv("PLIMSOLL", binary, true) < 0)
        return EXIT_FAILURE;
    return RUN_KERNEL_TESTS("run with hooks", tests);
}
