#include "report/capacity.h"

#include "base/number.h"
#include "report/cadence.h"
#include "support/allocation.h"
#include "support/contents.h"

#define ALL_ROLES (PL_ROLE_NODEFS | PL_ROLE_IMAGEFS | PL_ROLE_LOGS)
#define DISK(roles_)                                                                               \
    {                                                                                              \
        .roles = (roles_), .capacity_bytes = 1000, .available_bytes = 600, .used_bytes = 350,      \
        .inodes = 200, .inodes_free = 50                                                           \
    }
#define REPORT(name) PL_AUTO(pl_report_freep) struct pl_report *name

static const struct pl_disks one_disk = { { DISK(ALL_ROLES) }, 1 };
static const struct pl_disks three_disks = {
    { DISK(PL_ROLE_NODEFS), DISK(PL_ROLE_IMAGEFS), DISK(PL_ROLE_LOGS) }, 3
};

static struct pl_report *describe(const struct pl_disks *disks, struct pl_sample_pod *pods,
                                  size_t count)
{
    struct pl_thresholds thresholds = pl_thresholds_defaults("defaults");
    struct pl_sample sample = { .pods = pods, .pod_count = count };
    struct pl_report *report = calloc(1, sizeof(*report));

    assert_ok(pl_capacity_describe(disks, &thresholds, &sample, report));
    return report;
}

static void a_promise_shrinks_as_it_is_used(void **state)
{
    // clang-format off
    static const struct {
        int64_t request, size_limits, volumes, layers, logs;
        int64_t on_one_disk, on_nodefs, on_imagefs;
    } cases[] = {
        {   0,   0, 10, 10, 10,     0,   0,   0 },
        { 100,   0, 10, 20,  5,    65,   0,  65 },
        { 100,  40,  0,  0,  0,   100,  40,  60 },
        {  40, 100,  0,  0,  0,    40,  40,   0 },
        {   0, 100, 30, 50,  0,     0,   0,   0 },
        { 100,  40, 50, 70,  0,     0,   0,   0 },
    };
    // clang-format on

    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        struct pl_sample_pod pod = { .uid = "u",
                                     .request_bytes = cases[i].request,
                                     .empty_dir_limit_bytes = cases[i].size_limits,
                                     .volume_bytes = cases[i].volumes,
                                     .layer_bytes = cases[i].layers,
                                     .log_bytes = cases[i].logs };
        REPORT(single) = describe(&one_disk, &pod, 1);
        REPORT(split) = describe(&three_disks, &pod, 1);
        assert_int_equal(single->filesystems[0].promised_bytes, cases[i].on_one_disk);
        assert_int_equal(split->filesystems[0].promised_bytes, cases[i].on_nodefs);
        assert_int_equal(split->filesystems[1].promised_bytes, cases[i].on_imagefs);
        assert_int_equal(split->filesystems[2].promised_bytes, 0);
        assert_int_equal(split->filesystems[2].pod_bytes, cases[i].logs);
    }
}

static void headroom_leaves_out_the_highest_threshold_and_the_promises(void **state)
{
    struct pl_sample_pod pods[] = {
        { .uid = "running", .request_bytes = 100, .layer_bytes = 30 },
        { .uid = "pending", .request_bytes = 50 },
        { .uid = "ended", .ended = true, .request_bytes = 500, .log_bytes = 40 },
    };
    REPORT(report) = describe(&one_disk, pods, PL_COUNT(pods));
    REPORT(split) = describe(&three_disks, NULL, 0);
    const struct pl_report_filesystem *fs = &report->filesystems[0];

    assert_int_equal(fs->headroom_bytes, 600 - 150 - (70 + 50));
    assert_int_equal(fs->headroom_inodes, 50 - 10);
    assert_int_equal(fs->other_bytes, 350 - 70);
    assert_true(pl_report_includes_pod(report, "pending"));
    assert_false(pl_report_includes_pod(report, "ended"));
    assert_int_equal(report->consumer_count, 2);
    assert_string_equal(report->consumers[0].uid, "ended");

    assert_int_equal(split->filesystems[0].threshold_bytes, 100);
    assert_int_equal(split->filesystems[1].threshold_bytes, 150);
    assert_int_equal(split->filesystems[2].threshold_bytes, 0);
}

static void peaks_are_of_the_pods_with_a_ceiling(void **state)
{
    struct pl_sample_pod pods[100] = { { .uid = "requested",
                                         .request_bytes = PL_GIB,
                                         .empty_dir_limit_bytes = PL_GIB,
                                         .volume_bytes = PL_GIB } };
    for (size_t i = 1; i < PL_COUNT(pods); i++)
        pods[i] = (struct pl_sample_pod){ .uid = "u",
                                          .empty_dir_limit_bytes = PL_GIB,
                                          .volume_bytes = 7,
                                          .volume_peak_bytes = (int64_t)i * PL_MIB };
    REPORT(report) = describe(&one_disk, pods, PL_COUNT(pods));

    assert_int_equal(report->peak_count, 64);
    assert_int_equal(report->peaks[0].peak_bytes, 99 * PL_MIB);
    assert_int_equal(report->peaks[0].used_bytes, 7);
    assert_null(pl_report_peak(report, "requested"));
}

