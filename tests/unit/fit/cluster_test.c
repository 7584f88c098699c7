/* A cluster that has followed any series of changes equals one loaded from the final objects. */
#include "fit/slots.h"
#include "fixture.h"

#define NAMES 4
#define STEPS 3000

/* Each format takes the number in its name, then two random ones. */
static const struct {
    const char *kind;
    const char *format;
} templates[] = {
    { "Node", NODE("x%1$u", "ephemeral-storage: %2$u000, cpu: %3$u") },
    { "CSINode", CSI_NODE("x%1$u", "allocatable: {count: %2$u}") },
    { "NodeStorageReport",
      REPORT("x%1$u", ONE_DISK("9000", "5000", "") ", includedPods: [x%2$u], csiDrivers: [{name: "
                                                   "csi, volumes: [{handle: h%3$u}]}]") },
    { "Pod", POD_ON("x%2$u", "x%1$u",
                    ASKING("ephemeral-storage: 1%3$u0") ", volumes: [{persistentVolumeClaim: "
                                                        "{claimName: x%3$u}}]") },
    { "PersistentVolumeClaim", OBJECT("PersistentVolumeClaim", "x%1$u",
                                      "spec: {volumeName: x%2$u, storageClassName: x%3$u}") },
    { "PersistentVolume",
      OBJECT("PersistentVolume", "x%1$u", "spec: {csi: {driver: csi, volumeHandle: h%2$u}}") },
    { "StorageClass", OBJECT("StorageClass", "x%1$u", "provisioner: csi") },
    { "VolumeAttachment",
      OBJECT("VolumeAttachment", "x%1$u",
             "spec: {attacher: csi, nodeName: x%2$u, source: {persistentVolumeName: x%3$u}}") },
};

static void assert_same_node(const struct pl_fit_node *followed, const struct pl_fit_node *loaded)
{
    assert_int_equal(!followed, !loaded);
    if (!followed || !loaded)
        return;
    const struct pl_fit_totals *a = &followed->totals, *b = &loaded->totals;
    assert_int_equal(a->pod_count, b->pod_count);
    assert_int_equal(a->requested.storage, b->requested.storage);
    assert_int_equal(pl_fit_headroom(a->measured.items), pl_fit_headroom(b->measured.items));
    assert_int_equal(pl_fit_headroom(a->allocatable.items), pl_fit_headroom(b->allocatable.items));
    assert_int_equal(a->slots_count, b->slots_count);
    for (size_t i = 0; i < a->slots_count; i++) {
        assert_int_equal(a->slots[i].measured.limit, b->slots[i].measured.limit);
        assert_int_equal(a->slots[i].measured.used, b->slots[i].measured.used);
    }
    assert_int_equal(a->held_count, b->held_count);
    for (size_t i = 0; i < a->held_count; i++) {
        assert_string_equal(a->held[i].volume.handle, b->held[i].volume.handle);
        assert_int_equal(a->held[i].witnesses, b->held[i].witnesses);
    }
}

struct world {
    char objects[PL_COUNT(templates)][NAMES][512]; /* "" for one that does not exist */
};

static void assert_same_as_loaded(struct pl_fit_cluster *followed, const struct world *world)
{
    PL_AUTO(pl_fit_cluster_done) struct pl_fit_cluster loaded = { 0 };
    for (size_t kind = 0; kind < PL_COUNT(templates); kind++)
        for (size_t i = 0; i < NAMES; i++)
            load(&loaded, "%s", world->objects[kind][i]);
    assert_ok(pl_fit_cluster_settle(&loaded));
    assert_ok(pl_fit_cluster_settle(followed));
    for (char name[] = "x0"; name[1] < '0' + NAMES; name[1]++)
        assert_same_node(pl_fit_cluster_node(followed, name), pl_fit_cluster_node(&loaded, name));
}

static void following_equals_loading(void **state)
{
    PL_AUTO(pl_fit_cluster_done) struct pl_fit_cluster cluster = { 0 };
    struct world world = { 0 };
    unsigned seed = 1;

    for (int step = 0; step < STEPS; step++) {
        unsigned kind = random_below(&seed, PL_COUNT(templates)),
                 index = random_below(&seed, NAMES);
        unsigned first = random_below(&seed, NAMES), second = random_below(&seed, NAMES);
        char *object = world.objects[kind][index];
        if (random_below(&seed, 3) == 0) {
            unload(&cluster, templates[kind].kind, (char[]){ 'x', (char)('0' + index), '\0' });
            *object = '\0';
        } else {
            snprintf(object, sizeof(world.objects[0][0]), templates[kind].format, index, first,
                     second);
            load(&cluster, "%s", object);
        }
        if (random_below(&seed, 4) == 0)
            assert_same_as_loaded(&cluster, &world);
    }
}

static void keeps_nothing_of_nodes_that_are_gone(void **state)
{
    PL_AUTO(pl_fit_cluster_done) struct pl_fit_cluster cluster = { 0 };
    for (char name[] = "a1"; *name <= 'z'; (*name)++) {
        load(&cluster, NODE("%1$s", "") POD_ON("%1$s", "%1$s", ASKING("")), name);
        unload(&cluster, "Node", name);
        unload(&cluster, "Pod", name);
        assert_ok(pl_fit_cluster_settle(&cluster));
    }
    assert_int_equal(pl_table_count(&cluster.nodes), 0);
    assert_int_equal(cluster.place_count, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(following_equals_loading),
        cmocka_unit_test(keeps_nothing_of_nodes_that_are_gone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
