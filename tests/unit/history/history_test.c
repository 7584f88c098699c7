#include "controller/archive.h"

#include "api/record.h"
#include "base/text.h"
#include "fixture.h"
#include "support/allocation.h"

static void names_workloads(void **state)
{
#define OWNED(kind, name)                                                                          \
    "'ownerReferences':[{'controller':true,'kind':'" kind "','name':'" name "'}]"
    static const char *const cases[][2] = {
        { "'name':'debug'", "Pod/debug" },
        { "'name':'backup-s3'", "Pod/backup-s3" },
        { "'name':'build-x7k2p','generateName':'build-'", "Pod/build-*" },
        { "'name':'runner-zx81k-project-7-concurrent-0-b4t9q'",
          "Pod/runner-*-project-7-concurrent-*" },
        { "'name':'agent-blue','labels':{'app':'agent'}", "Pod/agent-*" },
        { "'name':'a','labels':{'plimsoll.dev/workload':'ci'}", "Pod/ci" },
        { "'name':'etcd-cp-1'," OWNED("Node", "cp-1"), "Pod/etcd" },
        { "'name':'arc-runner-bcdfg'," OWNED("Runner", "arc-runner-bcdfg"), "Runner/arc-runner-*" },
        { "'creationTimestamp':'2025-02-01T00:00:00Z'," OWNED("Job", "dump-28972800"),
          "CronJob/dump" },
        { "'creationTimestamp':'2025-02-01T00:00:00Z'," OWNED("Job", "dump-20250201"),
          "Job/dump-20250201" },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        PL_AUTO(pl_json_freep) pl_json *pod = quoted_json("{'metadata':{%s}}", cases[i][0]);
        PL_AUTO(pl_workload_done) struct pl_workload workload = { 0 };
        assert_ok(pl_workload_of_pod(pod, &workload));
        PL_AUTO(pl_freep) char *name = pl_text_format("%s/%s", workload.kind, workload.name);
        assert_string_equal(name, cases[i][1]);
    }
}

/* Whether a scope is growing after an hour in which it held `held(second)`. */
static bool grows(int64_t (*held)(int64_t second))
{
    struct pl_summary summary = { .since_ns = NOW };
    struct pl_summary_scope scope = { .allowance.kind = PL_SCOPE_EMPTY_DIR };
    for (int64_t second = 0; second <= 3600; second++)
        pl_summary_measure(&summary, &scope, held(second), held(second), second == 0,
                           NOW + second * PL_SECOND);
    return scope.is_growing;
}

static int64_t slow_leak(int64_t second)
{
    return 100 * PL_MIB + second * 4 * PL_KIB;
}
static int64_t filled_cache(int64_t second)
{
    return pl_min(second, 600) * PL_MIB;
}
static int64_t bursts(int64_t second)
{
    return second % 100 ? 0 : 200 * PL_MIB;
}
static int64_t one_late_burst(int64_t second)
{
    return second == 3590 ? 200 * PL_MIB : 0;
}

static void only_a_leak_is_growing(void **state)
{
    assert_true(grows(slow_leak));
    assert_false(grows(filled_cache));
    assert_false(grows(bursts));
    assert_false(grows(one_late_burst));
}

/* Each pod is reported for a quarter of an hour, and the controller restarts at random. */
static void counts_each_pod_once_in_a_bounded_size(void **state)
{
    HISTORY(history);
    unsigned seed = 1;
    const int pods = 1500;

    for (int newest = 0; newest < pods; newest++) {
        for (int repeat = 0; repeat < 3; repeat++) {
            int number = repeat ? (int)pl_max(0, newest - rand_r(&seed) % 900) : newest;
            report(history, NOW + (newest + 2) * PL_SECOND, number, NOW + number * PL_SECOND,
                   .data = 1 + number % 180, .completed = true);
        }
        if (rand_r(&seed) % 100 == 0)
            assert_ok(restart(&history));
    }
    assert_int_equal(pl_census_total(&history->census), pods);
    assert_int_equal(history->total.highest.bytes, 180 * PL_MIB);

    PL_AUTO(pl_json_freep) pl_json *object = NULL;
    assert_ok(store(history, &object));
    PL_AUTO(pl_freep) char *text = pl_json_print(object);
    assert_in_range(strlen(text), 1, 20000);
}

