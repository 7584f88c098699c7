/* What the oracle cannot show: defaulting, the kind of refusal, settings and scores. */
#include "fixture.h"

#define SMALL NODE("a", "cpu: 4, memory: 10000, ephemeral-storage: 10Gi, example.com/gpu: 1")
#define UPSTREAM .policy.layers = PL_FIT_UPSTREAM_ONLY
#define TOO_MANY_VOLUMES "node(s) exceed max volume count"

static void tells_unschedulable_from_unresolvable(void **state)
{
    const char *busy = SMALL POD_ON("a", "x", ASKING("cpu: 3"));
    assert_outcome("fits", busy, POD("p", ASKING("cpu: 1")), UPSTREAM);
    assert_outcome("Insufficient cpu", busy, POD("p", ASKING("cpu: 4")), UPSTREAM);
    assert_outcome("Insufficient cpu!", busy, POD("p", ASKING("cpu: 4001m")), UPSTREAM);
    assert_outcome("Too many pods", OBJECT("Node", "a", ""), POD("p", ASKING("")), UPSTREAM);
}

static void applies_the_api_servers_defaults(void **state)
{
    static const char *const cases[][2] = {
        { POD("p", "containers: [{resources: {limits: {cpu: 5}}}]"), "Insufficient cpu!" },
        { POD("p", "containers: [{resources: {limits: {cpu: 5}, requests: {cpu: 0}}}]"), "fits" },
        { POD("p", "resources: {limits: {cpu: 5}}, " ASKING("")), "Insufficient cpu!" },
        { POD("p", "resources: {limits: {cpu: 5}}, " ASKING("cpu: 1")), "fits" },
        { POD("p", "resources: {limits: {hugepages-2Mi: 2Mi}}, " ASKING("hugepages-2Mi: 0")),
          "Insufficient hugepages-2Mi!" },
        { POD("p", "containers: [&c {resources: {requests: {cpu: 1.9999}}}, *c]"), "fits" },
        { POD("p", "containers: [{resources: {requests: {cpu: 3.9991}}}, "
                   "{resources: {requests: {cpu: 0.0001}}}]"),
          "Insufficient cpu!" },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++)
        assert_outcome(cases[i][1], SMALL, cases[i][0], UPSTREAM);
    assert_outcome("fits", OBJECT("Node", "a", "status: {capacity: {pods: 1, cpu: 1}}"),
                   POD("p", ASKING("cpu: 1")), UPSTREAM);
}

static void leaves_out_the_spec_of_an_infeasible_resize(void **state)
{
#define RESIZING(reason)                                                                           \
    SMALL OBJECT("Pod", "x",                                                                       \
                 "spec: {nodeName: a, containers: [{name: c, resources: {requests: {cpu: 4}}}]},"  \
                 "status: {conditions: [{type: PodResizePending, reason: " reason "}],"            \
                 "containerStatuses: [{name: c, resources: {requests: {cpu: 1}}}]}")
    assert_outcome("fits", RESIZING("Infeasible"), POD("p", ASKING("cpu: 3")), UPSTREAM);
    assert_outcome("Insufficient cpu", RESIZING("Deferred"), POD("p", ASKING("cpu: 3")), UPSTREAM);
}

static void never_wraps(void **state)
{
    assert_outcome("Insufficient memory!", NODE("a", "memory: 8Ei"),
                   POD("p", ASKING("memory: 10E")), UPSTREAM);
}

static void ignores_only_extended_resources(void **state)
{
    const char *pod = POD("p", ASKING("example.com/gpu: 2, other.io/nic: 1, kubernetes.io/x: 1"));
    struct pl_fit_policy policy = { .layers = PL_FIT_UPSTREAM_ONLY };
    pl_table_add(&policy.ignored_resources, "example.com/gpu", &policy);
    assert_outcome("Insufficient kubernetes.io/x!; Insufficient other.io/nic!", SMALL, pod,
                   .policy = policy);
    pl_table_add(&policy.ignored_groups, "other.io", &policy);
    pl_table_add(&policy.ignored_groups, "kubernetes.io", &policy);
    assert_outcome("Insufficient kubernetes.io/x!", SMALL, pod, .policy = policy);
    pl_table_clear(&policy.ignored_resources, NULL);
    pl_table_clear(&policy.ignored_groups, NULL);
}

static void refuses_sidecars_with_the_gate_off(void **state)
{
    const char *pod = POD("p", "initContainers: [{restartPolicy: Always}], " ASKING(""));
    assert_outcome("fits", SMALL, pod);
    assert_outcome(
        "Pod has a restartable init container and the SidecarContainers feature is disabled!",
        SMALL, pod, .policy.no_sidecars = true);
    assert_outcome("fits", SMALL, POD("p", "initContainers: [{}], " ASKING("")),
                   .policy.no_sidecars = true);
}

static void knows_a_zonal_disk_by_its_csi_handle(void **state)
{
#define GCE(zone, handle)                                                                          \
    SMALL OBJECT("CSINode", "a",                                                                   \
                 "spec: {drivers: [{name: pd.csi.storage.gke.io, allocatable: {count: 1}}]}")      \
        OBJECT("PersistentVolume", "old, labels: {topology.kubernetes.io/zone: " zone "}",         \
               "spec: {gcePersistentDisk: {pdName: d}}")                                           \
            OBJECT("PersistentVolume", "new",                                                      \
                   "spec: {csi: {driver: pd.csi.storage.gke.io, volumeHandle: "                    \
                   "projects/UNSPECIFIED/" handle "}}")                                            \
                OBJECT("PersistentVolumeClaim", "old", "spec: {volumeName: old}")                  \
                    OBJECT("PersistentVolumeClaim", "new", "spec: {volumeName: new}")              \
                        POD_ON("a", "x", MOUNTING("old"))
    const char *pod = POD("p", MOUNTING("new"));
    assert_outcome("fits", GCE("us-east1-b", "zones/us-east1-b/disks/d"), pod, UPSTREAM);
    assert_outcome("fits", GCE("us-east1-b__us-east1-c", "regions/us-east1/disks/d"), pod,
                   UPSTREAM);
    assert_outcome(TOO_MANY_VOLUMES, GCE("us-east1-c", "zones/us-east1-b/disks/d"), pod, UPSTREAM);
}

