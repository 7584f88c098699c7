/* Volume capacity, attaches that failed, and claims that hold a pod back. */
#include "fit/capacity.h"
#include "fixture.h"
#include "support/allocation.h"

#define NO_CAPACITY "node(s) had too little storage for all of the pod's claims!"
#define NO_SLOTS "node(s) had too few free attach slots"

#define CAPACITY(name, size)                                                                       \
    OBJECT("CSIStorageCapacity", name ", uid: " name,                                              \
           "storageClassName: c, nodeTopology: {}, capacity: " size)
#define PUBLISHING                                                                                 \
    NODE("a", "")                                                                                  \
    CSI_NODE("a", "")                                                                              \
    OBJECT("CSIDriver", "csi", "spec: {storageCapacity: true}")                                    \
    OBJECT("StorageClass", "c", "provisioner: csi, volumeBindingMode: WaitForFirstConsumer")       \
    CAPACITY("pool", "100")
#define SIZED(size) "storageClassName: c, resources: {requests: {storage: " size "}}"
#define CLAIM(name, size) OBJECT("PersistentVolumeClaim", name, "spec: {" SIZED(size) "}")
#define PIN ", annotations: {volume.kubernetes.io/selected-node: a}"
#define PINNED(name, size) CLAIM(name PIN, size)
#define PROVISIONED(name, size)                                                                    \
    OBJECT("PersistentVolumeClaim", name PIN, "spec: {volumeName: " name ", " SIZED(size) "}")
#define MOUNTING_BOTH(first, second)                                                               \
    POD("p", ASKING("") ", volumes: [{persistentVolumeClaim: {claimName: " first                   \
                        "}}, {persistentVolumeClaim: {claimName: " second "}}]")

static void sums_a_pods_claims(void **state)
{
    const char *pod = MOUNTING_BOTH("v", "w");
    const char *too_much = PUBLISHING CLAIM("v", "60") CLAIM("w", "41");
    assert_outcome("fits", PUBLISHING CLAIM("v", "60") CLAIM("w", "40"), pod);
    assert_outcome("fits", too_much, pod, .policy.layers = PL_FIT_UPSTREAM_ONLY);
    struct outcome outcome = ask((struct question){ too_much, pod });
    assert_string_equal(outcome.text, NO_CAPACITY);
    assert_string_equal(outcome.figures, "c: needs 101, 100 of 100 left, short by 1");

    assert_outcome("fits", PUBLISHING CLAIM("v", "60"), MOUNTING_BOTH("v", "v"));
    assert_outcome("fits", PUBLISHING CAPACITY("second", "50") CLAIM("v", "60") CLAIM("w", "50"),
                   pod);
    assert_outcome("fits",
                   PUBLISHING CLAIM("v", "60") CLAIM("w", "60")
                       OBJECT("PersistentVolume", "free",
                              "spec: {storageClassName: c, capacity: {storage: 60}}"),
                   pod);
}

static void follows_a_nodes_labels_to_its_capacity(void **state)
{
#define RACK                                                                                       \
    OBJECT("CSIStorageCapacity", "rack",                                                           \
           "storageClassName: c, nodeTopology: {matchLabels: {rack: r1}}, capacity: 200")
#define IN_RACK(rack)                                                                              \
    OBJECT("Node", "a, labels: {zone: z, rack: " rack "}", "status: {allocatable: {pods: 1}}")
    const char *pod = MOUNTING_BOTH("v", "w");
    assert_outcome("fits", PUBLISHING CLAIM("v", "90") CLAIM("w", "90") RACK IN_RACK("r1"), pod);
    assert_outcome("fits", PUBLISHING CLAIM("v", "90") CLAIM("w", "90") IN_RACK("r1") RACK, pod);
    assert_outcome(NO_CAPACITY,
                   PUBLISHING CLAIM("v", "90") CLAIM("w", "90") IN_RACK("r1") RACK IN_RACK("r2"),
                   pod);
}

static void charges_a_pinned_claim_once(void **state)
{
    const char *pod = MOUNTING_BOTH("v", "w");
    assert_outcome("fits", PUBLISHING PINNED("v", "60") CLAIM("w", "40"), pod);
    assert_outcome(NO_CAPACITY, PUBLISHING PINNED("v", "60") CLAIM("w", "41"), pod);
}

