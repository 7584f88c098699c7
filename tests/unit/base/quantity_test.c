#include "base/quantity.h"

#include <string.h>

#include "base/number.h"
#include "support/test.h"

static struct pl_quantity parsed(const char *text)
{
    struct pl_quantity quantity;
    if (pl_quantity_parse(text, &quantity) < 0)
        fail_msg("%s did not parse", text);
    return quantity;
}

static void values_and_spellings_match_the_api_server(void **state)
{
    static const struct {
        const char *text, *canonical;
        int64_t value;
    } cases[] = {
        { "0", "0", 0 },
        { "Mi", "0", 0 },
        { "1.5Gi", "1536Mi", 1610612736 },
        { "1024Mi", "1Gi", PL_GIB },
        { "0.1Gi", "107374182400m", 107374183 },
        { "0.5Ki", "512", 512 },
        { "1000M", "1G", 1000000000 },
        { "1.5", "1500m", 2 },
        { "1.", "1", 1 },
        { "+.5", "500m", 1 },
        { "-1500m", "-1500m", -2 },
        { "1e3", "1e3", 1000 },
        { "12E2", "1200", 1200 },
        { "1E", "1E", 1000000000000000000 },
        { "1e-30", "1e-9", 1 },
        { "0.0000000001", "1n", 1 },
        { "9007199254740993", "9007199254740993", 9007199254740993 },
        { "100Ei", "9223372036854775807", INT64_MAX },
        { "100E", "100E", INT64_MAX },
        { "1e99999999999999999999", "10e27", INT64_MAX },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        assert_string_equal(pl_quantity_format(parsed(cases[i].text)).text, cases[i].canonical);
        assert_int_equal(pl_quantity_value(parsed(cases[i].text)), cases[i].value);
    }
}

static void other_spellings_are_refused(void **state)
{
    static const char *const cases[] = { "", "1K", "1KB", "1mi", "1 Mi", "1e", "1e 3", "1.2.3" };
    for (size_t i = 0; i < PL_COUNT(cases); i++)
        assert_int_equal(pl_quantity_parse(cases[i], &(struct pl_quantity){ 0 }), -EINVAL);
}

static void a_sum_keeps_its_first_family(void **state)
{
    struct pl_quantity sum = pl_quantity_add(parsed("0"), parsed("1Mi"));
    assert_string_equal(pl_quantity_format(pl_quantity_add(sum, parsed("1024k"))).text, "2024Ki");
}

static void bare_json_numbers_are_quantities(void **state)
{
    const char *text = "{\"whole\":3221225472,\"part\":0.1}";
    PL_AUTO(pl_json_freep) pl_json *json = NULL;
    struct pl_quantity quantity;
    assert_ok(pl_json_parse(text, strlen(text), &json, NULL));
    assert_ok(pl_quantity_from_json(pl_json_at(json, "whole"), &quantity));
    assert_int_equal(pl_quantity_value(quantity), 3 * PL_GIB);
    assert_ok(pl_quantity_from_json(pl_json_at(json, "part"), &quantity));
    assert_string_equal(pl_quantity_format(quantity).text, "100m");
}

static void mistyped_sizes_get_the_right_spelling(void **state)
{
    static const char *const cases[][2] = {
        { "100MB", "100Mi (powers of 1024) or 100M " },
        { "100m", "100Mi" },
        { "1gi", "write 1Gi" },
        { "2 GiB", "write 2Gi" },
        { "4K", "or 4k " },
        { "512B", "write 512" },
        { "-1", "such as 100Mi" },
        { "Mi", "such as 100Mi" },
        { "9Ei", "too large" },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        struct pl_error error;
        assert_true(pl_size_parse(cases[i][0], &(int64_t){ 0 }, &error) < 0);
        assert_non_null(strstr(error.text, cases[i][0]));
        assert_non_null(strstr(error.text, cases[i][1]));
    }
}

static void sizes_are_rounded_for_people(void **state)
{
    assert_string_equal(pl_size_format(512).text, "512");
    assert_string_equal(pl_size_format(1536).text, "1.5Ki");
    assert_string_equal(pl_size_format(PL_GIB - 1).text, "1Gi");
    assert_string_equal(pl_size_format(INT64_MIN).text, "-8Ei");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_and_spellings_match_the_api_server),
        cmocka_unit_test(other_spellings_are_refused),
        cmocka_unit_test(a_sum_keeps_its_first_family),
        cmocka_unit_test(bare_json_numbers_are_quantities),
        cmocka_unit_test(mistyped_sizes_get_the_right_spelling),
        cmocka_unit_test(sizes_are_rounded_for_people),
    };
    return cmocka_run_group_tests_name("quantity", tests, NULL, NULL);
}
