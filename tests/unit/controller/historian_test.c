/* Where the controller puts a pod whose owner it must look up. */
#include "controller/historian.h"

#include <string.h>

#include "base/text.h"
#include "support/certificates.h"
#include "support/event_loop.h"
#include "support/mock_api.h"

#define LIST(items) "{'metadata':{'resourceVersion':'1'},'items':[" items "]}"
#define MANY_JOBS 600

/* The pipeline "etl" runs the Jobs "step-N", of one pod each. */
struct cluster {
    const char *histories;
    int job_status; /* of a look-up */
    int look_ups;
};

static struct mock_reply route(const char *request, void *context)
{
    struct cluster *cluster = context;

    if (strstr(request, "watch="))
        return (struct mock_reply){ .ending = MOCK_HOLD, .body = "" };
    if (strstr(request, "/workloadstoragehistories"))
        return (struct mock_reply){ .body = cluster->histories };
    if (strstr(request, "/nodestoragereports"))
        return (struct mock_reply){ .body = LIST("") };
    if (strstr(request, "/jobs/")) {
        cluster->look_ups++;
        return (struct mock_reply){ .status = cluster->job_status };
    }
    return (struct mock_reply){
        .body = "{'resources':[{'name':'jobs','kind':'Job','namespaced':true}]}"
    };
}

static int64_t start_of(int job)
{
    static int64_t first_ns;
    first_ns = first_ns ?: pl_realtime_ns() / PL_SECOND * PL_SECOND - 14 * PL_MINUTE;
    return first_ns + job * PL_SECOND;
}

static char *summary_of(const char *namespace, const char *prefix, int job)
{
    return pl_text_format("{\"uid\":\"%2$s-%3$d\",\"namespace\":\"%1$s\",\"name\":\"%2$s-%3$d\","
                          "\"workload\":{\"apiVersion\":\"batch/v1\",\"kind\":\"Job\","
                          "\"name\":\"%2$s-%3$d\"},\"startedAt\":\"%4$s\",\"endedAt\":\"%4$s\","
                          "\"peakBytes\":1}",
                          namespace, prefix, job, pl_time_format(start_of(job)).text);
}

static struct pl_archive_entry *run_pipeline(struct pl_archive *archive)
{
    struct pl_workload pipeline = { "example.com/v1", "Pipeline", "etl" };
    struct pl_archive_entry *entry = NULL;

    for (int job = 0; job < MANY_JOBS; job++) {
        PL_AUTO(pl_freep) char *text = summary_of("shop", "step", job);
        PL_AUTO(pl_json_freep) pl_json *object = NULL;
        PL_AUTO(pl_summary_freep) struct pl_summary *summary = NULL;
        assert_ok(pl_json_parse(text, strlen(text), &object, NULL));
        assert_ok(pl_summary_from_json(object, &summary, NULL));
        PL_AUTO(pl_freep) char *key = pl_archive_key("shop", "Job", summary->workload.name);
        entry = pl_archive_ensure(archive, "shop", &pipeline, key);
        assert_ok(pl_archive_add(entry, summary, &(struct pl_sighting){ start_of(job), 0, PL_HOUR },
                                 NULL));
    }
    assert_int_equal(
        pl_archive_due(archive, (struct pl_archive_round){ start_of(MANY_JOBS), true }, &entry, 1),
        1);
    return entry;
}

static void every_owner_leads_to_its_workload_while_its_pod_is_reported(void **state)
{
    PL_AUTO(pl_archive_done) struct pl_archive archive = { .keep_ns = PL_HOUR };
    struct pl_archive_entry *entry = run_pipeline(&archive);

    assert_ptr_equal(pl_archive_find(&archive, "shop/job-step-0"), entry);
    assert_ptr_equal(pl_archive_find(&archive, "shop/job-step-599"), entry);
}

