#include "node/csi_mounts.h"

#include "base/clock.h"
#include "base/number.h"
#include "report/slots.h"
#include "report/volume.h"
#include "support/allocation.h"
#include "support/contents.h"
#include "tree.h"

#define PLUGIN "/k/plugins/kubernetes.io/csi"
#define POD_VOLUME(name) "/k/pods/uid/volumes/kubernetes.io~csi/" name
#define MOUNT(point) "1 1 0:1 / " point " rw - tmpfs x rw\n"
#define DATA(handle) "{\"driverName\":\"d\",\"volumeHandle\":\"" handle "\"}"
#define CSI(name) PL_AUTO(pl_csi_mounts_done) struct pl_csi_mounts name = { 0 }

static int update(struct pl_csi_mounts *csi, const char *root, const char *mountinfo)
{
    PL_AUTO(pl_mounts_done) struct pl_mounts mounts = { 0 };
    return pl_mounts_parse(mountinfo, &mounts) ?: pl_csi_mounts_update(csi, &mounts, root, "/k");
}

static void assert_mounts(const struct pl_csi_mounts *csi, const char *expected)
{
    char text[256] = "";

    for (size_t i = 0; i < csi->count; i++)
        snprintf(text + strlen(text), 32, "%s:%s ",
                 csi->items[i].driver ? csi->items[i].handle : "?",
                 csi->items[i].published ? "published" : "staged");
    assert_string_equal(text, expected);
}

// clang-format off
static const char every_layout[] =
    MOUNT(PLUGIN "/d/0123/globalmount")
    MOUNT(POD_VOLUME("pv") "/mount")
    MOUNT(POD_VOLUME("pv") "/mount/nested/mount")
    MOUNT("/other-disk" POD_VOLUME("pv") "/mount")
    MOUNT(PLUGIN "/volumeDevices/staging/raw")
    MOUNT(PLUGIN "/volumeDevices/publish/raw/uid")
    MOUNT(PLUGIN "/volumeDevices/raw/dev/uid");
// clang-format on

static void put_every_layout(const char *root)
{
    tree_put(root, PLUGIN "/d/0123/vol_data.json", DATA("a"));
    tree_put(root, POD_VOLUME("pv") "/vol_data.json", DATA("a"));
    tree_put(root, POD_VOLUME("left-over") "/vol_data.json", DATA("z"));
    tree_put(root, PLUGIN "/volumeDevices/raw/data/vol_data.json", DATA("b"));
}

static void only_what_is_mounted_is_found(void **state)
{
    CSI(csi);

    put_every_layout(*state);
    assert_ok(update(&csi, *state, every_layout));
    assert_mounts(&csi, "a:staged a:published b:staged b:published b:published ");
}

static void a_half_written_file_is_waited_for_and_loses_no_volume(void **state)
{
    const char *file = POD_VOLUME("pv") "/vol_data.json",
               *mounted = MOUNT(POD_VOLUME("pv") "/mount");
    CSI(csi);

    tree_put(*state, file, "{\"driverName\":\"d\",\"volumeHa");
    assert_ok(update(&csi, *state, mounted));
    assert_int_equal(pl_csi_mounts_retry(&csi), 0);
    assert_mounts(&csi, "?:published ");

    tree_put(*state, file, DATA("a"));
    assert_int_equal(pl_csi_mounts_retry(&csi), 1);
    tree_put(*state, file, "");
    assert_ok(update(&csi, *state, mounted));
    assert_mounts(&csi, "a:published ");
}