/* About node "a", for a pod that mounts the claim. If it fits, its claim is assumed. */
static enum pl_fit_cause try_claim(struct pl_fit_cluster *cluster, const char *claim,
                                   int64_t now_ns)
{
    char text[256];
    snprintf(text, sizeof(text), POD("p", MOUNTING("%s")), claim);
    PL_AUTO(pl_json_freep) pl_json *object = parse_yaml(text);
    PL_AUTO(pl_fit_pod_done) struct pl_fit_pod pod = { 0 };
    PL_AUTO(pl_fit_demand_done) struct pl_fit_demand demand = { 0 };
    struct pl_fit_policy policy = { .layers = PL_FIT_MEASURED_ONLY };

    pl_fit_capacity_expire(cluster, now_ns);
    assert_ok(pl_fit_pod_from_json(&cluster->names, object, PL_FIT_STORAGE, &pod, NULL));
    assert_ok(pl_fit_cluster_review(cluster, now_ns) ?: pl_fit_cluster_settle(cluster));
    assert_ok(pl_fit_demand_init(cluster, &pod, NULL, &policy, &demand));
    enum pl_fit_cause cause =
        pl_fit_check(&demand, pl_fit_cluster_node(cluster, "a"), now_ns, NULL).cause;
    if (cause == PL_FIT_FITS)
        assert_ok(pl_fit_capacity_assume(cluster, &demand.claims, now_ns));
    return cause;
}

static void counts_a_claim_once_from_filter_to_published_figure(void **state)
{
    static const char *const orders[][3] = {
        { PINNED("v", "60"), PROVISIONED("v", "60"), CAPACITY("pool", "40") },
        { PINNED("v", "60"), CAPACITY("pool", "40"), PROVISIONED("v", "60") },
    };
    for (size_t order = 0; order < PL_COUNT(orders); order++) {
        PL_AUTO(pl_fit_cluster_done) struct pl_fit_cluster cluster = { 0 };
        load(&cluster, PUBLISHING CLAIM("v", "60") CLAIM("at", "40") CLAIM("over", "41"));
        assert_int_equal(try_claim(&cluster, "v", 0), PL_FIT_FITS);
        assert_int_equal(try_claim(&cluster, "v", 0), PL_FIT_FITS);
        assert_int_equal(try_claim(&cluster, "over", 0), PL_FIT_CAPACITY);
        for (int step = 0; step < 3; step++) {
            load(&cluster, "%s", orders[order][step]);
            assert_int_equal(try_claim(&cluster, "over", (step + 1) * PL_MINUTE), PL_FIT_CAPACITY);
            assert_int_equal(try_claim(&cluster, "at", (step + 1) * PL_MINUTE), PL_FIT_FITS);
        }
    }
}

static void frees_what_was_never_taken(void **state)
{
    PL_AUTO(pl_fit_cluster_done) struct pl_fit_cluster cluster = { 0 };
    load(&cluster, PUBLISHING CLAIM("v", "60") PINNED("w", "60"));
    assert_int_equal(try_claim(&cluster, "v", PL_HOUR), PL_FIT_CAPACITY);
    load(&cluster, CLAIM("w", "60")); /* the provisioner gave up */
    assert_int_equal(try_claim(&cluster, "v", PL_HOUR), PL_FIT_FITS);

    load(&cluster, PINNED("v", "60") PROVISIONED("v", "60")); /* from a thin pool */
    assert_int_equal(try_claim(&cluster, "w", 2 * PL_HOUR), PL_FIT_CAPACITY);
    assert_int_equal(try_claim(&cluster, "w", 2 * PL_HOUR + 2 * PL_MINUTE), PL_FIT_FITS);
    unload(&cluster, "CSIStorageCapacity", "pool");
    assert_int_equal(try_claim(&cluster, "w", 3 * PL_HOUR), PL_FIT_CAPACITY);
}

#define MANY_SLOTS                                                                                 \
    NODE("a", "")                                                                                  \
    CSI_NODE("a", "allocatable: {count: 25}") BOUND_CLAIM("v") BOUND_CLAIM("w") BOUND_CLAIM("x")
#define ATTACHING(volume, status)                                                                  \
    OBJECT("VolumeAttachment", volume,                                                             \
           "spec: {attacher: csi, nodeName: a, source: {persistentVolumeName: " volume             \
           "}}, status: {" status "}")
#define ATTACHED(volume) ATTACHING(volume, "attached: true")
#define FAILED(volume, minute, code)                                                               \
    ATTACHING(volume, "attachError: {time: '1970-01-01T00:" minute                                 \
                      ":00Z', message: 'rpc error: code = " code " desc = no'}")
#define EXHAUSTED(volume, minute) FAILED(volume, minute, "ResourceExhausted")

