#include "base/number.h"
#include "meter/bounds.h"
#include "support/test.h"

static void what_is_in_doubt_is_shown_and_possible_but_not_certain(void **state)
{
    struct pl_counted counted = { { 30, 3 }, 50, 20, 7, 9 };
    struct pl_bounds bounds = pl_bounds_of(&counted, &(struct pl_proven){ 0 }, false, false);
    assert_int_equal(pl_bounds_certain(&bounds).bytes, 30);
    assert_int_equal(pl_bounds_certain(&bounds).inodes, 3);
    assert_int_equal(bounds.shown.bytes, 70);
    assert_int_equal(bounds.possible.bytes, 77);
    assert_int_equal(pl_bounds_of(&counted, &(struct pl_proven){ 0 }, false, true).possible.bytes,
                     57);
}

static void a_proof_counts_until_the_probes_see_its_space_freed(void **state)
{
    struct pl_proven proven = { 50, 20, 9 };
    struct pl_bounds held =
        pl_bounds_of(&(struct pl_counted){ { 50, 8 }, 50, 20, 0, 9 }, &proven, false, false);
    struct pl_bounds freed =
        pl_bounds_of(&(struct pl_counted){ { 60, 8 }, 60, 0, 0, 8 }, &proven, false, false);
    assert_int_equal(pl_bounds_certain(&held).bytes, 70);
    assert_int_equal(pl_bounds_certain(&freed).bytes, 60);
    assert_int_equal(pl_bounds_certain(&freed).inodes, 8);
}

/* The walked scope held 40 when the other was empty. It may be empty itself by now. */
static void figures_of_different_moments_are_never_added(void **state)
{
    struct pl_bounds sum =
        pl_bounds_of(&(struct pl_counted){ 0 }, &(struct pl_proven){ 40 }, true, false);
    struct pl_bounds grown = pl_bounds_of(&(struct pl_counted){ { 45, 1 }, 45, 0, 0, 1 },
                                          &(struct pl_proven){ 0 }, false, false);
    pl_bounds_add(&sum, &grown);
    assert_int_equal(pl_bounds_certain(&sum).bytes, 45);
    assert_int_equal(sum.possible.bytes, 85);
}

static void a_thinned_scope_is_never_below_its_large_files(void **state)
{
    struct pl_proven walked = { 10, 0, 1000, { 5, 2 } };
    struct pl_bounds quiet =
        pl_bounds_of(&(struct pl_counted){ { 4, 1 }, 4 }, &walked, true, false);
    struct pl_bounds flooded =
        pl_bounds_of(&(struct pl_counted){ { 90, 1 }, 90 }, &walked, true, false);
    assert_int_equal(quiet.shown.bytes, 10);
    assert_int_equal(quiet.possible.bytes, 15);
    assert_int_equal(pl_bounds_certain(&flooded).bytes, 90);
    assert_int_equal(flooded.shown.inodes, 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_in_doubt_is_shown_and_possible_but_not_certain),
        cmocka_unit_test(a_proof_counts_until_the_probes_see_its_space_freed),
        cmocka_unit_test(figures_of_different_moments_are_never_added),
        cmocka_unit_test(a_thinned_scope_is_never_below_its_large_files),
    };
    return cmocka_run_group_tests_name("bounds", tests, NULL, NULL);
}