static void scores_round_as_upstream_does(void **state)
{
    static const int64_t expected[] = { 37, 62, 63 };
    struct pl_fit_scoring scoring = pl_fit_default_scoring();
    for (scoring.strategy = 0; scoring.strategy < (int)PL_COUNT(expected); scoring.strategy++) {
        struct outcome outcome = ask((struct question){
            SMALL, POD("p", ASKING("cpu: 3, memory: 5000")), UPSTREAM, .scoring = &scoring });
        assert_int_equal(outcome.rank.allocation_score, expected[scoring.strategy]);
        assert_int_equal(outcome.rank.balance_score, 87);
        assert_int_equal(outcome.rank.score, expected[scoring.strategy] + 87);
    }
}

static void scores_are_exact_where_doubles_are_not(void **state)
{
    struct pl_fit_scoring scoring = { PL_FIT_MOST_ALLOCATED,
                                      { 1, { { PL_FIT_POOL_STORAGE, NULL, 1 } } } };
    unsigned seed = 1;
    for (int i = 0; i < 100000; i++) {
        pl_amount whole =
            ((pl_amount)rand_r(&seed) * rand_r(&seed) << random_below(&seed, 4)) + 1000;
        pl_amount part = whole * (1 + random_below(&seed, 99)) / 100 + random_below(&seed, 3) - 1;
        struct pl_fit_pod pod = { .scored.storage = part };
        struct pl_fit_node node = { .facts.allocatable.storage = whole };
        assert_int_equal(pl_fit_score_allocation(&pod, &node, &scoring), part * 100 / whole);
    }
}

static void scores_pod_level_requests_with_upstreams_defaults(void **state)
{
#define HALF_SPECIFIED                                                                             \
    "resources: {requests: {cpu: 1}}, containers: [{resources: {requests: {memory: 50Mi}}}, {}]"
#define MEMORY_ONLY NODE("a", "cpu: 4, memory: 1000Mi")
    struct pl_fit_scoring scoring = { PL_FIT_MOST_ALLOCATED,
                                      { 1, { { PL_FIT_POOL_MEMORY, NULL, 1 } } } };
    const char *idle = POD("p", ASKING("memory: 0"));
    const struct {
        const char *cluster, *pod;
        int64_t percent;
    } cases[] = {
        { MEMORY_ONLY, POD("p", HALF_SPECIFIED), 25 },
        { MEMORY_ONLY, POD("p", "resources: {requests: {memory: 900Mi}}, containers: [{}]"), 20 },
        { MEMORY_ONLY POD_ON("a", "x", HALF_SPECIFIED), idle, 5 },
        { MEMORY_ONLY POD_ON("a", "x", "resources: {limits: {cpu: 2}}, containers: [{}, {}]"), idle,
          40 },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        struct outcome outcome =
            ask((struct question){ cases[i].cluster, cases[i].pod, UPSTREAM, .scoring = &scoring });
        assert_int_equal(outcome.rank.allocation_score, cases[i].percent);
    }
}

#define GENERIC(name) "{name: " name ", ephemeral: {}}"
#define OWNED_BY(uid) ", ownerReferences: [{controller: true, uid: " uid "}]"

static void names_the_pod_that_does_not_own_its_generic_claim(void **state)
{
    assert_outcome("PVC default/p-v was not created for pod default/p (pod is not owner)!",
                   NODE("a", "") OBJECT("PersistentVolumeClaim", "p-v" OWNED_BY("other"), ""),
                   POD("p", ASKING("") ", volumes: [" GENERIC("v") "]"), UPSTREAM);
}

static void gives_both_of_the_volume_binders_reasons(void **state)
{
    // clang-format off
    const char *cluster = NODE("a", "")
        OBJECT("StorageClass", "c", "volumeBindingMode: WaitForFirstConsumer")
        OBJECT("PersistentVolumeClaim", "p-v" OWNED_BY("p"), "spec: {volumeName: gone}")
        OBJECT("PersistentVolumeClaim",
               "p-w, annotations: {volume.kubernetes.io/selected-node: b}" OWNED_BY("p"),
               "spec: {storageClassName: c}");
    // clang-format on
    assert_outcome("node(s) didn't find available persistent volumes to bind!; "
                   "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)!",
                   cluster, POD("p", ASKING("") ", volumes: [" GENERIC("v") "," GENERIC("w") "]"),
                   UPSTREAM);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tells_unschedulable_from_unresolvable),
        cmocka_unit_test(applies_the_api_servers_defaults),
        cmocka_unit_test(leaves_out_the_spec_of_an_infeasible_resize),
        cmocka_unit_test(never_wraps),
        cmocka_unit_test(ignores_only_extended_resources),
        cmocka_unit_test(refuses_sidecars_with_the_gate_off),
        cmocka_unit_test(knows_a_zonal_disk_by_its_csi_handle),
        cmocka_unit_test(scores_round_as_upstream_does),
        cmocka_unit_test(scores_are_exact_where_doubles_are_not),
        cmocka_unit_test(scores_pod_level_requests_with_upstreams_defaults),
        cmocka_unit_test(names_the_pod_that_does_not_own_its_generic_claim),
        cmocka_unit_test(gives_both_of_the_volume_binders_reasons),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
