#include "fixture.h"
#include "support/allocation.h"

#define HALF_TI "549755813888"
#define ROOMY NODE("a", "ephemeral-storage: 1Ti")
#define TWO_DISKS(node_bytes, image_bytes)                                                         \
    "filesystems: [" DISK("nodefs", node_bytes, node_bytes, "") "," DISK("imagefs", image_bytes,   \
                                                                         image_bytes, "") "]"
#define NO_DISK "node(s) had too little disk headroom"
#define NO_IMAGE_DISK "node(s) had too little image disk headroom"
#define NO_SLOTS "node(s) had too few free attach slots"
#define NO_DRIVER "node(s) lacked a CSI driver that the pod needs!"

#define STORAGE_ONLY_PODS(size)                                                                    \
    {                                                                                              \
        POD("p", SCRATCH(size)), POD("p", ASKING("ephemeral-storage: " size)),                     \
            POD("p", ASKING("storage.kubernetes.io/overlay: " size)),                              \
            POD("p", ASKING("storage.kubernetes.io/scratch: " size))                               \
    }

static void checks_a_pod_that_asks_only_for_storage(void **state)
{
    static const char *const large[] = STORAGE_ONLY_PODS("1024Gi");
    static const char *const small[] = STORAGE_ONLY_PODS("1Gi");
    static const char *const layouts[] = {
        ROOMY REPORT("a", ONE_DISK(HALF_TI, HALF_TI, "")),
        ROOMY REPORT("a", TWO_DISKS(HALF_TI, HALF_TI)),
        NODE("a", "ephemeral-storage: 512Gi"),
        NODE("a", "ephemeral-storage: 512Gi, storage.kubernetes.io/overlay: 512Gi"),
    };
    for (size_t layout = 0; layout < PL_COUNT(layouts); layout++) {
        for (size_t i = 0; i < PL_COUNT(large); i++) {
            assert_true(ask((struct question){ layouts[layout], large[i] }).rank.unresolvable);
            assert_outcome("fits", layouts[layout], small[i]);
        }
    }
}

static void charges_layers_to_the_image_disk(void **state)
{
    const char *split = ROOMY REPORT("a", TWO_DISKS("100", "1000"));
    assert_outcome("fits", split, POD("p", ASKING("ephemeral-storage: 1000")));
    assert_outcome(NO_IMAGE_DISK "!", split, POD("p", ASKING("ephemeral-storage: 1001")));
    assert_outcome(NO_DISK "!", split, POD("p", SCRATCH("101")));

    const char *both =
        POD("p", ASKING("storage.kubernetes.io/overlay: 1000, storage.kubernetes.io/scratch: 100"));
    assert_outcome("fits", split, both);
    assert_outcome(NO_DISK "!", ROOMY REPORT("a", ONE_DISK("1099", "1099", "")), both);
}

static void needs_the_larger_of_request_and_disk_size_limits(void **state)
{
#define MIXED(request)                                                                             \
    POD("p", ASKING("ephemeral-storage: " request) ", volumes: [{emptyDir: {sizeLimit: 60}}, "     \
                                                   "{emptyDir: {sizeLimit: 40}}, {emptyDir: "      \
                                                   "{sizeLimit: 1Ti, medium: Memory}}]")
    assert_outcome("fits", ROOMY REPORT("a", ONE_DISK("1000", "100", "")), MIXED("100"));
    assert_outcome(NO_DISK, ROOMY REPORT("a", ONE_DISK("1000", "100", "")), MIXED("101"));
    assert_outcome(NO_DISK, ROOMY REPORT("a", ONE_DISK("1000", "99", "")), MIXED("1"));
}

static void counts_each_pod_once(void **state)
{
    const char *cluster = ROOMY POD_ON("a", "seen", ASKING("ephemeral-storage: 300"))
        POD_ON("a", "unseen", SCRATCH("200"))
            REPORT("a", "includedPods: [seen], " ONE_DISK(
                            "1000", "900", "evictionThreshold: {bytes: 100}, promisedBytes: 250"));
    assert_outcome("fits", cluster, POD("p", SCRATCH("350")));
    struct outcome outcome = ask((struct question){ cluster, POD("p", SCRATCH("351")) });
    assert_string_equal(outcome.text, NO_DISK);
    assert_string_equal(outcome.figures, "nodefs: needs 351, 350 of 900 left, short by 1");
}

