#include "fit/ceiling.h"

#include "fixture.h"
#include "support/allocation.h"

/* Its age at the epoch is 60 minutes less `minute`. */
#define STARTED(node, name, minute, metadata, spec)                                                \
    OBJECT("Pod", name ", uid: " name metadata,                                                    \
           "spec: {nodeName: " node ", " spec "}, status: {startTime: '1969-12-31T23:" minute      \
           ":00Z'}")
#define OWNER(kind, name) ", ownerReferences: [{controller: true, kind: " kind ", name: " name "}]"
#define REPLICA_OF(hash) ", labels: {pod-template-hash: " hash "}" OWNER("ReplicaSet", "web-" hash)
#define DISK_WITH(node, available, status)                                                         \
    NODE(node, "ephemeral-storage: 1000") REPORT(node, status ", " ONE_DISK("1000", available, ""))

/* Of the best node. */
static void assert_headroom(const char *cluster, int bytes)
{
    char pod[256];
    snprintf(pod, sizeof(pod), POD("p", SCRATCH("%d")), bytes);
    assert_outcome("fits", cluster, pod);
    snprintf(pod, sizeof(pod), POD("p", SCRATCH("%d")), bytes + 1);
    assert_false(ask((struct question){ cluster, pod }).rank.fits);
}

static void expects_less_as_a_pod_ages(void **state)
{
    static const struct {
        struct pl_fit_evidence evidence;
        int64_t expected;
    } cases[] = {
        { { 0, 0, 0 }, 900 },
        { { PL_MINUTE, PL_HOUR, 0 }, 900 },
        { { 4 * PL_MINUTE, 0, 0 }, 600 },
        { { 10 * PL_MINUTE, 0, 0 }, 0 },
        { { 2 * PL_MINUTE, PL_HOUR, 400 }, 500 },
        { { PL_HOUR, PL_HOUR, INT64_MAX }, 900 },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++)
        assert_int_equal(pl_fit_expected_bytes(900, cases[i].evidence), cases[i].expected);
}

static void an_idle_pod_gives_back_all_but_its_request(void **state)
{
#define IDLE STARTED("a", "x", "00", "", SCRATCH("900"))
    assert_headroom(DISK_WITH("a", "1000", "includedPods: [x]") IDLE, 1000);
    assert_headroom(DISK_WITH("a", "1000", "includedPods: []") IDLE, 100);
    assert_headroom(DISK_WITH("a", "1000", "includedPods: [x]")
                        STARTED("a", "x", "56", "", SCRATCH("900")),
                    400);
    assert_headroom(
        NODE("a", "") REPORT("a",
                             "includedPods: [x], " ONE_DISK("1000", "1000", "promisedBytes: 300"))
            STARTED("a", "x", "00", "",
                    ASKING("ephemeral-storage: 300") ", volumes: [{emptyDir: {sizeLimit: 900}}]"),
        700);
}

static void a_peak_is_charged_to_the_pod_and_its_workload(void **state)
{
#define BURSTY                                                                                     \
    DISK_WITH("b", "100", "includedPods: [z], emptyDirPeaks: [{uid: z, peakBytes: 400}]")          \
    STARTED("b", "z", "00", REPLICA_OF("old"), SCRATCH("900"))
    assert_headroom(
        DISK_WITH("a", "900",
                  "includedPods: [x], emptyDirPeaks: [{uid: x, usedBytes: 100, peakBytes: 400}]")
            IDLE,
        500);
    assert_headroom(BURSTY DISK_WITH("a", "1000", "includedPods: [x]")
                        STARTED("a", "x", "58", REPLICA_OF("new"), SCRATCH("900")),
                    500);
    assert_headroom(BURSTY DISK_WITH("a", "1000", "includedPods: [x]") IDLE, 1000);
}

/* Its pods have 2,000 bytes at the most, in layers and all. */
#define HISTORY(name, workload, scopes, rest)                                                      \
    OBJECT("WorkloadStorageHistory", name ", namespace: default",                                  \
           "status: {workload: {apiVersion: v1, " workload "}, peakBytes: 2000, "                  \
           "firstSeenAt: '1970-01-01T00:01:00Z', lastSeenAt: '1970-01-02T00:00:00Z', "             \
           "scopes: [{kind: layer, name: main, peakBytes: 1000}, " scopes "], " rest "}")
#define WEB_HISTORY(scopes, rest)                                                                  \
    HISTORY("deployment-web", "kind: Deployment, name: web", scopes, rest)
#define VOLUME(name, peak) "{kind: emptyDir, name: " name ", peakBytes: " peak "}"
#define RAN(uid, minutes, completed)                                                               \
    "{name: p, uid: " uid ", peakBytes: 1, startedAt: '1970-01-01T01:00:00Z', "                    \
    "endedAt: '1970-01-01T01:" minutes ":00Z', completed: " completed "}, "
#define WEB_SINCE(minute)                                                                          \
    DISK_WITH("a", "1000", "includedPods: [x]")                                                    \
    STARTED("a", "x", minute, REPLICA_OF("new"), SCRATCH("900"))