static void absurd_promises_do_not_wrap(void **state)
{
    struct pl_sample_pod pods[] = { { .uid = "a", .request_bytes = INT64_MAX },
                                    { .uid = "b", .request_bytes = INT64_MAX } };
    REPORT(report) = describe(&one_disk, pods, PL_COUNT(pods));

    assert_int_equal(report->filesystems[0].headroom_bytes, 450 - INT64_MAX);
}

static void growth_settles_on_the_true_rate(void **state)
{
    double rate = 0;

    for (int i = 0; i < 200; i++)
        rate = pl_growth_after(rate, 500, PL_SECOND / 2);
    assert_in_range(rate, 999, 1000);
    assert_in_range(pl_growth_after(rate, 0, 10 * PL_SECOND), 499, 500);
}

static enum pl_change change_of(int64_t headroom_bytes, int64_t written_bytes)
{
    struct pl_report_filesystem fs = { .available_bytes = headroom_bytes + PL_GIB,
                                       .headroom_bytes = headroom_bytes };
    struct pl_report report = { .filesystems = &fs, .filesystem_count = 1 };
    struct pl_report_gist before = pl_report_gist(&report);

    fs.available_bytes -= written_bytes;
    fs.headroom_bytes -= written_bytes;
    report.observed_ns += PL_SECOND;
    struct pl_report_gist after = pl_report_gist(&report);
    return pl_report_change(&before, &after);
}

static void a_change_matters_in_proportion_to_the_headroom(void **state)
{
    assert_int_equal(change_of(PL_GIB, PL_MIB), PL_CHANGE_NONE);
    assert_int_equal(change_of(PL_GIB, 16 * PL_MIB), PL_CHANGE_FIGURES);
    assert_int_equal(change_of(PL_GIB, -16 * PL_MIB), PL_CHANGE_FIGURES);
    assert_int_equal(change_of(400 * PL_GIB, PL_GIB), PL_CHANGE_NONE);
    assert_int_equal(change_of(400 * PL_GIB, 2 * PL_GIB), PL_CHANGE_FIGURES);
}

static int writes_in_an_hour(struct pl_cadence *cadence, enum pl_change change)
{
    int writes = 0;

    for (int64_t now_ns = 0; now_ns < PL_HOUR; now_ns += PL_SECOND / 2) {
        if (pl_cadence_is_due(cadence, change, now_ns)) {
            pl_cadence_wrote(cadence, now_ns);
            writes++;
        }
    }
    return writes;
}

static void writes_are_bounded_and_figures_never_crowd_out_facts(void **state)
{
    struct pl_cadence idle = { 0 }, writing = { 0 }, churning = { 0 };

    assert_in_range(writes_in_an_hour(&idle, PL_CHANGE_NONE), 48, 60);
    assert_in_range(writes_in_an_hour(&churning, PL_CHANGE_FACTS), 360, 390);
    assert_in_range(writes_in_an_hour(&writing, PL_CHANGE_FIGURES), 360, 375);
    assert_false(pl_cadence_is_due(&writing, PL_CHANGE_FIGURES, PL_HOUR - PL_SECOND));
    assert_true(pl_cadence_is_due(&writing, PL_CHANGE_FACTS, PL_HOUR - PL_SECOND));
}

static int describe_once(void *context)
{
    struct pl_thresholds thresholds = pl_thresholds_defaults("defaults");
    struct pl_sample_pod pod = { .uid = "u", .namespace = "n", .name = "p", .log_bytes = 1 };
    struct pl_sample sample = { .pods = &pod, .pod_count = 1 };
    REPORT(report) = calloc(1, sizeof(*report));

    return report ? pl_capacity_describe(&three_disks, &thresholds, &sample, report) : -ENOMEM;
}

static void failed_allocations_leak_nothing(void **state)
{
    fail_each_allocation(describe_once, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_promise_shrinks_as_it_is_used),
        cmocka_unit_test(headroom_leaves_out_the_highest_threshold_and_the_promises),
        cmocka_unit_test(peaks_are_of_the_pods_with_a_ceiling),
        cmocka_unit_test(absurd_promises_do_not_wrap),
        cmocka_unit_test(growth_settles_on_the_true_rate),
        cmocka_unit_test(a_change_matters_in_proportion_to_the_headroom),
        cmocka_unit_test(writes_are_bounded_and_figures_never_crowd_out_facts),
        cmocka_unit_test(failed_allocations_leak_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
