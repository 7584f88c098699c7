#include "base/text.h"

#include "base/cleanup.h"
#include "support/test.h"

static void hostile_names_become_plain_text(void **state)
{
    static const char *const cases[][2] = {
        { "caf\xc3\xa9 \xf0\x9f\x9a\xa2", "caf\xc3\xa9 \xf0\x9f\x9a\xa2" },
        { "a\n\x1b[2J", "a\\x0a\\x1b[2J" },
        { "\xff\xc0\x80\xe2\x82", "\\xff\\xc0\\x80\\xe2\\x82" },
        { "\xed\xa0\x80", "\\xed\\xa0\\x80" },
        { "\xc2\x9b\xe2\x80\x8f", "\\xc2\\x9b\\xe2\\x80\\x8f" },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        PL_AUTO(pl_freep) char *text = pl_text_printable(cases[i][0]);
        assert_string_equal(text, cases[i][1]);
    }
}

static void truncation_keeps_whole_characters(void **state)
{
    char text[] = "a\xe2\x82\xac";
    pl_text_truncate(text, 3);
    assert_string_equal(text, "a");
}

static void a_swap_is_one_edit(void **state)
{
    assert_int_equal(pl_text_distance("limti", "limit"), 1);
    assert_int_equal(pl_text_distance("dir", "report"), 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hostile_names_become_plain_text),
        cmocka_unit_test(truncation_keeps_whole_characters),
        cmocka_unit_test(a_swap_is_one_edit),
    };
    return cmocka_run_group_tests_name("text", tests, NULL, NULL);
}
