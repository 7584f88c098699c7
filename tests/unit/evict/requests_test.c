#include "evict/requests.h"

#include "api/record.h"
#include "base/clock.h"
#include "base/json_builder.h"
#include "base/text.h"
#include "support/allocation.h"
#include "support/contents.h"
#include "support/quoted_json.h"

static int snapshot_for(const struct pl_pod *pod, enum pl_cause cause, pl_json **ret)
{
    struct pl_record_scope scopes[10];
    for (int i = 0; i < 10; i++)
        scopes[i] =
            (struct pl_record_scope){ { PL_SCOPE_EMPTY_DIR, "data" }, { i, .peak_bytes = i } };

    struct pl_snapshot snapshot = {
        .time_ns = PL_HOUR,
        .node = "n",
        .pod = pod,
        .cause = cause,
        .message = "Too much. ",
        .total_bytes = 3 * PL_GIB,
        .unlinked_bytes = PL_MIB,
        .inodes = 7,
        .writer = { 42, "dd" },
        .scopes = scopes,
        .scope_count = PL_COUNT(scopes),
    };
    return pl_snapshot_to_json(&snapshot, ret);
}

static pl_json *body_of(enum pl_request kind, enum pl_cause cause, const char *expected_path)
{
    PL_AUTO(pl_pod_freep) struct pl_pod *pod = quoted_pod(NULL, NULL, NULL);
    PL_AUTO(pl_json_freep) pl_json *snapshot = NULL;
    PL_AUTO(pl_eviction_request_done) struct pl_eviction_request request = { 0 };
    pl_json *body;

    assert_ok(snapshot_for(pod, cause, &snapshot));
    assert_ok(pl_eviction_request(kind, &(struct pl_eviction_order){ pod, snapshot }, &request));
    assert_holds(request.path, expected_path);
    assert_ok(pl_json_parse(request.body, strlen(request.body), &body, NULL));
    return body;
}

static void every_request_names_the_uid(void **state)
{
    static const struct {
        enum pl_request kind;
        const char *path, *field;
    } cases[] = {
        { PL_REQUEST_CONDITION, "/web/status?", "metadata.uid" },
        { PL_REQUEST_DEADLINE, "/web?", "metadata.uid" },
        { PL_REQUEST_UNREADY, "/web/status?", "value" },
        { PL_REQUEST_RELEASE, "/web/status?", "metadata.uid" },
        { PL_REQUEST_DRY_RUN, "/web/eviction?dryRun=All", "deleteOptions.preconditions.uid" },
        { PL_REQUEST_EVICT, "/web/eviction", "deleteOptions.preconditions.uid" },
        { PL_REQUEST_DELETE, "/pods/web", "preconditions.uid" },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        PL_AUTO(pl_json_freep) pl_json *body = body_of(cases[i].kind, PL_CAUSE_POD, cases[i].path);
        const pl_json *first = pl_json_is_array(body) ? pl_json_first(body) : body;
        assert_true(pl_json_string_is(first, cases[i].field, "u-1"));
    }
}

static void only_relief_is_a_disruption_and_no_request_sets_the_phase(void **state)
{
    PL_AUTO(pl_json_freep) pl_json *limit = body_of(PL_REQUEST_CONDITION, PL_CAUSE_POD, "/");
    PL_AUTO(pl_json_freep)
    pl_json *relief = body_of(PL_REQUEST_CONDITION, PL_CAUSE_NODE_BYTES, "/");

    assert_null(pl_json_at(limit, "status.phase"));
    assert_int_equal(pl_json_count(pl_json_at(limit, "status.conditions")), 1);
    assert_true(pl_json_string_is(pl_json_first(pl_json_at(relief, "status.conditions"))->next,
                                  "type", "DisruptionTarget"));
}

static struct pl_pod *pod_marked(const char *annotation)
{
    struct pl_pod *pod = quoted_pod(
        NULL, NULL, "'conditions':[{'type':'" PL_EVICTED_CONDITION "','status':'True'}]");
    struct pl_json_builder json = { 0 };

    pl_json_free(pod->annotations);
    pl_json_open_object(&json, NULL);
    pl_json_add_string(&json, PL_EVICTION_ANNOTATION, annotation);
    assert_ok(pl_json_finish(&json, &pod->annotations));
    return pod;
}