static void a_pod_that_falls_silent_and_returns_counts_once(void **state)
{
    HISTORY(history);
    report(history, NOW, 1, .data = 70, .growing = true);
    assert_ok(restart(&history));
    pl_history_end_silent_pods(history, NOW + PL_HOUR, KEEP);
    assert_ok(pl_history_settle(history, NOW + 2 * PL_HOUR, KEEP));
    assert_int_equal(history->running_pods, 0);
    assert_int_equal(history->total.highest.bytes, 70 * PL_MIB);
    assert_int_equal(history->total.highest.bound, PL_BOUND_GROWING);

    report(history, NOW + 3 * PL_HOUR, 1, .data = 70);
    assert_int_equal(pl_census_total(&history->census), 1);
    assert_int_equal(history->total.highest.bound, PL_BOUND_EXACT);
}

static void peaks_age_out(void **state)
{
    HISTORY(history);
    report(history, NOW, 1, .data = 500, .completed = true);
    report(history, NOW + 3 * DAY, 2, NOW + 3 * DAY, .data = 100, .completed = true);
    assert_ok(pl_history_settle(history, NOW + KEEP, KEEP));
    assert_int_equal(history->total.highest.bytes, 500 * PL_MIB);
    assert_ok(pl_history_settle(history, NOW + 9 * DAY, KEEP));
    assert_int_equal(history->total.highest.bytes, 100 * PL_MIB);
    assert_int_equal(pl_census_total(&history->census), 1);
    assert_ok(pl_history_settle(history, NOW + 12 * DAY, KEEP));
    assert_true(pl_history_is_empty(history));
}

static void a_crowded_nodes_summaries_keep_to_their_share(void **state)
{
    PL_AUTO(pl_summaries_done) struct pl_summaries node = { 0 };
    PL_AUTO(pl_summaries_done) struct pl_summaries recalled = { 0 };
    PL_AUTO(pl_pod_freep)
    struct pl_pod *pod = quoted_pod(NULL, "'containers':[{'name':'app'}]", NULL);
    PL_AUTO(pl_json_freep) pl_json *stored = NULL;

    for (int i = 0; i < 2000; i++) {
        struct pl_summary *summary;
        free(pod->uid);
        pod->uid = pl_text_format("%d", i);
        assert_ok(pl_summary_new(pod, NOW, &summary));
        summary->peak_bytes = i;
        if (i % 2)
            pl_summary_end(summary, true, NOW + i * PL_SECOND);
        assert_ok(pl_summaries_add(&node, summary));
    }
    assert_ok(pl_summaries_to_json(&node, &stored));
    PL_AUTO(pl_freep) char *text = pl_json_print(stored);
    assert_in_range(strlen(text), PL_SUMMARIES_MAX_BYTES - 1000, PL_SUMMARIES_MAX_BYTES + 1);
    assert_ok(pl_summaries_recall(&recalled, stored));
    assert_non_null(pl_summaries_find(&recalled, "1998"));
    assert_non_null(pl_summaries_find(&recalled, "1999"));
    pl_summaries_prune(&node, NOW + DAY);
    assert_int_equal(node.count, 1000);
}

/* The limit of a workload after a pod of each of two owners, the later having the lower limit. */
static int64_t limit_after_two(char *kind)
{
    HISTORY(history);
    for (int i = 0; i < 2; i++) {
        char *name = i ? "second" : "first";
        struct pl_summary summary = {
            name, "shop", name, { "v1", kind, name }, NOW + i, NOW + i, .limit_bytes = i ? 100 : 900
        };
        assert_ok(pl_history_add(history, &summary, &(struct pl_sighting){ NOW + i, 0, KEEP }));
    }
    return history->total.allowance.limit_bytes;
}