static void keeps_pods_that_ask_nothing_off_a_full_disk_only(void **state)
{
    const char *full = ROOMY REPORT("a", ONE_DISK("1000", "99", "evictionThreshold: {bytes: 100}"));
    assert_outcome(NO_DISK, full, POD("p", ASKING("")));
    assert_outcome("fits", full, POD("p", "priority: 2000001000, " ASKING("")));
    assert_outcome("fits", ROOMY REPORT("a", ONE_DISK("1000", "500", "promisedBytes: 900")),
                   POD("p", ASKING("")));
}

static void counts_inodes(void **state)
{
#define INODES(free)                                                                               \
    ROOMY REPORT(                                                                                  \
        "a",                                                                                       \
        ONE_DISK("1", "1", "inodes: 9000, evictionThreshold: {inodes: 500}, inodesFree: " free))
    const char *pod = POD("p", ASKING(""));
    assert_outcome("fits", INODES("1500"), pod);
    assert_outcome("node(s) had too few free inodes", INODES("1499"), pod);
    assert_outcome("node(s) had too few free inodes", INODES("2499") POD_ON("a", "x", ASKING("")),
                   pod);
}

static void follows_the_policy_without_a_fresh_report(void **state)
{
    const char *cluster = NODE("a", "ephemeral-storage: 1000") POD_ON("a", "x", SCRATCH("400"))
        REPORT("a", "includedPods: [x], " ONE_DISK("1000", "10", ""));
    const char *pod = POD("p", SCRATCH("600"));
    assert_outcome(NO_DISK, cluster, pod, .now_ns = WHILE_FRESH);
    assert_outcome("fits", cluster, pod, .now_ns = ONCE_STALE);
    assert_outcome(NO_DISK, cluster, POD("p", SCRATCH("601")), .now_ns = ONCE_STALE);
    assert_outcome(NO_DISK, cluster, pod, .policy.stale_after_ns = PL_HOUR, .now_ns = ONCE_STALE);

    struct pl_fit_policy refuse = { .on_stale = PL_FIT_REFUSE };
    assert_outcome("node(s) had no fresh storage report!", cluster, pod, .policy = refuse,
                   .now_ns = ONCE_STALE);
    assert_outcome("fits", cluster, POD("p", ASKING("")), .policy = refuse, .now_ns = ONCE_STALE);
    assert_outcome("node(s) had a disk of unknown size!", NODE("a", ""), pod);
}

static void disowns_the_report_of_an_earlier_node(void **state)
{
    const char *cluster = OBJECT("Node", "a, uid: reborn", "") REPORT("a", ONE_DISK("1", "1", ""));
    assert_int_equal(ask((struct question){ cluster, POD("p", ASKING("")) }).rank.freshness,
                     PL_FIT_MISSING);
}

#define DRIVER(rest) REPORT("a", ONE_DISK("1", "1", "") ", csiDrivers: [{name: csi, " rest "}]")
#define TWO_SLOTS ROOMY CSI_NODE("a", "allocatable: {count: 2}") BOUND_CLAIM("v") BOUND_CLAIM("w")
#define RUNNING "registered: true, limit: 2, "

static void unites_the_reports_slots_with_the_apis(void **state)
{
    static const char *const cases[][2] = {
        { TWO_SLOTS POD_ON("a", "x", MOUNTING("w")) DRIVER(RUNNING "volumes: [{handle: w}]"),
          "fits" },
        { TWO_SLOTS POD_ON("a", "x", MOUNTING("w")) DRIVER(RUNNING "volumes: [{handle: z}]"),
          NO_SLOTS },
        { TWO_SLOTS ATTACHMENT("a", "w") DRIVER(RUNNING "volumes: [{handle: z}]"), NO_SLOTS },
        { TWO_SLOTS DRIVER(RUNNING "volumes: [{handle: v}, {handle: z}]"), "fits" },
        { TWO_SLOTS DRIVER(RUNNING "usedSlots: 2, volumes: [{handle: z}]"), NO_SLOTS },
        { TWO_SLOTS DRIVER(RUNNING "reservedSlots: 2"), NO_SLOTS },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        assert_outcome(cases[i][1], cases[i][0], POD("p", MOUNTING("v")));
        assert_outcome("fits", cases[i][0], POD("p", MOUNTING("v")), .now_ns = ONCE_STALE);
    }
}

