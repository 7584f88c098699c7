#include "doctor/gaps.h"
#include "meter/diagnosis.h"
#include "node/gaps.h"
#include "support/allocation.h"
#include "support/contents.h"

static void kernels_are_too_old_by_their_machine(void **state)
{
    static const char *const cases[][3] = {
        { "5.10.0-32-amd64", "x86_64", "5.14" }, { "5.4.0-200-generic", "x86_64", "5.14" },
        { "4.18.0-553.el8", "x86_64", "5.14" },  { "5.14.0-427.el9", "x86_64", "" },
        { "5.15.0-1070-azure", "x86_64", "" },   { "5.15.0-1070-azure", "aarch64", "5.18" },
        { "6.1.0-50-arm64", "aarch64", "" },     { "10.0.1", "x86_64", "" },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++)
        assert_string_equal(pl_kernel_needed(cases[i][0], cases[i][1]) ?: "", cases[i][2]);
}

static int list_many_gaps(void *checkup)
{
    PL_AUTO(pl_gaps_done) struct pl_gaps gaps = { 0 };
    PL_AUTO(pl_json_freep) pl_json *node = NULL;
    struct pl_json_builder json = { 0 };
    int r = 0;

    for (int i = 0; i < PL_GAPS_LISTED; i++)
        r = r ?: pl_gaps_add(&gaps, PL_GAP_UNMEASURED, "shop", "web", "cause %d", i);
    r = r ?: pl_gaps_add(&gaps, PL_GAP_UNSTOPPABLE, "shop", "last", "\x1b[2J");
    if (r < 0)
        return r;
    pl_json_open_object(&json, NULL);
    pl_json_add_string(&json, "name", "n");
    pl_gaps_add_json(&json, &gaps);
    r = pl_json_finish(&json, &node);
    if (r == 0 && checkup)
        assert_int_equal(pl_checkup_gaps(checkup, node), PL_GAPS_LISTED + 1);
    return r;
}

static void a_pod_that_cannot_be_stopped_is_listed_first_and_fails(void **state)
{
    struct pl_checkup checkup = { 0 };
    PL_AUTO(pl_freep) char *text = NULL;

    pl_json_open_array(&checkup.json, NULL);
    assert_ok(list_many_gaps(&checkup));
    assert_ok(pl_json_finish_text(&checkup.json, &text));
    assert_holds(
        text,
        "[{\"check\":\"gaps\",\"status\":\"fail\",\"found\":\"node n, pod shop/last: \\\\x1b[2J\"");
    assert_holds(text, "node n has 21 in all");
    assert_int_equal(checkup.counts[PL_GRADE_FAILURE], 1);
    assert_int_equal(checkup.counts[PL_GRADE_WARNING], PL_GAPS_LISTED);
}

static void failed_allocations_leak_nothing(void **state)
{
    fail_each_allocation(list_many_gaps, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kernels_are_too_old_by_their_machine),
        cmocka_unit_test(a_pod_that_cannot_be_stopped_is_listed_first_and_fails),
        cmocka_unit_test(failed_allocations_leak_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