static char *stored_pipeline(void)
{
    PL_AUTO(pl_archive_done) struct pl_archive archive = { .keep_ns = PL_HOUR };
    PL_AUTO(pl_freep) char *object = NULL;
    struct pl_json_builder json = { 0 };

    pl_json_open_object(&json, NULL);
    pl_json_open_object(&json, "metadata");
    pl_json_add_string(&json, "namespace", "shop");
    pl_json_add_string(&json, "name", "pipeline-etl");
    pl_json_add_string(&json, "uid", "h");
    pl_json_add_string(&json, "resourceVersion", "1");
    pl_json_close(&json);
    pl_json_open_object(&json, "status");
    pl_history_add_status(&json, run_pipeline(&archive)->history);
    assert_ok(pl_json_finish_text(&json, &object));
    assert_null(strstr(object, "\"Job/step-0\""));
    return pl_text_format(LIST("%s"), object);
}

static bool has_history(struct pl_historian *historian, const char *job)
{
    PL_AUTO(pl_freep) char *page = NULL;
    PL_AUTO(pl_freep) char *label = pl_text_format("workload=\"%s\"", job);
    size_t size;
    struct pl_prometheus text = { .out = open_memstream(&page, &size), .prefix = "" };

    pl_historian_round(historian, 0);
    pl_historian_write_metrics(historian, &text);
    assert_ok(fclose(text.out));
    return strstr(page, label);
}

static void send_report(struct mock_api *mock, const char *summary)
{
    PL_AUTO(pl_freep)
    char *event = pl_text_format("{'type':'MODIFIED','object':{'metadata':{'name':'n','uid':'n',"
                                 "'resourceVersion':'%lld'},'status':{'observedAt':'%s',"
                                 "'podSummaries':[%s]}}}\n",
                                 (long long)pl_monotonic_ns(),
                                 pl_time_format(pl_realtime_ns()).text, summary);
    mock_push(mock, "/nodestoragereports", event);
}

/* Whether a new leader makes a history for the Job of a pod that it finds in a report. */
static bool stands_alone(struct mock_api *mock, const char *namespace, const char *prefix, int job,
                         int job_status)
{
    PL_AUTO(pl_freep) char *summary = summary_of(namespace, prefix, job);
    PL_AUTO(pl_freep) char *name = pl_text_format("%s-%d", prefix, job);
    PL_AUTO(pl_freep) char *histories = stored_pipeline();
    PL_AUTO(pl_kube_freep) struct pl_kube *kube = mock_client(mock, NULL);
    struct cluster cluster = { histories, job_status };
    struct pl_historian *historian;

    mock->route = route;
    mock->route_context = &cluster;
    assert_ok(pl_historian_new(kube, PL_HOUR, &historian));
    /* A second look-up begins only once the first has come to nothing. */
    RUN_UNTIL(mock->base,
              (send_report(mock, summary), has_history(historian, name) || cluster.look_ups > 1));
    bool has_one = has_history(historian, name);
    pl_historian_free(historian);
    return has_one;
}

static void a_deleted_owner_that_went_unlisted_is_not_counted_again(void **state)
{
    assert_false(stands_alone(*state, "shop", "step", 0, 404));
}

static void a_job_that_still_exists_is_counted(void **state)
{
    assert_true(stands_alone(*state, "shop", "other", 0, 200));
}

static void a_deleted_job_that_came_later_is_counted(void **state)
{
    assert_true(stands_alone(*state, "shop", "other", MANY_JOBS, 404));
}

static void a_deleted_job_of_another_namespace_is_counted(void **state)
{
    assert_true(stands_alone(*state, "bank", "other", 0, 404));
}

static void a_failed_look_up_places_nothing_and_is_tried_again(void **state)
{
    assert_false(stands_alone(*state, "bank", "other", 0, 401));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_owner_leads_to_its_workload_while_its_pod_is_reported),
        MOCKED(a_deleted_owner_that_went_unlisted_is_not_counted_again),
        MOCKED(a_failed_look_up_places_nothing_and_is_tried_again),
        MOCKED(a_job_that_still_exists_is_counted),
        MOCKED(a_deleted_job_that_came_later_is_counted),
        MOCKED(a_deleted_job_of_another_namespace_is_counted),
    };
    return cmocka_run_group_tests(tests, certificates_setup, certificates_teardown);
}