static void a_successor_reads_the_annotation_back(void **state)
{
    PL_AUTO(pl_json_freep) pl_json *patch = body_of(PL_REQUEST_CONDITION, PL_CAUSE_POD, "/");
    PL_AUTO(pl_pod_freep)
    struct pl_pod *pod = pod_marked(pl_json_string(
        pl_json_member(pl_json_at(patch, "metadata.annotations"), PL_EVICTION_ANNOTATION), ""));
    PL_AUTO(pl_json_freep) pl_json *written = NULL;
    PL_AUTO(pl_json_freep) pl_json *read = NULL;

    assert_ok(snapshot_for(pod, PL_CAUSE_POD, &written));
    assert_ok(pl_eviction_annotation(pod, "n", &read));
    assert_true(pl_json_equal(read, written));

    pod->has_evicted_condition = false;
    assert_int_equal(pl_eviction_annotation(pod, "n", &read), -ENOENT);
    pod->has_evicted_condition = true;
    assert_ok(pl_text_assign(&pod->uid, "a-copy"));
    assert_int_equal(pl_eviction_annotation(pod, "n", &read), -ENOENT);
}

/* One field of the wrong type would make the API server refuse the node's whole report. */
static void an_edited_annotation_yields_a_well_formed_record(void **state)
{
    PL_AUTO(pl_pod_freep)
    struct pl_pod *pod = pod_marked(
        "{\"uid\":\"u-1\",\"time\":\"2026-01-01T00:00:00Z\",\"cause\":\"pod\",\"pod\":\"other\","
        "\"used\":\"lots\",\"parts\":[7,{\"kind\":\"layer\",\"name\":[]}],\"extra\":1}");
    PL_AUTO(pl_json_freep) pl_json *read = NULL;

    assert_ok(pl_eviction_annotation(pod, "n", &read));
    assert_true(pl_json_string_is(read, "pod", "web"));
    assert_int_equal(pl_json_integer_or(read, "used", -1), 0);
    assert_int_equal(pl_json_count(pl_json_at(read, "parts")), 1);
    assert_null(pl_json_at(read, "extra"));
}

static void understands_every_answer(void **state)
{
    static const struct {
        int status;
        enum pl_eviction_event_type expected;
        const char *body;
    } cases[] = {
        { 201, PL_EVENT_ACCEPTED, "{}" },
        { 400, PL_EVENT_REFUSED, "{}" },
        { 401, PL_EVENT_FAILED, "{}" },
        { 403, PL_EVENT_REFUSED, "{}" },
        { 404, PL_EVENT_FAILED, "{}" },
        { 409, PL_EVENT_FAILED, "{}" },
        { 422, PL_EVENT_REFUSED, "{}" },
        { 429, PL_EVENT_REFUSED, "{'details':{'causes':[{'reason':'DisruptionBudget'}]}}" },
        { 429, PL_EVENT_FAILED, "'Too many requests'" },
        { 500, PL_EVENT_REFUSED, "'This pod has more than one PodDisruptionBudget'" },
        { 500, PL_EVENT_FAILED, "{}" },
        { 504, PL_EVENT_FAILED, "{}" },
        { 0, PL_EVENT_FAILED, "{}" },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        PL_AUTO(pl_json_freep) pl_json *json = quoted_json("%s", cases[i].body);
        struct pl_kube_response response = {
            .error = cases[i].status / 100 == 2 ? 0 : -EIO,
            .status = cases[i].status,
            .json = json,
            .body = cases[i].body,
        };
        assert_int_equal(pl_eviction_answer(&response), cases[i].expected);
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
    PL_AUTO(pl_json_freep) pl_json *snapshot = NULL;
    PL_AUTO(pl_json_freep) pl_json *files = NULL;

    int r = snapshot_for(pod, PL_CAUSE_POD, &snapshot);
    r = r ?: pl_record_files(survey, PL_COUNT(survey), &files);
    return r ?: pl_record_complete(snapshot, files, PL_OUTCOME_OBSERVED, ret);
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
               ?: pl_eviction_request(PL_REQUEST_CONDITION,
                                      &(struct pl_eviction_order){ pod, record, PL_MINUTE },
                                      &request);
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
        cmocka_unit_test(only_relief_is_a_disruption_and_no_request_sets_the_phase),
        cmocka_unit_test(a_successor_reads_the_annotation_back),
        cmocka_unit_test(an_edited_annotation_yields_a_well_formed_record),
        cmocka_unit_test(understands_every_answer),
        cmocka_unit_test(a_record_is_bounded_and_its_names_are_text),
        cmocka_unit_test(survives_failed_allocations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