static void jobs_follow_one_another_and_other_owners_run_side_by_side(void **state)
{
    assert_int_equal(limit_after_two("Job"), 100);
    assert_int_equal(limit_after_two("StatefulSet"), 900);
}

static void a_record_keeps_nothing_of_other_namespaces(void **state)
{
    HISTORY(history);
    for (int i = 0; i < 16; i++) {
        PL_AUTO(pl_json_freep)
        pl_json *record = quoted_json(
            "{'id':'%1$d','time':'2024-10-04T00:00:0%1$dZ','growers':[{'namespace':'bank'}]}",
            i % 8);
        assert_ok(pl_history_add_eviction(history, record));
    }
    assert_string_equal(history->evictions[0], "{\"id\":\"7\",\"time\":\"2024-10-04T00:00:07Z\"}");
    assert_non_null(strstr(history->evictions[PL_HISTORY_EVICTIONS - 1], "\"3\""));
}

static void a_record_keeps_all_that_is_its_pods_own(void **state)
{
    HISTORY(history);
    PL_AUTO(pl_pod_freep) struct pl_pod *pod = quoted_pod(NULL, NULL, NULL);
    PL_AUTO(pl_json_freep) pl_json *record = NULL;
    PL_AUTO(pl_json_freep) pl_json *kept = NULL;
    struct pl_snapshot snapshot = { .pod = pod,
                                    .node = "n",
                                    .subject = "data",
                                    .message = "m",
                                    .outside_bytes = 1,
                                    .call_bytes = 1,
                                    .why_not_refused = "w",
                                    .writer.pid = 1 };

    assert_ok(pl_snapshot_to_json(&snapshot, &record));
    assert_ok(pl_history_add_eviction(history, record));
    assert_ok(pl_json_parse(history->evictions[0], strlen(history->evictions[0]), &kept, NULL));
    PL_JSON_FOREACH (member, record)
        if (!pl_json_member(kept, pl_json_key(member)))
            fail_msg("%s is lost", pl_json_key(member));
}

static void names_what_is_damaged(void **state)
{
    static const char *const cases[][2] = {
        { "'peakBytes':'1Gi'", "peakBytes must be a number, without quotes" },
        { "'peakBytes':1e18", "peakBytes is more than any disk holds" },
        { "'peaks':[{'bytes':9}]", "peakBytes is less than another of its peaks" },
        { "'pods':{}", "pods is not a list" },
        { "'lastSeenAt':'2020-01-01T00:00:00Z'", "firstSeenAt is missing, or is after lastSeenAt" },
        { "'census':{'recent':['x']}", "census.recent has an entry that is not SECONDS-HASH" },
        { "'pods':[{'name':'a','uid':'a','observedAt':'2024-01-01T00:00:00Z','scopes':'1/2'}]",
          "a pod's scopes are not USED/PEAK for each of the scopes" },
        { "'workload':{'apiVersion':'v1','kind':'Pod','name':'other'}",
          "workload is not the one that the object is named after" },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        PL_AUTO(pl_json_freep)
        pl_json *object = quoted_json(
            "{'metadata':{'namespace':'shop','name':'pod-a'},'status':{%s,'peakBytes':1,"
            "'workload':{'apiVersion':'v1','kind':'Pod','name':'a'},"
            "'firstSeenAt':'2024-01-01T00:00:00Z','lastSeenAt':'2024-01-01T00:00:00Z'}}",
            cases[i][0]);
        struct pl_history *history;
        struct pl_error error;
        assert_int_equal(pl_history_from_json(object, &history, &error), -EBADMSG);
        assert_string_equal(error.text, cases[i][1]);
    }
}