static void takes_no_absent_driver_for_unlimited(void **state)
{
#define NO_CSI_NODE ROOMY BOUND_CLAIM("v")
    static const char *const cases[][2] = {
        { NO_CSI_NODE, NO_DRIVER },
        { NO_CSI_NODE CSI_NODE("a", ""), "fits" },
        { NO_CSI_NODE DRIVER("registered: false"), NO_DRIVER },
        { NO_CSI_NODE DRIVER("registered: false, unlimited: true"), NO_DRIVER },
        { NO_CSI_NODE DRIVER("registered: false, limit: 1"), "fits" },
        { NO_CSI_NODE DRIVER("registered: false, limit: 1, usedSlots: 1"), NO_SLOTS },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        assert_outcome(cases[i][1], cases[i][0], POD("p", MOUNTING("v")));
        assert_outcome("fits", cases[i][0], POD("p", MOUNTING("v")),
                       .policy.layers = PL_FIT_UPSTREAM_ONLY);
    }
}

static void wants_no_driver_for_a_provisioner_that_is_not_csi(void **state)
{
#define LOCAL_PATH                                                                                 \
    ROOMY OBJECT("StorageClass", "c",                                                              \
                 "provisioner: local, volumeBindingMode: WaitForFirstConsumer")                    \
        OBJECT("PersistentVolumeClaim", "v", "spec: {storageClassName: c}")
    assert_outcome("fits", LOCAL_PATH, POD("p", MOUNTING("v")));
    assert_outcome(NO_DRIVER, LOCAL_PATH OBJECT("CSIDriver", "local", ""), POD("p", MOUNTING("v")));
}

static void prefers_real_headroom(void **state)
{
    const char *cluster =
        ROOMY REPORT("a", ONE_DISK("1000", "300", "")) NODE("b", "ephemeral-storage: 1Ti")
            NODE("c", "ephemeral-storage: 1Ti") REPORT("c", ONE_DISK("1000", "700", ""));
    struct outcome outcome = ask((struct question){ cluster, POD("p", SCRATCH("100")) });
    assert_string_equal(outcome.node, "c");
    assert_int_equal(outcome.rank.headroom_score, 60);
}

static int ask_everything(void *context)
{
    struct outcome outcome;
    struct question question = {
        TWO_SLOTS ATTACHMENT("a", "w") DRIVER(RUNNING "volumes: [{handle: z}]") OBJECT(
            "StorageClass", "c, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}",
            "provisioner: csi")
            POD_ON("a", "x", ASKING("a.b/c: 1") ", volumes: [{cinder: {volumeID: i}}]"),
        OBJECT("Pod", "p", "spec: {" ASKING("a.b/c: 1") ", volumes: [{name: e, ephemeral: {}}]}"),
    };
    return try_asking(&question, &outcome);
}

static void survives_failed_allocations(void **state)
{
    fail_each_allocation(ask_everything, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(checks_a_pod_that_asks_only_for_storage),
        cmocka_unit_test(charges_layers_to_the_image_disk),
        cmocka_unit_test(needs_the_larger_of_request_and_disk_size_limits),
        cmocka_unit_test(counts_each_pod_once),
        cmocka_unit_test(keeps_pods_that_ask_nothing_off_a_full_disk_only),
        cmocka_unit_test(counts_inodes),
        cmocka_unit_test(follows_the_policy_without_a_fresh_report),
        cmocka_unit_test(disowns_the_report_of_an_earlier_node),
        cmocka_unit_test(unites_the_reports_slots_with_the_apis),
        cmocka_unit_test(takes_no_absent_driver_for_unlimited),
        cmocka_unit_test(wants_no_driver_for_a_provisioner_that_is_not_csi),
        cmocka_unit_test(prefers_real_headroom),
        cmocka_unit_test(survives_failed_allocations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