static void evidence_gives_a_state_and_a_problem(void **state)
{
    enum {
        STAGED = PL_SEEN_STAGED,
        PUBLISHED = PL_SEEN_PUBLISHED,
        IN_USE = PL_SEEN_IN_USE,
        LISTED = PL_SEEN_ATTACHED
    };
    // clang-format off
    static const struct {
        struct pl_volume_evidence evidence;
        const char *state; /* NULL once the slot is free */
        const char *problem_when_overdue;
    } cases[] = {
        { { IN_USE, PL_ATTACHMENT_ABSENT },             "attaching" },
        { { IN_USE, PL_ATTACHMENT_PENDING },            "attaching" },
        { { IN_USE, PL_ATTACHMENT_ATTACHED },           "attached" },
        { { IN_USE | LISTED, PL_ATTACHMENT_UNKNOWN },   "attached" },
        { { PUBLISHED, PL_ATTACHMENT_ATTACHED },        "mounted" },
        { { PUBLISHED, PL_ATTACHMENT_UNKNOWN },         "mounted" },
        { { STAGED, PL_ATTACHMENT_NOT_NEEDED },         "mounted" },
        { { STAGED | IN_USE, PL_ATTACHMENT_ABSENT },    "mounted",   "MountedWithoutAttachment" },
        { { STAGED, PL_ATTACHMENT_ATTACHED },           "mounted",   "AttachedWithoutPod" },
        { { LISTED, PL_ATTACHMENT_ATTACHED },           "attached",  "AttachedWithoutPod" },
        { { 0, PL_ATTACHMENT_PENDING },                 "attaching", "AttachedWithoutPod" },
        { { IN_USE | LISTED, PL_ATTACHMENT_DELETING },  "detaching" },
        { { 0, PL_ATTACHMENT_DELETING },                "detaching", "AttachedWithoutPod" },
        { { 0, PL_ATTACHMENT_UNKNOWN },                 "detaching", "AttachedWithoutPod" },
        { { 0, PL_ATTACHMENT_ABSENT },                  NULL },
        { { 0, PL_ATTACHMENT_NOT_NEEDED },              NULL },
    };
    // clang-format on

    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        struct pl_volume_evidence evidence = cases[i].evidence;
        assert_int_equal(pl_volume_holds_slot(evidence), cases[i].state != NULL);
        if (!cases[i].state)
            continue;
        assert_string_equal(pl_volume_state_name(pl_volume_state(evidence)), cases[i].state);
        assert_string_equal(pl_volume_problem_name(pl_volume_problem(evidence, true)) ?: "",
                            cases[i].problem_when_overdue ?: "");
        assert_int_not_equal(pl_volume_problem(evidence, false), PL_VOLUME_ATTACHED_WITHOUT_POD);
    }
}

static struct pl_report *describe(const struct pl_slots *slots, int64_t now_ns)
{
    struct pl_report *report = calloc(1, sizeof(*report));
    assert_ok(pl_slots_describe(slots, report, now_ns));
    return report;
}

static void a_limit_outlasts_its_driver_by_a_day(void **state)
{
    static const char text[] =
        "{\"spec\":{\"drivers\":[{\"name\":\"zero\",\"allocatable\":{\"count\":0}},"
        "{\"name\":\"d\",\"allocatable\":{\"count\":8}},{\"name\":\"open\"}]}}";
    const int64_t gone_ns = 1000 * PL_HOUR;
    PL_AUTO(pl_slots_done) struct pl_slots slots = { 0 };
    PL_AUTO(pl_json_freep) pl_json *csi_node = NULL;

    assert_ok(pl_json_parse(text, strlen(text), &csi_node, NULL));
    assert_ok(pl_slots_reserve(&slots, "d = 3, elsewhere=1", NULL));
    assert_ok(pl_slots_set_csi_node(&slots, csi_node, gone_ns - PL_HOUR));
    assert_ok(pl_slots_set_csi_node(&slots, NULL, gone_ns));
    assert_ok(pl_slots_set_csi_node(&slots, NULL, gone_ns + PL_MINUTE));

    PL_AUTO(pl_report_freep) struct pl_report *soon = describe(&slots, gone_ns + PL_HOUR);
    PL_AUTO(pl_report_freep) struct pl_report *later = describe(&slots, gone_ns + 25 * PL_HOUR);
    assert_int_equal(soon->driver_count, 3);
    assert_false(soon->drivers[0].registered);
    assert_int_equal(soon->drivers[0].free_slots, 5);
    assert_int_equal(soon->drivers[0].limit_last_seen_ns, gone_ns);
    assert_int_equal(soon->drivers[1].limit, PL_UNLIMITED);
    assert_int_equal(soon->drivers[2].limit, 0);
    assert_int_equal(later->driver_count, 0);
}

static void a_bad_reservation_is_named(void **state)
{
    static const char *const lists[] = { "d", "d=", "=1", "d=-1", "d=two", "d:2" };

    for (size_t i = 0; i < PL_COUNT(lists); i++) {
        PL_AUTO(pl_slots_done) struct pl_slots slots = { 0 };
        struct pl_error error;
        assert_int_equal(pl_slots_reserve(&slots, lists[i], &error), -EINVAL);
        assert_holds(error.text, lists[i]);
    }
}

static int update_twice(void *root)
{
    CSI(csi);
    return update(&csi, root, every_layout) ?: update(&csi, root, every_layout);
}

static void failed_allocations_leak_nothing(void **state)
{
    put_every_layout(*state);
    fail_each_allocation(update_twice, *state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_TREE(only_what_is_mounted_is_found),
        WITH_TREE(a_half_written_file_is_waited_for_and_loses_no_volume),
        cmocka_unit_test(evidence_gives_a_state_and_a_problem),
        cmocka_unit_test(a_limit_outlasts_its_driver_by_a_day),
        cmocka_unit_test(a_bad_reservation_is_named),
        WITH_TREE(failed_allocations_leak_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
