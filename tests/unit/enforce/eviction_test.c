#include "enforce/eviction.h"

#include "base/clock.h"
#include "base/json_builder.h"
#include "base/text.h"
#include "enforce/record.h"
#include "support/allocation.h"
#include "support/contents.h"
#include "support/quoted_json.h"

static int findings_for(const struct pl_pod *pod, enum pl_cause cause, pl_json **ret)
{
    struct pl_record_part parts[10];
    for (int i = 0; i < 10; i++)
        parts[i] = (struct pl_record_part){ { PL_PART_EMPTY_DIR, "data" }, { i, .peak_bytes = i } };

    struct pl_findings findings = {
        .time_ns = PL_HOUR,
        .node = "n",
        .pod = pod,
        .cause = cause,
        .message = "Too much. ",
        .total_bytes = 3 * PL_GIB,
        .unlinked_bytes = PL_MIB,
        .inodes = 7,
        .writer = { 42, "dd" },
        .parts = parts,
        .part_count = PL_COUNT(parts),
    };
    return pl_record_findings(&findings, ret);
}

static pl_json *body_of(enum pl_method method, enum pl_cause cause, const char *expected_path)
{
    PL_AUTO(pl_pod_freep) struct pl_pod *pod = quoted_pod(NULL, NULL, NULL);
    PL_AUTO(pl_json_freep) pl_json *findings = NULL;
    PL_AUTO(pl_eviction_request_done) struct pl_eviction_request request = { 0 };
    pl_json *body;

    assert_ok(findings_for(pod, cause, &findings));
    assert_ok(pl_eviction_request(method, pod, findings, 3, &request));
    assert_holds(request.path, expected_path);
    assert_ok(pl_json_parse(request.body, strlen(request.body), &body, NULL));
    return body;
}

static void every_request_names_the_uid(void **state)
{
    PL_AUTO(pl_json_freep) pl_json *status = body_of(PL_METHOD_STATUS, PL_CAUSE_POD, "/web/status");
    PL_AUTO(pl_json_freep) pl_json *relief = body_of(PL_METHOD_STATUS, PL_CAUSE_NODE_BYTES, "/");
    PL_AUTO(pl_json_freep) pl_json *api = body_of(PL_METHOD_API, PL_CAUSE_POD, "/web/eviction");
    PL_AUTO(pl_json_freep) pl_json *delete = body_of(PL_METHOD_DELETE, PL_CAUSE_POD, "/pods/web");

    assert_true(pl_json_string_is(status, "metadata.uid", "u-1"));
    assert_true(pl_json_string_is(api, "deleteOptions.preconditions.uid", "u-1"));
    assert_true(pl_json_string_is(delete, "preconditions.uid", "u-1"));
    assert_int_equal(pl_json_integer_or(api, "deleteOptions.gracePeriodSeconds", 0), 1);
    assert_null(pl_json_at(status, "status.conditions"));
    assert_true(pl_json_string_is(pl_json_first(pl_json_at(relief, "status.conditions")), "type",
                                  "DisruptionTarget"));
}

static struct pl_pod *pod_marked(const char *mark)
{
    struct pl_pod *pod = quoted_pod(NULL, NULL, NULL);
    struct pl_json_builder json = { 0 };

    pl_json_free(pod->annotations);
    pl_json_open_object(&json, NULL);
    pl_json_add_string(&json, PL_EVICTION_ANNOTATION, mark);
    assert_ok(pl_json_finish(&json, &pod->annotations));
    return pod;
}

static void a_successor_reads_the_mark_back(void **state)
{
    PL_AUTO(pl_json_freep) pl_json *patch = body_of(PL_METHOD_STATUS, PL_CAUSE_POD, "/");
    PL_AUTO(pl_pod_freep)
    struct pl_pod *pod = pod_marked(pl_json_string(
        pl_json_member(pl_json_at(patch, "metadata.annotations"), PL_EVICTION_ANNOTATION), ""));
    PL_AUTO(pl_json_freep) pl_json *written = NULL;
    PL_AUTO(pl_json_freep) pl_json *read = NULL;
    int64_t attempt;

    assert_ok(findings_for(pod, PL_CAUSE_POD, &written));
    assert_ok(pl_eviction_mark(pod, "n", &read, &attempt));
    assert_true(pl_json_equal(read, written));
    assert_int_equal(attempt, 3);

    assert_ok(pl_text_assign(&pod->uid, "a-copy"));
    assert_int_equal(pl_eviction_mark(pod, "n", &read, &attempt), -ENOENT);
}

/* One field of the wrong type would make the API server refuse the node's whole report. */
static void an_edited_mark_yields_a_well_formed_record(void **state)
{
    PL_AUTO(pl_pod_freep)
    struct pl_pod *pod = pod_marked(
        "{\"uid\":\"u-1\",\"time\":\"2026-01-01T00:00:00Z\",\"cause\":\"pod\",\"pod\":\"other\","
        "\"used\":\"lots\",\"parts\":[7,{\"kind\":\"layer\",\"name\":[]}],\"extra\":1}");
    PL_AUTO(pl_json_freep) pl_json *read = NULL;
    int64_t attempt;

    assert_ok(pl_eviction_mark(pod, "n", &read, &attempt));
    assert_true(pl_json_string_is(read, "pod", "web"));
    assert_int_equal(pl_json_integer_or(read, "used", -1), 0);
    assert_int_equal(pl_json_count(pl_json_at(read, "parts")), 1);
    assert_null(pl_json_at(read, "extra"));
}