static void takes_a_failed_attach_for_a_full_node(void **state)
{
    const char *full = MANY_SLOTS ATTACHED("x") EXHAUSTED("w", "01");
    struct outcome outcome =
        ask((struct question){ full, POD("p", MOUNTING("v")), .now_ns = 4 * PL_MINUTE });
    assert_string_equal(outcome.text, NO_SLOTS);
    assert_string_equal(outcome.figures,
                        "csi: needs 1, 0 of 25 left, short by 1; an attach failed 3m ago");
    assert_outcome(NO_SLOTS, full, POD("p", MOUNTING("w")));
    assert_outcome("fits", full, POD("p", MOUNTING("x")));
    assert_outcome("fits", full, POD("p", MOUNTING("v")), .now_ns = 11 * PL_MINUTE);
    assert_outcome("fits", MANY_SLOTS FAILED("w", "01", "Internal"), POD("p", MOUNTING("v")));
    assert_outcome(NO_SLOTS, MANY_SLOTS ATTACHING("w", "attachError: {errorCode: 8}"),
                   POD("p", MOUNTING("v")));
}

static void remembers_a_failed_attach_until_a_detach(void **state)
{
    PL_AUTO(pl_fit_cluster_done) struct pl_fit_cluster cluster = { 0 };
    load(&cluster, MANY_SLOTS ATTACHED("x") EXHAUSTED("w", "01"));
    unload(&cluster, "VolumeAttachment", "x");
    load(&cluster, EXHAUSTED("w", "01"));
    assert_int_equal(try_claim(&cluster, "v", PL_MINUTE), PL_FIT_FITS);

    load(&cluster, EXHAUSTED("w", "02"));
    unload(&cluster, "VolumeAttachment", "w");
    assert_int_equal(try_claim(&cluster, "v", 2 * PL_MINUTE), PL_FIT_SLOTS);
    load(&cluster, EXHAUSTED("w", "03") ATTACHED("w"));
    assert_int_equal(try_claim(&cluster, "v", 3 * PL_MINUTE), PL_FIT_FITS);
}

#define REPORTED(driver)                                                                           \
    NODE("a", "")                                                                                  \
    BOUND_CLAIM("v") REPORT("a", ONE_DISK("1", "1", "") ", csiDrivers: [{name: csi, " driver "}]")

static void gives_the_age_of_what_the_report_remembers(void **state)
{
    static const char *const cases[][2] = {
        { REPORTED("limit: 1, usedSlots: 1, limitLastSeenAt: '1969-12-31T21:00:00Z'"),
          "; the limit was last seen 3h ago" },
        { REPORTED("registered: true, unlimited: true, attachRefusedAt: '1970-01-01T00:00:30Z'"),
          "; an attach failed under 1m ago" },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        struct outcome outcome =
            ask((struct question){ cases[i][0], POD("p", MOUNTING("v")), .now_ns = WHILE_FRESH });
        assert_string_equal(outcome.text, NO_SLOTS);
        assert_holds(outcome.figures, cases[i][1]);
    }
}

static void knows_which_claims_need_a_scheduler(void **state)
{
    const char *pod = POD_ON("a", "p", MOUNTING("v"));
    assert_outcome("pod has nodeName, so its WaitForFirstConsumer claims never bind!",
                   PUBLISHING CLAIM("v", "1"), pod);
    assert_outcome("fits", PUBLISHING PINNED("v", "1"), pod);
    assert_outcome("fits",
                   PUBLISHING CLAIM("v", "0") OBJECT(
                       "PersistentVolume", "w", "spec: {claimRef: {namespace: default, name: v}}"),
                   pod);
}

static int ask_everything(void *context)
{
    struct outcome outcome;
    return try_asking(
        &(struct question){ PUBLISHING PINNED("v", "1") CLAIM("w", "1") EXHAUSTED("x", "01")
                                OBJECT("PersistentVolume", "free",
                                       "spec: {storageClassName: c, capacity: {storage: 1}}"),
                            MOUNTING_BOTH("v", "w") },
        &outcome);
}

static void survives_failed_allocations(void **state)
{
    fail_each_allocation(ask_everything, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_a_pods_claims),
        cmocka_unit_test(follows_a_nodes_labels_to_its_capacity),
        cmocka_unit_test(charges_a_pinned_claim_once),
        cmocka_unit_test(counts_a_claim_once_from_filter_to_published_figure),
        cmocka_unit_test(frees_what_was_never_taken),
        cmocka_unit_test(takes_a_failed_attach_for_a_full_node),
        cmocka_unit_test(remembers_a_failed_attach_until_a_detach),
        cmocka_unit_test(gives_the_age_of_what_the_report_remembers),
        cmocka_unit_test(knows_which_claims_need_a_scheduler),
        cmocka_unit_test(survives_failed_allocations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
