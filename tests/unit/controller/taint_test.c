#include "controller/taint.h"

#include <string.h>

#include "base/yaml.h"
#include "support/allocation.h"
#include "support/test.h"

#define TAINTED "spec: {taints: [{key: " PL_DISK_TAINT ", effect: NoSchedule}]}"
#define DISK(roles, available, rest)                                                               \
    "{roles: [" roles                                                                              \
    "], capacityBytes: 1000, evictionThreshold: {bytes: 150}, availableBytes: " available          \
    ", " rest "}"
#define ONE_DISK(available) DISK("nodefs, imagefs", available, "")

static const struct pl_taint_policy policy = { 5, 10, 25 };

typedef int put_function(struct pl_node_cache *cache, const char *key, const pl_json *object);

static int put(struct pl_node_cache *cache, put_function *function, const char *key,
               const char *yaml)
{
    PL_AUTO(pl_json_freep) pl_json *object = NULL;
    return pl_yaml_parse(yaml, strlen(yaml), &object, NULL, NULL) ?: function(cache, key, object);
}

/* Its report expires a minute after the epoch. */
static int add_node(struct pl_node_cache *cache, const char *name, const char *fields,
                    const char *disks)
{
    char node[8192], report[1024];
    snprintf(node, sizeof(node), "{metadata: {uid: u}, %s}", fields);
    snprintf(report, sizeof(report),
             "{metadata: {name: a}, status: {nodeUID: u, expiresAt: '1970-01-01T00:01:00Z', "
             "filesystems: [%s]}}",
             disks);
    return put(cache, pl_node_cache_put_node, name, node)
               ?: put(cache, pl_node_cache_put_report, name, report);
}

/* The names of the nodes that are to have the taint, run together. */
static void assert_tainted(struct pl_node_cache *cache, int64_t now_ns, const char *expected)
{
    struct pl_taint_plan plan;
    char names[64] = "";
    assert_ok(pl_taint_plan(cache, &policy, now_ns, &plan));
    for (size_t i = 0; i < plan.count; i++)
        if (plan.verdicts[i].wants_taint)
            sprintf(strchr(names, '\0'), "%s", plan.verdicts[i].node->name);
    free(plan.verdicts);
    assert_string_equal(names, expected);
}

#define CACHE(name) PL_AUTO(pl_node_cache_done) struct pl_node_cache name = { 0 }
#define ONE_DISK_WITH(rest) DISK("nodefs, imagefs", "150", rest)

static void taints_by_the_margin_of_the_scarcest_disk(void **state)
{
    static const char *const cases[][3] = {
        { "", ONE_DISK("200"), "" },
        { "", ONE_DISK("199"), "a" },
        { TAINTED, ONE_DISK("250"), "a" },
        { TAINTED, ONE_DISK("251"), "" },
        { "", DISK("nodefs, imagefs", "900", "promisedBytes: 5000"), "" },
        { "", DISK("nodefs, imagefs", "900", "inodes: 1000, inodesFree: 49"), "a" },
        { "", DISK("nodefs", "900", "") "," DISK("imagefs", "160", ""), "a" },
        { "", ONE_DISK("900") "," DISK("logs", "0", ""), "" },
        { "",
          "{roles: [nodefs], capacityBytes: 1000, evictionThreshold: {source: unknown}, "
          "availableBytes: 199}",
          "a" },
        /* Images that can be deleted are free space, on the disk that they are on. */
        { "", ONE_DISK_WITH("split: {unusedImages: 50}"), "" },
        { "", ONE_DISK_WITH("split: {unusedImages: 49}, otherBytes: 850"), "a" },
        { "", DISK("nodefs, imagefs", "900", "inodes: 1000, inodesFree: 10, unusedImageInodes: 90"),
          "" },
        { "", DISK("nodefs", "150", "") "," DISK("imagefs", "150", "split: {unusedImages: 500}"),
          "a" },
        /* Where they are not known, only pods can make a node short. */
        { "", ONE_DISK_WITH("split: {rest: 850}, otherBytes: 850"), "" },
        { "", ONE_DISK_WITH("podBytes: 840, otherBytes: 10"), "a" },
        { "", DISK("nodefs", "150", "otherBytes: 850"), "a" },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        CACHE(cache);
        assert_ok(add_node(&cache, "a", cases[i][0], cases[i][1]));
        assert_ok(add_node(&cache, "b", "", ONE_DISK("900")));
        assert_tainted(&cache, 0, cases[i][2]);
    }
}

static void lifts_the_taint_without_a_fresh_report(void **state)
{
    CACHE(cache);
    assert_ok(add_node(&cache, "a", TAINTED, ONE_DISK("0")));
    assert_ok(add_node(&cache, "b", "", ONE_DISK("900")));
    assert_tainted(&cache, PL_MINUTE, "a");
    assert_tainted(&cache, PL_MINUTE + 1, "");
    assert_ok(put(&cache, pl_node_cache_put_node, "a", "{metadata: {uid: reborn}, " TAINTED "}"));
    assert_tainted(&cache, 0, "");

    pl_node_cache_remove_report(&cache, "a");
    pl_node_cache_remove_node(&cache, "a");
    assert_int_equal(pl_table_count(&cache.nodes), 1);
}

static void taints_only_a_share_of_the_nodes(void **state)
{
    CACHE(cache);
    assert_ok(add_node(&cache, "a", "", ONE_DISK("190")));
    assert_tainted(&cache, 0, "");
    assert_ok(add_node(&cache, "b", "", ONE_DISK("180")));
    assert_tainted(&cache, 0, "b");
    assert_ok(add_node(&cache, "c", TAINTED, ONE_DISK("240")));
    assert_ok(add_node(&cache, "d", "", ONE_DISK("170")));
    assert_tainted(&cache, 0, "c");
    assert_ok(add_node(&cache, "e", "", ONE_DISK("900")));
    assert_tainted(&cache, 0, "cd");
}

static int fill_and_plan(void *context)
{
    CACHE(cache);
    struct pl_taint_plan plan = { 0 };
    int r =
        add_node(&cache, "a", TAINTED, ONE_DISK("0")) ?: pl_taint_plan(&cache, &policy, 0, &plan);
    free(plan.verdicts);
    return r;
}

static void survives_failed_allocations(void **state)
{
    fail_each_allocation(fill_and_plan, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(taints_by_the_margin_of_the_scarcest_disk),
        cmocka_unit_test(lifts_the_taint_without_a_fresh_report),
        cmocka_unit_test(taints_only_a_share_of_the_nodes),
        cmocka_unit_test(survives_failed_allocations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