static void understands_every_answer(void **state)
{
    static const struct {
        enum pl_method method;
        int status;
        const char *body;
        enum pl_answer expected;
    } cases[] = {
        { PL_METHOD_API, 201, "{}", PL_ANSWER_ACCEPTED },
        { PL_METHOD_API, 400, "{}", PL_ANSWER_REFUSED },
        { PL_METHOD_API, 401, "{}", PL_ANSWER_RETRY },
        { PL_METHOD_API, 403, "{}", PL_ANSWER_REFUSED },
        { PL_METHOD_API, 404, "{}", PL_ANSWER_GONE },
        { PL_METHOD_API, 409, "{}", PL_ANSWER_GONE },
        { PL_METHOD_API, 429, "{'details':{'causes':[{'reason':'DisruptionBudget'}]}}",
          PL_ANSWER_REFUSED },
        { PL_METHOD_API, 429, "'Too many requests'", PL_ANSWER_RETRY },
        { PL_METHOD_API, 500, "'This pod has more than one PodDisruptionBudget'",
          PL_ANSWER_REFUSED },
        { PL_METHOD_API, 500, "{}", PL_ANSWER_RETRY },
        { PL_METHOD_API, 504, "{}", PL_ANSWER_RETRY },
        { PL_METHOD_API, 0, "{}", PL_ANSWER_RETRY },
        { PL_METHOD_STATUS, 409, "{}", PL_ANSWER_RETRY },
        { PL_METHOD_STATUS, 422, "{}", PL_ANSWER_REFUSED },
        { PL_METHOD_DELETE, 409, "{}", PL_ANSWER_GONE },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        PL_AUTO(pl_json_freep) pl_json *json = quoted_json("%s", cases[i].body);
        struct pl_kube_response response = {
            .error = cases[i].status / 100 == 2 ? 0 : -EIO,
            .status = cases[i].status,
            .json = json,
            .body = cases[i].body,
        };
        assert_int_equal(pl_eviction_answer(cases[i].method, &response), cases[i].expected);
    }
}

static int complete_record(const struct pl_pod *pod, pl_json **ret)
{
    static char long_path[5000];
    memset(long_path, 0xff, sizeof(long_path) - 1);
    const struct pl_survey_file survey[] = {
        { "emptyDir/data", "a\n\x1b[2J\xff\"b", 2 * PL_GIB, true, { 42, "dd" } },
        { "layer/main", long_path, 1 },
    };
    PL_AUTO(pl_json_freep) pl_json *findings = NULL;
    PL_AUTO(pl_json_freep) pl_json *files = NULL;

    int r = findings_for(pod, PL_CAUSE_POD, &findings);
    r = r ?: pl_record_files(survey, PL_COUNT(survey), &files);
    return r ?: pl_record_complete(findings, files, PL_OUTCOME_OBSERVED, ret);
}

static void a_record_is_bounded_and_its_names_are_text(void **state)
{
    PL_AUTO(pl_pod_freep) struct pl_pod *pod = quoted_pod(NULL, NULL, NULL);
    PL_AUTO(pl_json_freep) pl_json *record = NULL;
    assert_ok(complete_record(pod, &record));
    PL_AUTO(pl_freep) char *text = pl_json_print(record);
    PL_AUTO(pl_freep) char *note = pl_record_note(record);

    assert_in_range(strlen(text), 1, 2048);
    assert_true(pl_json_string_is(record, "id", "u-1-observed"));
    assert_int_equal(pl_json_count(pl_json_at(record, "parts")), 8);
    assert_int_equal(pl_json_integer_or(pl_json_first(pl_json_at(record, "parts")), "bytes", 0), 9);
    assert_holds(note, "Too much. The pod held 3Gi in 7 inodes, 1Mi of it in unlinked files, most "
                       "in emptyDir/data. Writer: dd (PID 42). Largest file: a");
    assert_null(strpbrk(note, "\n\x1b\xff"));
}

static int record_and_request(void *pod)
{
    PL_AUTO(pl_json_freep) pl_json *record = NULL;
    PL_AUTO(pl_eviction_request_done) struct pl_eviction_request request = { 0 };
    return complete_record(pod, &record)
               ?: pl_eviction_request(PL_METHOD_STATUS, pod, record, 1, &request);
}

static void survives_failed_allocations(void **state)
{
    PL_AUTO(pl_pod_freep) struct pl_pod *pod = quoted_pod(NULL, NULL, NULL);
    fail_each_allocation(record_and_request, pod);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_request_names_the_uid),
        cmocka_unit_test(a_successor_reads_the_mark_back),
        cmocka_unit_test(an_edited_mark_yields_a_well_formed_record),
        cmocka_unit_test(understands_every_answer),
        cmocka_unit_test(a_record_is_bounded_and_its_names_are_text),
        cmocka_unit_test(survives_failed_allocations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