static size_t write_due(struct pl_archive *archive, int64_t now_ns)
{
    struct pl_archive_entry *due[4];
    size_t count =
        pl_archive_due(archive, (struct pl_archive_round){ now_ns, true }, due, PL_COUNT(due));
    for (size_t i = 0; i < count; i++) {
        pl_archive_note_written(due[i], now_ns);
        due[i]->is_stored = !pl_history_is_empty(due[i]->history);
    }
    return count;
}

static void writes_only_what_matters_and_deletes_what_has_aged(void **state)
{
    PL_AUTO(pl_archive_done) struct pl_archive archive = { .keep_ns = KEEP };
    struct pl_archive_entry *entry = pl_archive_ensure(&archive, "shop", WEB, NULL);
    static const struct {
        int64_t second, data;
        size_t writes;
    } steps[] = {
        { 0, 1024, 1 }, { 10, 1024, 0 }, { 20, 1030, 0 }, { 30, 1200, 1 }, { 90, 1200, 1 }
    };

    for (size_t i = 0; i < PL_COUNT(steps); i++) {
        report(entry->history, NOW + steps[i].second * PL_SECOND, 1, .data = steps[i].data);
        entry->is_touched = true;
        assert_int_equal(write_due(&archive, NOW + steps[i].second * PL_SECOND), steps[i].writes);
    }
    assert_int_equal(write_due(&archive, NOW + PL_HOUR), 1); /* its pod has fallen silent */
    assert_int_equal(write_due(&archive, NOW + DAY), 0);
    assert_int_equal(write_due(&archive, NOW + 10 * DAY), 1);
    assert_int_equal(write_due(&archive, NOW + 11 * DAY), 0);
    assert_int_equal(pl_table_count(&archive.entries), 0);
}

static void one_off_jobs_do_not_push_out_a_cron_job(void **state)
{
    PL_AUTO(pl_archive_done) struct pl_archive archive = { .keep_ns = KEEP };
    struct pl_archive_entry *entries[1002];

    for (size_t i = 0; i < PL_COUNT(entries); i++) {
        PL_AUTO(pl_freep) char *name = pl_text_format("job-%zu", i);
        entries[i] = pl_archive_ensure(
            &archive, "shop", &(struct pl_workload){ "batch/v1", i ? "Job" : "CronJob", name },
            NULL);
        report(entries[i]->history, NOW + i * PL_SECOND, 1, .data = 1, .completed = true);
    }
    write_due(&archive, NOW + PL_HOUR);
    for (size_t i = 0; i < PL_COUNT(entries); i++)
        assert_int_equal(pl_history_is_empty(entries[i]->history), i == 1 || i == 2);
}

static int keep_a_history(void *context)
{
    PL_AUTO(pl_history_freep) struct pl_history *history = NULL;
    return pl_history_new("shop", WEB, &history) ?: try_report(history, (struct pod){ 1, .logs = 1 }, NOW) ?: restart(&history);
}

static void survives_failed_allocations(void **state)
{
    fail_each_allocation(keep_a_history, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_workloads),
        cmocka_unit_test(only_a_leak_is_growing),
        cmocka_unit_test(counts_each_pod_once_in_a_bounded_size),
        cmocka_unit_test(a_pod_that_falls_silent_and_returns_counts_once),
        cmocka_unit_test(peaks_age_out),
        cmocka_unit_test(a_crowded_nodes_summaries_keep_to_their_share),
        cmocka_unit_test(jobs_follow_one_another_and_other_owners_run_side_by_side),
        cmocka_unit_test(a_record_keeps_nothing_of_other_namespaces),
        cmocka_unit_test(a_record_keeps_all_that_is_its_pods_own),
        cmocka_unit_test(names_what_is_damaged),
        cmocka_unit_test(writes_only_what_matters_and_deletes_what_has_aged),
        cmocka_unit_test(one_off_jobs_do_not_push_out_a_cron_job),
        cmocka_unit_test(survives_failed_allocations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
