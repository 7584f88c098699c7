/* XFS's size rule: its speculative preallocation is never charged, and what a program asked for
 * always is. */
#include <linux/fs.h>
#include <sys/ioctl.h>

#include "kernel/files.h"
#include "kernel/truth.h"

#define MIB PL_MIB

static int64_t charged(const struct site *site)
{
    return site_usage(site).bytes;
}

static int64_t allocated(int fd)
{
    struct stat status;
    assert_ok(fstat(fd, &status));
    return status.st_blocks * 512;
}

/* Writeback turns speculation into real blocks, which look just like fallocate's. */
static void assert_charged_through_writeback(struct site *site, int fd, int64_t bytes)
{
    assert_int_equal(charged(site), bytes);
    assert_ok(fsync(fd));
    AWAIT(site, charged(site) == bytes);
    site_refresh(site);
    assert_int_equal(charged(site), bytes);
}

static void speculation_is_not_charged(struct site *site)
{
    int fd = hold(open_file("file"));
    append(fd, 9 * MIB);
    assert_true(allocated(fd) > 12 * MIB);
    assert_charged_through_writeback(site, fd, 9 * MIB);
    assert_int_equal(site_usage(site).peak_bytes, 9 * MIB);
}

static void keep_size_is_charged_until_truncated(struct site *site)
{
    int fd = hold(open_file("file"));
    assert_ok(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, 30 * MIB));
    append(fd, MIB);
    assert_charged_through_writeback(site, fd, 30 * MIB);

    assert_ok(ftruncate(fd, 0));
    append(fd, 9 * MIB);
    assert_true(allocated(fd) > 12 * MIB);
    assert_charged_through_writeback(site, fd, 9 * MIB);
}

static void appending_past_a_fallocate_is_charged_no_speculation(struct site *site)
{
    int fd = hold(open_file("file"));
    assert_ok(fallocate(fd, 0, 0, MIB));
    append(fd, 8 * MIB);
    assert_true(allocated(fd) > 12 * MIB);
    assert_charged_through_writeback(site, fd, 9 * MIB);
}

static void a_fallocate_claims_only_its_part_of_speculation(struct site *site)
{
    int fd = hold(open_file("file"));
    append(fd, 9 * MIB);
    assert_ok(fsync(fd));
    assert_ok(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, 10 * MIB));
    assert_true(allocated(fd) > 12 * MIB);
    assert_charged_through_writeback(site, fd, 10 * MIB);
}

static void speculation_between_two_fallocates_is_not_charged(struct site *site)
{
    int fd = hold(open_file("file"));
    append(fd, 9 * MIB);
    assert_ok(fsync(fd));
    assert_ok(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, 9 * MIB + 4096));
    assert_ok(fallocate(fd, FALLOC_FL_KEEP_SIZE, 100 * MIB, 2 * MIB));
    assert_true(allocated(fd) > 14 * MIB);
    assert_charged_through_writeback(site, fd, 11 * MIB);
}

/* That many overwrites make the copy-on-write fork too large for a probe to add up. */
static void appending_to_a_much_overwritten_clone_is_charged(struct site *site)
{
    int original = hold(open_file("original")), clone = hold(open_file("clone"));
    append(original, 32 * MIB);
    assert_ok(ioctl(clone, FICLONE, original));
    for (int i = 0; i < 100; i++)
        write_at(clone, i * 256 * PL_KIB, 4096);
    assert_ok(fsync(clone));
    append(clone, 10 * MIB);
    assert_in_range(charged(site), 74 * MIB, 74 * MIB + 64 * PL_KIB);
}

static void kept_blocks_stay_charged_when_shifted(struct site *site)
{
    int fd = hold(open_file("file"));
    append(fd, 4096);
    assert_ok(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, 20 * MIB));
    assert_ok(fallocate(fd, FALLOC_FL_INSERT_RANGE, 0, 40 * MIB));
    assert_charged_through_writeback(site, fd, allocated(fd));
}

static void many_kept_ranges_are_all_charged(struct site *site)
{
    int fd = hold(open_file("file"));
    for (int i = 0; i < 400; i++)
        assert_ok(fallocate(fd, FALLOC_FL_KEEP_SIZE, i * MIB, 64 * PL_KIB));
    assert_true(allocated(fd) >= 25 * MIB);
    assert_charged_through_writeback(site, fd, allocated(fd));
}

static void an_extent_size_hint_is_charged(struct site *site)
{
    int fd = hold(open_file("file"));
    struct fsxattr hint = { .fsx_xflags = FS_XFLAG_EXTSIZE, .fsx_extsize = 16 * MIB };
    assert_ok(ioctl(fd, FS_IOC_FSSETXATTR, &hint));
    append(fd, 1);
    assert_charged_through_writeback(site, fd, 16 * MIB);
}

/* XFS never takes back speculation that the file's end has passed. */
static void sparse_appends_are_charged_what_stays(struct site *site)
{
    int fd = hold(open_file("file"));
    for (int i = 0; i < 5; i++)
        write_at(fd, i * 50 * MIB, MIB);
    int64_t while_open = charged(site);
    assert_true(while_open < allocated(fd));

    free_xfs_speculation(site);
    assert_int_equal(while_open, allocated(fd));
    assert_int_equal(charged(site), while_open);
}

