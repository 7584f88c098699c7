#include "report/evictions.h"

#include "support/quoted_json.h"

static void add(pl_json **list, const char *workload, int pod, int used, bool is_new)
{
    PL_AUTO(pl_json_freep)
    pl_json *record = quoted_json("{'id':'%s-%d','time':'t%d','namespace':'shop','workload':'%s',"
                                  "'cause':'pod','outcome':'evicted','used':%d}",
                                  workload, pod, pod, workload, used);
    assert_ok(pl_evictions_prepend(list, record, is_new));
}

static void assert_newest(const pl_json *list, const char *id, int count, int used)
{
    assert_string_equal(pl_json_string(pl_json_first(list), "id"), id);
    assert_int_equal(pl_json_integer_or(pl_json_first(list), "count", 1), count);
    assert_int_equal(pl_json_integer_or(pl_json_first(list), "used", 0), used);
}

static void a_loop_pushes_no_other_workload_out(void **state)
{
    PL_AUTO(pl_json_freep) pl_json *list = NULL;

    add(&list, "calm", 0, 5, true);
    for (int pod = 1; pod <= 50; pod++)
        add(&list, "loop", pod, 5, true);
    assert_int_equal(pl_json_count(list), 2);
    assert_newest(list, "loop-50", 50, 5);
    assert_string_equal(pl_json_string(pl_json_first(list), "firstTime"), "t1");
    assert_null(pl_json_at(pl_json_first(list)->next, "count"));
}

static void a_revision_is_not_counted_again(void **state)
{
    PL_AUTO(pl_json_freep) pl_json *list = NULL;
    PL_AUTO(pl_json_freep) pl_json *after_restart = NULL;

    add(&list, "web", 1, 5, true);
    add(&list, "web", 2, 5, true);
    add(&list, "web", 2, 8, false);
    add(&list, "web", 1, 6, false);
    add(&list, "web", 2, 7, false);
    assert_newest(list, "web-2", 2, 8);
    add(&list, "web", 1, 9, false);
    assert_newest(list, "web-1", 2, 9);

    add(&after_restart, "web", 2, 10, false);
    assert_ok(pl_evictions_append(&after_restart, list));
    assert_newest(after_restart, "web-2", 2, 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loop_pushes_no_other_workload_out),
        cmocka_unit_test(a_revision_is_not_counted_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
