/* The faults that a real API server will not produce on demand. */
#include "report/reporter.h"

#include "report/volumes.h"
#include "support/allocation.h"
#include "support/certificates.h"
#include "support/contents.h"
#include "support/event_loop.h"
#include "support/mock_api.h"

#define CLIENT(name, mock) PL_AUTO(pl_kube_freep) struct pl_kube *name = mock_client((mock), NULL)
PL_DEFINE_CLEANUP(struct pl_volumes *, pl_volumes_free)
PL_DEFINE_CLEANUP(struct pl_publisher *, pl_publisher_free)

static pl_json *node_with_a_volume(void)
{
    static const char text[] = "{\"metadata\":{\"uid\":\"u\"},\"status\":{\"volumesInUse\":"
                               "[\"kubernetes.io/iscsi/x\",\"kubernetes.io/csi/d^a/b^c\"]}}";
    pl_json *node;

    assert_ok(pl_json_parse(text, strlen(text), &node, NULL));
    return node;
}

static size_t slots_after_poll(struct pl_volumes *volumes)
{
    PL_AUTO(pl_report_freep) struct pl_report *report = calloc(1, sizeof(*report));

    pl_volumes_poll(volumes);
    assert_ok(pl_volumes_describe(volumes, report));
    if (report->driver_count == 0)
        return 0;
    assert_string_equal(report->drivers[0].volumes[0].handle, "a/b^c");
    return report->drivers[0].volume_count;
}

static void only_a_404_frees_a_slot(void **state)
{
    struct mock_api *mock = *state;
    CLIENT(kube, mock);
    PL_AUTO(pl_volumes_freep) struct pl_volumes *volumes = NULL;
    PL_AUTO(pl_json_freep) pl_json *node = node_with_a_volume();

    MOCK_SCRIPT(mock, { "/volumeattachments/csi-", .status = 403 },
                { .body = "{", .ending = MOCK_CUT }, { .body = "<html>" }, { .status = 404 });
    assert_ok(pl_volumes_new(kube, "n", PL_HOUR, &volumes));
    assert_ok(pl_volumes_set_node(volumes, node));
    assert_ok(pl_volumes_set_node(volumes, NULL));
    RUN_UNTIL(mock->base, slots_after_poll(volumes) == 0);
    assert_int_equal(mock->request_count, 4);
}

static int count_recall(const struct pl_report *stored, const pl_json *object, void *count)
{
    ++*(int *)count;
    return 0;
}

static int64_t writes_after_offer(struct pl_publisher *publisher)
{
    pl_publisher_offer(publisher, &(struct pl_report){ .node_uid = "u" });
    return pl_publisher_counters(publisher).writes_total;
}

static void nothing_is_written_over_a_report_that_was_not_read(void **state)
{
    struct mock_api *mock = *state;
    CLIENT(kube, mock);
    PL_AUTO(pl_publisher_freep) struct pl_publisher *publisher = NULL;
    int recalls = 0;

    MOCK_SCRIPT(mock, { "fieldSelector=metadata.name%3Dn&", .ending = MOCK_SILENT },
                { "GET ", .status = 500 }, { "GET ", .body = "{'metadata':{'name':'n'}}" },
                { "\"ownerReferences\"" }, { "/n/status", .status = 429 },
                { "/n/status", .status = 404 }, { "\"ownerReferences\"" }, { "/n/status" });
    assert_ok(pl_publisher_new(kube, "n", count_recall, &recalls, &publisher));
    mock_await_requests(mock, 1);
    RUN_UNTIL(mock->base, writes_after_offer(publisher) == 1);
    assert_int_equal(mock->request_count, 8);
    assert_int_equal(recalls, 1);
    assert_int_equal(pl_publisher_counters(publisher).write_errors_total, 3);
}

struct attempt {
    struct pl_kube *kube;
    pl_json *node;
};

static int no_sample(struct pl_sample *sample, void *context)
{
    return -EAGAIN;
}

static int start_reporter(void *context)
{
    struct attempt *attempt = context;
    struct pl_reporter_options options = { .node_name = "n",
                                           .mountinfo_path = "/proc/self/mountinfo",
                                           .settings = { .reserved_slots = "d=1" },
                                           .sample = no_sample };
    PL_AUTO(pl_reporter_freep) struct pl_reporter *reporter = NULL;

    return pl_reporter_new(attempt->kube, &options, &reporter, NULL)
        ?: pl_reporter_set_node(reporter, attempt->node)
        ?: pl_reporter_add_eviction(reporter, attempt->node, true);
}

static void failed_allocations_leak_nothing(void **state)
{
    CLIENT(kube, *state);
    PL_AUTO(pl_json_freep) pl_json *node = node_with_a_volume();

    fail_each_allocation(start_reporter, &(struct attempt){ kube, node });
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MOCKED(only_a_404_frees_a_slot),
        MOCKED(nothing_is_written_over_a_report_that_was_not_read),
        MOCKED(failed_allocations_leak_nothing),
    };
    return cmocka_run_group_tests(tests, certificates_setup, certificates_teardown);
}
