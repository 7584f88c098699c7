/* Space that is in doubt: never a reason to kill, and no place to hide. */
#include <signal.h>
#include <sys/wait.h>

#include "kernel/files.h"
#include "kernel/holds.h"
#include "kernel/truth.h"
#include "meter/state.h"

#define MIB PL_MIB
#define LIMIT (20 * MIB)
#define KILLED (128 + SIGKILL)

/* The kernel lets go of the file a moment after the write's completion is reported. */
static int write_by_aio_close_and_unlink(void *unused)
{
    for (int round = 0; round < SCALED(1500, 20); round++) {
        int fd = open_file("file");
        fill_file(fd, 18 * MIB, FILL_FALLOCATE_AND_AIO);
        assert_ok(close(fd) | unlink("file"));
    }
    return 0;
}

static void a_file_that_only_finished_io_holds_is_not_charged(void **state)
{
    struct site *site = *state;
    site_arm(site, LIMIT);
    assert_int_equal(site_run(site, write_by_aio_close_and_unlink, NULL), 0);
    site_refresh(site);
    assert_in_range(pl_group_read(site->group).peak_bytes,
                    site_has_skipped_probes(site) ? 0 : 18 * MIB, 19 * MIB);
}

static int hide_files(void *holder)
{
    struct file_hold holds[8];
    for (size_t i = 0; i < PL_COUNT(holds); i++) {
        int fd = open_file("hidden");
        assert_ok(unlink("hidden"));
        append(fd, LIMIT / 4);
        hold_file(&holds[i], fd, *(enum holder *)holder);
    }
    return pause();
}

static void unlinked_files_are_proven_whatever_holds_them(void **state)
{
    struct site *site = *state;
    site_arm(site, LIMIT);
    for (enum holder holder = HOLD_BY_MAPPING; holder < HOLDER_COUNT; holder++) {
        pid_t hider = site_spawn(site, hide_files, &holder);
        AWAIT(site, pl_group_read(site->group).bytes >= 2 * LIMIT);
        assert_int_equal(site_usage(site).unlinked_bytes, 2 * LIMIT);
        assert_ok(kill(hider, SIGKILL));
        site_wait(site, hider);
        AWAIT(site, pl_group_read(site->group).possible_bytes < MIB);
        assert_in_range(pl_group_read(site->group).bytes, 0, MIB);
    }
}

static void a_proof_does_not_outlive_its_files(void **state)
{
    struct site *site = *state;
    int fd = open_file("first");
    site_count(site);
    assert_ok(fallocate(fd, 0, 0, LIMIT) | unlink("first"));
    AWAIT(site, pl_scope_read(site->scope).certain_bytes >= LIMIT);
    assert_ok(close(fd));
    AWAIT(site, site_usage(site).unlinked_bytes == 0);

    site_pause_meter(site);
    assert_ok(fallocate(hold(open_file("second")), 0, 0, LIMIT) | unlink("second"));
    struct pl_bounds bounds = pl_scope_bounds(site->scope, false);
    site_resume_meter(site);
    assert_in_range(pl_bounds_certain(&bounds).bytes, 0, MIB);
}

static int write_temporary_files(void *count)
{
    for (int i = 0; i < *(int *)count; i++) {
        int fd = open_file("temporary");
        assert_ok(unlink("temporary"));
        assert_true(dup(fd) > 0);
        append(fd, LIMIT / 8);
    }
    return 0;
}

static void unlinked_files_that_the_writer_has_open_meet_the_fence(void **state)
{
    struct site *site = *state;
    site_arm(site, LIMIT);
    site_pause_meter(site);
    assert_int_equal(site_run(site, write_temporary_files, &(int){ 7 }), 0);
    assert_int_equal(site_run(site, write_temporary_files, &(int){ 20 }), KILLED);
    site_resume_meter(site);
    assert_true(pl_group_read(site->group).fired_unlinked_bytes > LIMIT - MIB);
}

static int append_by_aio(void *unused)
{
    fill_file(open_file("file"), 3 * LIMIT, FILL_AIO);
    return 0;
}

/* A kernel worker completes each write, and the fence must not wait for that. */
static void asynchronous_appends_meet_the_fence(void **state)
{
    struct site *site = *state;
    site_count(site);
    site_fence(site, LIMIT, PL_UNLIMITED);
    site_pause_meter(site);
    assert_int_equal(site_run(site, append_by_aio, NULL), KILLED);
    assert_in_range(measure_truth(site, NULL, 0).bytes, LIMIT - MIB, LIMIT + MIB);
}

static int move_a_tree_out_and_write(void *bytes)
{
    if (rename("tree", "../published") == 0)
        make_file("../published/big", 10 * MIB);
    make_file("stays/next", *(int64_t *)bytes);
    return 0;
}

