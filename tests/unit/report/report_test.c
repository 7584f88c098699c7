#include "report/report.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/number.h"
#include "base/text.h"
#include "report/evictions.h"
#include "support/allocation.h"
#include "support/contents.h"

#define JSON(name) PL_AUTO(pl_json_freep) pl_json *name
#define REPORT(name) PL_AUTO(pl_report_freep) struct pl_report *name = NULL

static pl_json *parse(const char *text)
{
    pl_json *json;
    assert_ok(pl_json_parse(text, strlen(text), &json, NULL));
    return json;
}

/* What the first release stored. It must never be edited: add a file for a later release. */
static pl_json *stored_object(void)
{
    PL_AUTO(pl_freep) char *text = NULL;
    assert_ok(
        pl_file_read(AT_FDCWD, "tests/unit/report/stored-v1alpha1.json", PL_MIB, &text, NULL));
    return parse(text);
}

static int read_status(const char *status, struct pl_report **ret, struct pl_error *error)
{
    PL_AUTO(pl_freep)
    char *text = pl_text_format("{\"metadata\":{\"name\":\"n\"},\"status\":%s}", status);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    JSON(object) = parse(text);
    return pl_report_from_json(object, ret, error);
}

static void the_first_releases_report_opens(void **state)
{
    JSON(object) = stored_object();
    REPORT(report);

    assert_ok(pl_report_from_json(object, &report, NULL));
    assert_string_equal(report->node_name, "stored-node");
    assert_int_equal(report->expires_ns - report->observed_ns,
                     4 * PL_MINUTE - 250 * PL_MILLISECOND);
    assert_int_equal(pl_report_filesystem(report, PL_ROLE_LOGS)->headroom_bytes, 45 * PL_GIB);
    assert_int_equal(pl_report_filesystem(report, PL_ROLE_IMAGEFS)->headroom_bytes, -PL_GIB);
    assert_true(pl_report_includes_pod(report, "e4d9a7c3-2b15-4f6e-8a90-7c1d3e5f2b48"));
    assert_false(pl_report_includes_pod(report, "7a2c9e41-3d58-4b06-9f17-c8e0b5a6d324"));
    assert_int_equal(pl_report_driver(report, "disk.example.com")->free_slots, 20);
    assert_int_equal(pl_report_driver(report, "disk.example.com")->volumes[3].state,
                     PL_VOLUME_DETACHING);
    assert_int_equal(pl_report_driver(report, "files.example.com")->free_slots, PL_UNLIMITED);
    assert_int_equal(pl_report_driver(report, "unseen.example.com")->free_slots, PL_REPORT_UNKNOWN);
}

static void it_is_written_again_as_it_was_stored(void **state)
{
    JSON(object) = stored_object();
    PL_AUTO(pl_freep) char *text = NULL;
    REPORT(report);

    assert_ok(pl_report_from_json(object, &report, NULL));
    assert_ok(pl_report_print_status(report, &text));
    JSON(written) = parse(text);
    if (!pl_json_equal(written, pl_json_member(object, "status")))
        fail_msg("wrote %s", text);
}

static void what_a_later_release_adds_is_passed_over(void **state)
{
    REPORT(report);
    REPORT(empty);

    assert_ok(read_status(
        "{'nodeUID':'u','new':1,'includedPods':['b','a'],"
        "'filesystems':[{'roles':['swap','nodefs'],'capacityBytes':9,"
        "'availableBytes':5,'promisedBytes':9223372036854775807}],"
        "'csiDrivers':[{'name':'d','limit':3,'volumes':[{'handle':'h','state':'resizing'}]}]}",
        &report, NULL));
    assert_int_equal(report->filesystems[0].roles, PL_ROLE_NODEFS);
    assert_int_equal(report->filesystems[0].headroom_bytes, 5 - INT64_MAX);
    assert_int_equal(report->drivers[0].free_slots, 2);
    assert_true(pl_report_includes_pod(report, "a") && pl_report_includes_pod(report, "b"));

    assert_ok(read_status("{}", &empty, NULL));
    assert_null(empty->node_uid);
}

static void a_damaged_report_is_refused_by_field(void **state)
{
    static const char *const cases[][2] = {
        { "{'meter':'bpf'}", "nodeUID is missing" },
        { "{'nodeUID':'u','expiresAt':'soon'}", "expiresAt is not an RFC 3339 time" },
        { "{'nodeUID':'u','filesystems':{}}", "filesystems is not a list" },
        { "{'nodeUID':'u','filesystems':[{'capacityBytes':1}]}", "availableBytes is missing" },
        { "{'nodeUID':'u','filesystems':[{'capacityBytes':'1Gi'}]}",
          "capacityBytes must be a number" },
        { "{'nodeUID':'u','csiDrivers':[{'name':'d','limit':-1}]}", "limit is negative" },
        { "{'nodeUID':'u','includedPods':[1]}", "a list's item is missing" },
    };

    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        struct pl_error error;
        REPORT(report);
        assert_int_equal(read_status(cases[i][0], &report, &error), -EBADMSG);
        assert_holds(error.text, cases[i][1]);
    }
}

