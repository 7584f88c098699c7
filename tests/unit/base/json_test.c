#include "base/json_builder.h"

#include <string.h>

#include "support/allocation.h"
#include "support/test.h"

static void lookups_are_exact(void **state)
{
    const char *text = "{\"a\":{\"App\":\"x\",\"app\":\"y\",\"n\":null,\"big\":9007199254740993,"
                       "\"half\":0.5,\"gi\":3221225472}}\n";
    PL_AUTO(pl_json_freep) pl_json *json = NULL;
    int64_t number;
    assert_ok(pl_json_parse(text, strlen(text), &json, NULL));
    assert_string_equal(pl_json_string(json, "a.app"), "y");
    assert_null(pl_json_at(json, "a.n"));
    assert_null(pl_json_at(json, "a.app.deeper"));
    assert_int_equal(pl_json_integer_or(json, "a.gi", 0), 3221225472);
    assert_int_equal(pl_json_integer(json, "a.big", &number), -ERANGE);
    assert_int_equal(pl_json_integer(json, "a.half", &number), -EINVAL);
}

static void trailing_bytes_are_refused(void **state)
{
    pl_json *json = NULL;
    size_t offset;
    assert_int_equal(pl_json_parse("{} x", 4, &json, &offset), -EBADMSG);
    assert_int_equal(offset, 3);
}

static int build(void *context)
{
    struct pl_json_builder json = { 0 };
    PL_AUTO(pl_freep) char *text = NULL;
    pl_json_open_object(&json, NULL);
    pl_json_add_string(&json, "absent", NULL);
    pl_json_open_array(&json, "list");
    pl_json_add_integer(&json, NULL, INT64_MAX);
    pl_json_add_integer(&json, NULL, 999999999999999);
    pl_json_close(&json);
    pl_json_add_string(&json, "name", "a\n\xff\"");
    int r = pl_json_finish_text(&json, &text);
    if (r == 0)
        assert_string_equal(
            text, "{\"list\":[9223372036854775807,999999999999999],\"name\":\"a\\n\\\\xff\\\"\"}");
    return r;
}

static void building_keeps_digits_and_text_or_fails_whole(void **state)
{
    fail_each_allocation(build, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lookups_are_exact),
        cmocka_unit_test(trailing_bytes_are_refused),
        cmocka_unit_test(building_keeps_digits_and_text_or_fails_whole),
    };
    return cmocka_run_group_tests_name("json", tests, NULL, NULL);
}
