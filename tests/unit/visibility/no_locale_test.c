#include <locale.h>

#include "capture.h"
#include "inspect/grid.h"

/* As in the image, and on a system that is not built on glibc. */
locale_t newlocale(int category_mask, const char *locale, locale_t base)
{
    return NULL;
}

static void a_table_spells_out_what_is_not_ascii(void **state)
{
    struct pl_grid grid = { 0 };
    pl_grid_add_heading(&grid, "HELD-BY");
    pl_grid_add_heading(&grid, "PATH");
    pl_grid_add(&grid, PL_TONE_PLAIN, "café");
    pl_grid_add(&grid, PL_TONE_PLAIN, "a\nb");
    PL_AUTO(pl_freep) char *text = printed_by(false, pl_grid_print(&grid, terminal));
    assert_string_equal(text, "HELD-BY      PATH\ncaf\\xc3\\xa9  a\\x0ab\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(a_table_spells_out_what_is_not_ascii) };
    return cmocka_run_group_tests_name("no locale", tests, NULL, NULL);
}