/* As large as the agent makes them, with file names that the API server stores sixfold. */
static void add_record(pl_json **list, int id)
{
    char path[257] = "";
    memset(path, '<', sizeof(path) - 1);
    PL_AUTO(pl_freep)
    char *text = pl_text_format(
        "{\"id\":\"%d\",\"message\":\"%01800d\",\"largestFiles\":[{\"path\":\"%s%s%s\"}]}", id, 0,
        path, path, path);
    JSON(record) = parse(text);
    assert_ok(pl_evictions_prepend(list, record, true));
}

static struct pl_report *crowded_report(int handle_size)
{
    struct pl_report *report = NULL;
    JSON(object) = stored_object();

    assert_ok(pl_report_from_json(object, &report, NULL));
    while (report->included_pod_count < 250)
        *PL_APPEND(report->included_pods, report->included_pod_count) = pl_text_format("%036d", 0);
    while (report->consumer_count < 10)
        *PL_APPEND(report->consumers, report->consumer_count) =
            (struct pl_report_consumer){ pl_text_format("%063d", 0), pl_text_format("%0253d", 0),
                                         pl_text_format("%036d", 0), PL_GIB, PL_GIB };
    while (report->peak_count < 64)
        *PL_APPEND(report->peaks, report->peak_count) =
            (struct pl_report_peak){ pl_text_format("%036d", 0), PL_GIB, PL_GIB };
    struct pl_report_driver *driver = &report->drivers[1];
    for (int i = 0; i < 128; i++, driver->used_slots++)
        *PL_APPEND(driver->volumes, driver->volume_count) =
            (struct pl_report_volume){ pl_text_format("%0*d", handle_size, i),
                                       pl_text_format("pvc-%036d", i), PL_VOLUME_MOUNTED };
    for (int i = 0; i < 30; i++)
        add_record(&report->evictions, i);
    return report;
}

static void a_crowded_node_fits_and_keeps_what_matters(void **state)
{
    static const struct {
        int handle_size;
        bool names_kept, volumes_kept;
    } cases[] = { { 21, true, true }, { 240, false, true }, { 2000, false, false } };

    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        PL_AUTO(pl_report_freep) struct pl_report *report = crowded_report(cases[i].handle_size);
        PL_AUTO(pl_freep) char *text = NULL;
        assert_ok(pl_report_print_status(report, &text));
        size_t stored_size = strlen(text);
        for (const char *escaped = text; (escaped = strchr(escaped, '<')); escaped++)
            stored_size += 5;
        assert_in_range(stored_size, 50 * PL_KIB, PL_REPORT_MAX_STATUS_BYTES);

        JSON(status) = parse(text);
        const pl_json *driver = pl_json_first(pl_json_at(status, "csiDrivers"))->next;
        const pl_json *volumes = pl_json_at(driver, "volumes");
        assert_int_equal(pl_json_count(pl_json_at(status, "includedPods")), 250);
        assert_int_equal(pl_json_integer_or(driver, "usedSlots", 0), 128);
        assert_int_equal(pl_json_count(volumes) == 128, cases[i].volumes_kept);
        assert_int_equal(!!pl_json_at(pl_json_first(volumes), "persistentVolume"),
                         cases[i].names_kept);
        assert_string_equal(pl_json_string(pl_json_first(pl_json_at(status, "evictions")), "id"),
                            "29");
    }
}

static void records_are_unique_bounded_and_newest_first(void **state)
{
    JSON(list) = parse("[{\"id\":\"b\"},{\"id\":\"a\",\"v\":1}]");
    JSON(again) = parse("{\"id\":\"a\",\"v\":2}");
    JSON(stored) = parse("[{\"id\":\"b\",\"v\":0},{\"id\":\"z\"}]");

    assert_ok(pl_evictions_prepend(&list, again, true));
    assert_ok(pl_evictions_append(&list, stored));
    PL_AUTO(pl_freep) char *text = pl_json_print(list);
    assert_string_equal(text, "[{\"id\":\"a\",\"v\":2},{\"id\":\"b\"},{\"id\":\"z\"}]");

    for (int i = 0; i < 30; i++)
        add_record(&list, i);
    assert_int_equal(pl_json_count(list), PL_REPORT_EVICTIONS);
}

static int read_and_write(void *object)
{
    PL_AUTO(pl_freep) char *text = NULL;
    REPORT(report);
    return pl_report_from_json(object, &report, NULL) ?: pl_report_print_status(report, &text);
}

static void failed_allocations_leak_nothing(void **state)
{
    JSON(object) = stored_object();
    fail_each_allocation(read_and_write, object);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_releases_report_opens),
        cmocka_unit_test(it_is_written_again_as_it_was_stored),
        cmocka_unit_test(what_a_later_release_adds_is_passed_over),
        cmocka_unit_test(a_damaged_report_is_refused_by_field),
        cmocka_unit_test(a_crowded_node_fits_and_keeps_what_matters),
        cmocka_unit_test(records_are_unique_bounded_and_newest_first),
        cmocka_unit_test(failed_allocations_leak_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