static void overwriting_a_reflink_is_charged_once(struct site *site)
{
    int original = hold(open_file("original")), clone = hold(open_file("clone"));
    append(original, 8 * MIB);
    assert_ok(ioctl(clone, FICLONE, original));
    write_at(clone, 4096, 6 * MIB);
    assert_true(allocated(clone) > 12 * MIB);
    assert_charged_through_writeback(site, clone, 16 * MIB);
    assert_int_equal(site_usage(site).peak_bytes, 16 * MIB);
}

static void the_size_rule_holds(void **state)
{
    static void (*const cases[])(struct site *) = {
        speculation_is_not_charged,
        keep_size_is_charged_until_truncated,
        appending_past_a_fallocate_is_charged_no_speculation,
        a_fallocate_claims_only_its_part_of_speculation,
        speculation_between_two_fallocates_is_not_charged,
        appending_to_a_much_overwritten_clone_is_charged,
        kept_blocks_stay_charged_when_shifted,
        many_kept_ranges_are_all_charged,
        an_extent_size_hint_is_charged,
        sparse_appends_are_charged_what_stays,
        overwriting_a_reflink_is_charged_once,
    };
    struct site *site = *state;
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        site_count(site);
        cases[i](site);
        release_held_files();
        assert_ok(shell("rm -f file original clone"));
        pl_scope_free(site->scope);
    }
}

static void speculate_and_keep_blocks(void)
{
    int speculative = hold(open_file("speculative"));
    assert_ok(fallocate(speculative, 0, 0, MIB));
    append(speculative, 8 * MIB);
    assert_ok(fsync(speculative));
    assert_ok(fallocate(hold(open_file("kept")), FALLOC_FL_KEEP_SIZE, 0, 30 * MIB));
}

static void a_first_scan_tells_speculation_from_kept_blocks(void **state)
{
    speculate_and_keep_blocks();
    site_count(*state);
    assert_int_equal(charged(*state), 39 * MIB);
}

/* XFS gives up on the speculation in a file that fallocate has touched, and takes its tag away. */
static void a_first_scan_does_not_charge_speculation_that_xfs_has_untagged(void **state)
{
    speculate_and_keep_blocks();
    free_xfs_speculation(*state);
    site_count(*state);
    assert_int_equal(charged(*state), 39 * MIB);
}

static void a_walk_does_not_charge_staged_overwrites(void **state)
{
    struct site *site = *state;
    int original = hold(open_file("original")), clone = hold(open_file("clone"));
    append(original, 8 * MIB);
    assert_ok(ioctl(clone, FICLONE, original));
    write_at(clone, 0, 8 * MIB);
    site->options.walk_only = true;
    site_track(site);
    site_refresh(site);
    assert_int_equal(charged(site), 16 * MIB);
}

/* With a large enough hint, XFS stages new data in the copy-on-write fork too, as zoned XFS does.
 */
static void new_data_that_is_only_staged_is_proven(void **state)
{
    struct site *site = *state;
    struct fsxattr hint = { .fsx_xflags = FS_XFLAG_COWEXTSIZE, .fsx_cowextsize = 256 * MIB };
    int original = hold(open_file("../original")), clone = hold(open_file("clone"));
    site_count(site);
    site_fence(site, 10 * MIB, PL_UNLIMITED);
    append(original, MIB);
    assert_ok(ioctl(clone, FICLONE, original) | ioctl(clone, FS_IOC_FSSETXATTR, &hint));
    write_at(clone, 0, 20 * MIB);

    int64_t deadline_ns = pl_monotonic_ns() + 20 * PL_SECOND;
    assert_true(site_usage(site).possible_bytes >= 20 * MIB);
    AWAIT(site, pl_group_read(site->group).bytes > 10 * MIB);
    /* The kernel's own writeback would have come only after 30 s. */
    assert_true(pl_monotonic_ns() < deadline_ns);
}

static void a_walk_tells_speculation_from_kept_blocks(void **state)
{
    struct site *site = *state;
    speculate_and_keep_blocks();
    site->options.walk_only = true;
    site_track(site);
    site_refresh(site);
    assert_int_equal(charged(site), 39 * MIB);
}

static void a_walk_inside_an_overlay_tells_them_too(void **state)
{
    struct site *site = *state;
    site->spec = (struct pl_scope_spec){ "view", site->view };
    site_track(site);
    site_refresh(site);
    int64_t lower_bytes = charged(site);

    speculate_and_keep_blocks();
    site_refresh(site);
    assert_int_equal(charged(site) - lower_bytes, 39 * MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_ON(the_size_rule_holds, XFS),
        TEST_THROUGH_OVERLAY_ON(the_size_rule_holds, XFS),
        TEST_ON(a_first_scan_tells_speculation_from_kept_blocks, XFS),
        TEST_ON(a_first_scan_does_not_charge_speculation_that_xfs_has_untagged, XFS),
        TEST_ON(a_walk_does_not_charge_staged_overwrites, XFS),
        TEST_ON(new_data_that_is_only_staged_is_proven, XFS),
        TEST_ON(a_walk_tells_speculation_from_kept_blocks, XFS),
        TEST_THROUGH_OVERLAY_ON_BOTH(a_walk_inside_an_overlay_tells_them_too),
    };
    return RUN_KERNEL_TESTS("xfs", tests);
}