static void the_peak_of_pods_that_are_gone_is_charged(void **state)
{
    assert_headroom(WEB_SINCE("00") WEB_HISTORY(VOLUME("v", "300") "," VOLUME("w", "100"), ""),
                    500);
    assert_headroom(WEB_SINCE("00") HISTORY("shop-main", "kind: Shop, name: main",
                                            VOLUME("v", "400"), "owners: [Deployment/web]"),
                    500);
    assert_headroom(WEB_SINCE("00") HISTORY("deployment-db", "kind: Deployment, name: db",
                                            VOLUME("v", "400"), ""),
                    1000);
}

static void a_known_workload_is_trusted_after_a_minute(void **state)
{
#define SMALL VOLUME("v", "80")
#define LONG_RUN "pods: [" RAN("a", "10", "false") "]"
#define TWO_COMPLETED RAN("a", "01", "true") RAN("b", "01", "true")
    assert_headroom(WEB_SINCE("58"), 200);
    assert_headroom(WEB_SINCE("58") WEB_HISTORY(SMALL, LONG_RUN), 900);
    assert_headroom(WEB_SINCE("59") WEB_HISTORY(SMALL, LONG_RUN), 100);
    assert_headroom(WEB_SINCE("58")
                        WEB_HISTORY(SMALL, "pods: [" TWO_COMPLETED RAN("c", "01", "true") "]"),
                    900);
    assert_headroom(WEB_SINCE("58")
                        WEB_HISTORY(SMALL, "pods: [" TWO_COMPLETED RAN("c", "01", "false") "]"),
                    189);
    assert_headroom(WEB_SINCE("58") WEB_HISTORY(VOLUME("v", "80, atLeast: cutShort"), LONG_RUN),
                    189);
    assert_headroom(WEB_SINCE("58") WEB_HISTORY("", LONG_RUN), 200);
}

static void a_ceiling_that_cannot_be_honoured_closes_no_node(void **state)
{
#define OVERCOMMITTED                                                                              \
    DISK_WITH("a", "1000", "includedPods: []")                                                     \
    POD_ON("a", "x", SCRATCH("20Gi")) POD_ON("a", "z", SCRATCH("8Ei"))
    assert_outcome("fits", OVERCOMMITTED, POD("p", ASKING("ephemeral-storage: 1")));
    assert_headroom(OVERCOMMITTED, 50);
    assert_headroom(OVERCOMMITTED POD_ON("a", "small", SCRATCH("30")), 20);
}

static void a_burst_of_any_sizes_overfills_no_node(void **state)
{
    for (unsigned seed = 0; seed < 50; seed++) {
        char cluster[8192] = DISK_WITH("a", "1000", "includedPods: []"), pod[256];
        unsigned random = seed, placed = 0;
        for (int i = 0; i < 30; i++) {
            unsigned size = 1 + random_below(&random, i % 2 ? 40 : 500);
            snprintf(pod, sizeof(pod), POD("p", SCRATCH("%u")), size);
            bool fits = ask((struct question){ cluster, pod }).rank.fits;
            assert_int_equal(fits, placed + size <= 1000);
            if (fits)
                sprintf(strchr(cluster, '\0'), POD_ON("a", "p%1$d", SCRATCH("%2$u")), i, size);
            placed += fits ? size : 0;
        }
    }
}

static void names_a_pods_workload(void **state)
{
#define PLACED(metadata) OBJECT("Pod", metadata, "spec: {nodeName: a, " SCRATCH("1") "}")
    static const char *const cases[][2] = {
        { PLACED("p" REPLICA_OF("abc")), "default/Deployment/web" },
        { PLACED("p" OWNER("ReplicaSet", "web-abc")), "default/ReplicaSet/web-abc" },
        { PLACED("p, namespace: ci" OWNER("Job", "dump-29012345")), "ci/CronJob/dump" },
        { PLACED("p" OWNER("Job", "dump-2")), "default/Job/dump-2" },
        { PLACED("runner-b4t9q"), "default/Pod/runner-*" },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        PL_AUTO(pl_json_freep) pl_json *object = parse_yaml(cases[i][0]);
        PL_AUTO(pl_fit_cluster_done) struct pl_fit_cluster cluster = { 0 };
        PL_AUTO(pl_fit_pod_done) struct pl_fit_pod pod = { 0 };
        assert_ok(pl_fit_pod_from_json(&cluster.names, object, PL_FIT_STORAGE, &pod, NULL));
        assert_string_equal(pod.workload, cases[i][1]);
    }
}

static int ask_about_a_workload(void *context)
{
    struct outcome outcome;
    return try_asking(
        &(struct question){ BURSTY WEB_HISTORY(SMALL, "owners: [Job/j]"), POD("p", SCRATCH("1")) },
        &outcome);
}

static void survives_failed_allocations(void **state)
{
    fail_each_allocation(ask_about_a_workload, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(expects_less_as_a_pod_ages),
        cmocka_unit_test(an_idle_pod_gives_back_all_but_its_request),
        cmocka_unit_test(a_peak_is_charged_to_the_pod_and_its_workload),
        cmocka_unit_test(the_peak_of_pods_that_are_gone_is_charged),
        cmocka_unit_test(a_known_workload_is_trusted_after_a_minute),
        cmocka_unit_test(a_ceiling_that_cannot_be_honoured_closes_no_node),
        cmocka_unit_test(a_burst_of_any_sizes_overfills_no_node),
        cmocka_unit_test(names_a_pods_workload),
        cmocka_unit_test(survives_failed_allocations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
