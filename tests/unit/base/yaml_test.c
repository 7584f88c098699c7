#include "base/yaml.h"

#include <string.h>

#include "support/allocation.h"
#include "support/test.h"

static void assert_reads_as(const char *text, size_t size, const char *expected)
{
    PL_AUTO(pl_json_freep) pl_json *documents = NULL;
    struct pl_error error = { "" };
    pl_yaml_parse_all(text, size, &documents, NULL, &error);
    assert_string_equal(error.text, "");
    PL_AUTO(pl_freep) char *printed = pl_json_print(documents);
    assert_string_equal(printed, expected);
}

static void assert_refused(const char *text, int code, const char *cause)
{
    pl_json *documents = NULL;
    struct pl_error error;
    assert_int_equal(pl_yaml_parse_all(text, strlen(text), &documents, NULL, &error), code);
    if (!strstr(error.text, cause))
        fail_msg("\"%s\" does not say \"%s\"", error.text, cause);
}

static void reads_what_people_write(void **state)
{
    static const char *const cases[][2] = {
        { "", "[]" },
        { "# note\n---\n---\na: 1\n...\n---\nb: 2\n", "[{\"a\":1},{\"b\":2}]" },
        { "\xef\xbb\xbf"
          "a: b\r\nc: |\r\n  d\r\n",
          "[{\"a\":\"b\",\"c\":\"d\\n\"}]" },
        { "[~, yes, Off, n, 'no', !!str 1]", "[[null,true,false,false,\"no\",\"1\"]]" },
        { "[0.5, 1e3, 0644, 0o17, 0x10, 0b11, 1_000, -2]", "[[0.5,1000,420,15,16,3,1000,-2]]" },
        { "[1Gi, 1.2.3, -, ., 9007199254740993]",
          "[[\"1Gi\",\"1.2.3\",\"-\",\".\",\"9007199254740993\"]]" },
        { "1: a\ntrue: b", "[{\"1\":\"a\",\"true\":\"b\"}]" },
        { "&k a: &v [1]\nb: *v\nc: *k", "[{\"a\":[1],\"b\":[1],\"c\":\"a\"}]" },
        { "<<: [&m {a: 1, b: 1}, {b: 2, c: 2}]\na: 0\nd: *m",
          "[{\"c\":2,\"b\":1,\"a\":0,\"d\":{\"a\":1,\"b\":1}}]" },
        { "'<<': {a: 1}", "[{\"<<\":{\"a\":1}}]" },
        { "{\"a\":\"\\ud83d\\ude00\"}\n{\"b\":2}", "[{\"a\":\"\xf0\x9f\x98\x80\"},{\"b\":2}]" },
        { "{a: 1, }", "[{\"a\":1}]" },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++)
        assert_reads_as(cases[i][0], strlen(cases[i][0]), cases[i][1]);
    assert_reads_as("\xff\xfe"
                    "a\0:\0 \0b\0",
                    10, "[{\"a\":\"b\"}]");
}

/* Each result is kubectl 1.34's. */
static void lets_the_later_value_win_and_notes_it(void **state)
{
    static const char *const cases[][3] = {
        { "a: 1\nb: 2\na: 3", "{\"b\":2,\"a\":3}",
          "line 3: \"a\" is given twice, and the last one wins (is a ---" },
        { "{\"a\": {\"b\": 1},\n \"a\": {}}", "{\"a\":{}}", "line 2: \"a\" is given twice" },
        { "a: &v [1]\na: 2\nb: *v", "{\"a\":2,\"b\":[1]}", "line 2" },
        { "a: 1\n<<: {a: 2}", "{\"a\":2}", "line 2: << replaces the \"a\" above it" },
        { "<<: {a: 1}\n<<: {a: 2}", "{\"a\":2}", NULL },
        { "<<: {a: 1}\na: 2", "{\"a\":2}", NULL },
        { "a: 1\n---\nb: 2", "{\"a\":1}", "only the first of its 2 documents" },
        { "# nothing", "{}", NULL },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        PL_AUTO(pl_json_freep) pl_json *document = NULL;
        struct pl_slips slips = { 0 };
        assert_ok(pl_yaml_parse(cases[i][0], strlen(cases[i][0]), &document, &slips, NULL));
        PL_AUTO(pl_freep) char *printed = pl_json_print(document);
        assert_string_equal(printed, cases[i][1]);
        assert_int_equal(slips.count, cases[i][2] != NULL);
        assert_non_null(strstr(slips.kept[0].text, cases[i][2] ?: ""));
    }
}

static void names_the_place_and_the_cause(void **state)
{
    static const char *const cases[][2] = {
        { "a:\n\tb: 1", "line 2, column 1: a tab" },
        { "a: [1,\nb: 2", "that began on line 1" },
        { "a: &a [*a]", "line 1, column 8: *a names no anchor" },
        { "a: {{ .Values.a }}", "template" },
        { "```yaml\na: 1", "line 1: a Markdown fence" },
        { "a:\xc2\xa0x\nb: 1", "line 1: a no-break space" },
        { "{\n // note\n \"a\": 1}", "line 2: a // comment" },
        { "// note\n{\n \"a\": 1}", "line 1: a // comment" },
        { "<<: 1", "<< takes a mapping" },
        { "a: \"\\0\"", "NUL" },
        { "a: 1\nb: caf\xe9 noir", "line 2, column 8" },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++)
        assert_refused(cases[i][0], -EBADMSG, cases[i][1]);
}

static void refuses_input_past_its_limits(void **state)
{
    char text[4096] = "";
    memset(text, '[', sizeof(text) - 1);
    assert_refused(text, -E2BIG, "limit of 100 levels");

    int length = sprintf(text, "- &a0 x\n");
    for (int i = 0; i < PL_YAML_MAX_DEPTH; i++)
        length += sprintf(text + length, "- &a%d [*a%d]\n", i + 1, i);
    assert_refused(text, -E2BIG, "limit of 100 levels");

    length = sprintf(text, "- &a0 %02000d\n", 0);
    for (int i = 0; i < 40; i++)
        length += sprintf(text + length, "- &a%d [*a%d, *a%d]\n", i + 1, i, i);
    assert_refused(text, -E2BIG, "aliases expand past");
}

static int parse(void *text)
{
    PL_AUTO(pl_json_freep) pl_json *document = NULL;
    return pl_yaml_parse(text, strlen(text), &document, NULL, NULL);
}

static void survives_failed_allocations(void **state)
{
    fail_each_allocation(parse, "&k a: &m {b: [1, x]}\nc: {b: 1, <<: *m, d: *k, d: 2}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_what_people_write),
        cmocka_unit_test(names_the_place_and_the_cause),
        cmocka_unit_test(refuses_input_past_its_limits),
        cmocka_unit_test(lets_the_later_value_win_and_notes_it),
        cmocka_unit_test(survives_failed_allocations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
