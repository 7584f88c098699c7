#include "fit/ceiling.h"

#include "fixture.h"
#include "kube/workload.h"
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
    static const char *const cases[][2] = {
        { OBJECT("Pod", "p" REPLICA_OF("abc"), ""), "default/Deployment/web" },
        { OBJECT("Pod", "p" OWNER("ReplicaSet", "web-abc"), ""), "default/ReplicaSet/web-abc" },
        { OBJECT("Pod", "p, namespace: ci" OWNER("Job", "dump-29012345"), ""), "ci/CronJob/dump" },
        { OBJECT("Pod", "p" OWNER("Job", "dump-2"), ""), "default/Job/dump-2" },
        { OBJECT("Pod", "p", ""), "none" },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        PL_AUTO(pl_json_freep) pl_json *pod = parse_yaml(cases[i][0]);
        PL_AUTO(pl_freep) char *workload = NULL;
        assert_ok(pl_pod_workload(pod, &workload));
        assert_string_equal(workload ?: "none", cases[i][1]);
    }
}

static int ask_about_a_workload(void *context)
{
    struct outcome outcome;
    return try_asking(&(struct question){ BURSTY, POD("p", SCRATCH("1")) }, &outcome);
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
        cmocka_unit_test(a_ceiling_that_cannot_be_honoured_closes_no_node),
        cmocka_unit_test(a_burst_of_any_sizes_overfills_no_node),
        cmocka_unit_test(names_a_pods_workload),
        cmocka_unit_test(survives_failed_allocations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
