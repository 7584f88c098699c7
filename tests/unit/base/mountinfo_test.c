#include "base/mountinfo.h"

#include <sys/sysmacros.h>

#include "base/cleanup.h"
#include "support/allocation.h"
#include "support/test.h"

static const char table[] = "1 0 8:1 / / rw shared:1 - ext4 /dev/root rw\n"
                            "2 1 0:41 / /my\\040root rw - overlay  rw,context=\"s0:c1,c2\","
                            "upperdir=/a\\040b,userxattr\n"
                            "3 1 8:2 /old /var rw - xfs /dev/sda2 rw\n"
                            "4 3 8:3 /new /var rw - xfs /dev/sda3 rw\n"
                            "5 1 8:4 / /cut";

static void escapes_are_undone_and_cut_lines_left_out(void **state)
{
    PL_AUTO(pl_mounts_done) struct pl_mounts mounts = { 0 };
    PL_AUTO(pl_freep) char *upper = NULL, *flag = NULL;
    assert_ok(pl_mounts_parse(table, &mounts));
    assert_int_equal(mounts.count, 4);
    assert_string_equal(mounts.items[1].point, "/my root");
    assert_int_equal(mounts.items[1].device, makedev(0, 41));
    assert_ok(pl_mount_option(&mounts.items[1], "upperdir", &upper));
    assert_string_equal(upper, "/a b");
    assert_int_equal(pl_mount_option(&mounts.items[1], "upper", &flag), -ENOENT);
    assert_ok(pl_mount_option(&mounts.items[1], "userxattr", &flag));
    assert_string_equal(flag, "");
}

static void an_option_ends_only_at_a_bare_comma(void **state)
{
    PL_AUTO(pl_mounts_done) struct pl_mounts mounts = { 0 };
    PL_AUTO(pl_freep) char *upper = NULL, *work = NULL;
    assert_ok(pl_mounts_parse("2 1 0:41 / /a\\134b rw - overlay a\\040b rw,lowerdir=/\","
                              "upperdir=/a\\054workdir=b,workdir=/\\134054\"\n",
                              &mounts));
    assert_string_equal(mounts.items[0].point, "/a\\b");
    assert_ok(pl_mount_option(&mounts.items[0], "upperdir", &upper));
    assert_string_equal(upper, "/a,workdir=b");
    assert_ok(pl_mount_option(&mounts.items[0], "workdir", &work));
    assert_string_equal(work, "/\\054\"");
}

/* As a process that is exiting shows. */
static void an_empty_table_has_no_mounts(void **state)
{
    PL_AUTO(pl_mounts_done) struct pl_mounts mounts = { .count = 1 };
    assert_ok(pl_mounts_parse("", &mounts));
    assert_int_equal(mounts.count, 0);
}

static int find_holders(void *context)
{
    PL_AUTO(pl_mounts_done) struct pl_mounts mounts = { 0 };
    int r = pl_mounts_parse(table, &mounts);
    if (r < 0)
        return r;
    assert_string_equal(pl_mounts_holding(&mounts, "/var/lib")->root, "/new");
    assert_string_equal(pl_mounts_holding(&mounts, "/variant")->point, "/");
    return 0;
}

static void the_topmost_mount_holds_a_path(void **state)
{
    fail_each_allocation(find_holders, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(escapes_are_undone_and_cut_lines_left_out),
        cmocka_unit_test(an_option_ends_only_at_a_bare_comma),
        cmocka_unit_test(an_empty_table_has_no_mounts),
        cmocka_unit_test(the_topmost_mount_holds_a_path),
    };
    return cmocka_run_group_tests_name("mountinfo", tests, NULL, NULL);
}