static void growth_after_a_departure_is_certain_without_a_rescan(void **state)
{
    struct site *site = *state;
    assert_ok(mkdir("tree", 0755) | mkdir("stays", 0755));
    make_file("tree/big", 15 * MIB);
    site_arm(site, LIMIT);

    site_pause_meter(site);
    assert_int_equal(site_run(site, move_a_tree_out_and_write, &(int64_t){ 15 * MIB }), 0);
    assert_int_equal(site_run(site, move_a_tree_out_and_write, &(int64_t){ 15 * MIB }), KILLED);
    assert_in_range(measure_truth(site, NULL, 0).bytes, LIMIT, LIMIT + MIB);
}

static int publish_links_and_write(void *unused)
{
    assert_ok(mkdir("../outside", 0755));
    assert_ok(rename("stage", "../outside/published"));
    make_file("written", 1);
    assert_ok(unlink("idle") | unlink("written"));
    make_file("next", 15 * MIB);
    return 0;
}

static void a_file_whose_other_name_left_with_a_directory_goes_with_its_last(void **state)
{
    struct site *site = *state;
    site->spec.sealed = false;
    site_arm(site, LIMIT);
    assert_ok(mkdir("stage", 0755));
    make_file("stage/idle", 8 * MIB);
    make_file("stage/written", 8 * MIB);
    assert_ok(link("stage/idle", "idle") | link("stage/written", "written"));

    site_pause_meter(site);
    assert_int_equal(site_run(site, publish_links_and_write, NULL), 0);
    site_resume_meter(site);
    assert_exact(site, "the rescan");
}

static void a_departure_parts_the_bounds_until_a_rescan_joins_them(void **state)
{
    struct site *site = *state;
    assert_ok(mkdir("tree", 0755));
    make_file("tree/leaves", 5 * MIB);
    make_file("stays", 8 * MIB);
    site_count(site);

    site_pause_meter(site);
    assert_ok(rename("tree", "../published"));
    struct pl_bounds bounds = pl_scope_bounds(site->scope, false);
    site_resume_meter(site);
    assert_in_range(bounds.certain_now.bytes, 0, 8 * MIB);
    assert_in_range(bounds.shown.bytes, 8 * MIB, 14 * MIB);

    assert_exact(site, "the rescan");
    AWAIT(site, pl_scope_read(site->scope).certain_bytes == measure_truth(site, NULL, 0).bytes);
}

static int allocate_and_truncate_in_turn(void *unused)
{
    int fds[] = { open_file("a"), open_file("b") };
    stay_on_one_cpu();
    for (int round = 0; round < SCALED(300, 150); round++) {
        assert_ok(fallocate(fds[round % 2], 0, 0, 16 * MIB) | usleep(1000));
        assert_ok(ftruncate(fds[round % 2], 0) | usleep(1000));
    }
    return 0;
}

static int write_too_much(void *unused)
{
    make_file("big", 5 * LIMIT);
    return 0;
}

/* Where probes can be preempted, the neighbour's being so makes the kernel skip a truncation. With
 * the meter's threads stopped, only the fence itself can notice. */
static void a_skipped_probe_kills_nobody_and_spares_nobody(void **state)
{
    struct site *site = *state;
    pid_t neighbour = site_spawn(site, disturb, site->base);
    site_arm(site, LIMIT);

    site_pause_meter(site);
    assert_int_equal(site_run(site, allocate_and_truncate_in_turn, NULL), 0);
    assert_int_equal(site_run(site, write_too_much, NULL), KILLED);
    site_resume_meter(site);
    print_message("the kernel skipped %s\n", site_has_skipped_probes(site) ? "probes" : "no probe");

    assert_ok(kill(neighbour, SIGKILL));
    site_wait(site, neighbour);
    site_refresh(site);
    assert_exact(site, "the skips");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_ON_BOTH(a_file_that_only_finished_io_holds_is_not_charged),
        TEST_ON(unlinked_files_are_proven_whatever_holds_them, EXT4),
        TEST_THROUGH_OVERLAY_ON(unlinked_files_are_proven_whatever_holds_them, XFS),
        TEST_ON(unlinked_files_that_the_writer_has_open_meet_the_fence, XFS),
        TEST_THROUGH_OVERLAY_ON(unlinked_files_that_the_writer_has_open_meet_the_fence, EXT4),
        TEST_ON_BOTH(a_file_whose_other_name_left_with_a_directory_goes_with_its_last),
        TEST_ON(a_proof_does_not_outlive_its_files, EXT4),
        TEST_ON_BOTH(asynchronous_appends_meet_the_fence),
        TEST_ON_BOTH(growth_after_a_departure_is_certain_without_a_rescan),
        TEST_ON(a_departure_parts_the_bounds_until_a_rescan_joins_them, EXT4),
        TEST_ON_BOTH(a_skipped_probe_kills_nobody_and_spares_nobody),
    };
    return RUN_KERNEL_TESTS("doubt", tests);
}
