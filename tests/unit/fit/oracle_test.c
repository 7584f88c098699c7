/* oracle.jsonl.gz holds what a real kube-scheduler 1.34.3 decided in model-written cases. Each
 * line has a `cluster` with one node, a `pod`, and the sorted `reasons` for refusing it.
 * tests/oracle/record makes it again. */
#include "fixture.h"

#define CASE_COUNT 460

/* The scheduler admits these, because its arithmetic wraps. */
static const char *const wrapped[][2] = {
    { "request-10-exa", "Insufficient ephemeral-storage" },
    { "request-1e30", "Insufficient ephemeral-storage" },
    { "two-containers-5-exbi-each", "Insufficient ephemeral-storage" },
    { "three-neighbours-5-exbi-each", "Insufficient ephemeral-storage" },
    { "cpu-1-exbi", "Insufficient cpu" },
};

static void expectation(const pl_json *oracle, char *text)
{
    int length = 0;
    sprintf(text, "fits");
    PL_JSON_FOREACH (reason, pl_json_at(oracle, "reasons"))
        length += sprintf(text + length, "%s%s", length ? "; " : "", pl_json_string(reason, ""));
    for (size_t i = 0; i < PL_COUNT(wrapped); i++)
        if (pl_json_string_is(oracle, "name", wrapped[i][0]))
            sprintf(text, "%s", wrapped[i][1]);
}

static bool agrees(const pl_json *oracle)
{
    PL_AUTO(pl_freep) char *cluster = pl_json_print(pl_json_at(oracle, "cluster"));
    PL_AUTO(pl_freep) char *pod = pl_json_print(pl_json_at(oracle, "pod"));
    struct outcome outcome =
        ask((struct question){ cluster, pod, .policy.layers = PL_FIT_UPSTREAM_ONLY });
    for (char *mark; (mark = strchr(outcome.text, '!'));)
        memmove(mark, mark + 1, strlen(mark));

    char expected[sizeof(outcome.text)];
    expectation(oracle, expected);
    if (strcmp(outcome.text, expected) == 0)
        return true;
    print_error("%s: expected \"%s\", got \"%s\"\n", pl_json_string(oracle, "name"), expected,
                outcome.text);
    return false;
}

static void gives_the_real_schedulers_verdicts(void **state)
{
    FILE *cases = popen("gzip -dc tests/unit/fit/oracle.jsonl.gz", "re");
    PL_AUTO(pl_freep) char *line = NULL;
    size_t capacity = 0, agreed = 0;
    assert_non_null(cases);
    while (getline(&line, &capacity, cases) > 0) {
        PL_AUTO(pl_json_freep) pl_json *oracle = parse_yaml(line);
        agreed += agrees(oracle);
    }
    assert_ok(pclose(cases));
    assert_int_equal(agreed, CASE_COUNT);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(gives_the_real_schedulers_verdicts) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
