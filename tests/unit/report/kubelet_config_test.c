#include "node/kubelet_config.h"

#include "base/number.h"
#include "support/allocation.h"
#include "support/contents.h"
#include "support/quoted_json.h"
#include "tree.h"

#define KIND "kind: KubeletConfiguration\n"

static void assert_levels(const struct pl_thresholds *thresholds, const char *expected)
{
    char levels[64] = "";
    const char *source;

    for (enum pl_signal signal = 0; signal < PL_SIGNAL_COUNT; signal++)
        snprintf(levels + strlen(levels), 16, signal ? " %d" : "%d",
                 (int)pl_thresholds_level(thresholds, signal, 1000, &source));
    assert_string_equal(levels, expected);
}

static int read_config(const char *root, const char *path, struct pl_kubelet_config *ret,
                       struct pl_error *error)
{
    return pl_kubelet_config_read(&(struct pl_host){ .root = root }, path, ret, error);
}

static void percentages_round_as_the_kubelets_do(void **state)
{
    struct pl_thresholds thresholds = pl_thresholds_defaults("");
    const char *source;

    assert_int_equal(
        pl_thresholds_level(&thresholds, PL_SIGNAL_NODEFS_BYTES, 100 * PL_GIB, &source),
        10737418400);
}

static void a_file_replaces_the_defaults_unless_it_merges(void **state)
{
    static const char *const cases[][2] = {
        { KIND, "100 50 150 50" },
        { KIND "evictionHard: {}", "0 0 0 0" },
        { KIND "evictionHard: {memory.available: 1Gi}", "0 0 0 0" },
        { KIND "evictionHard: {nodefs.available: 20%}", "200 0 0 0" },
        { KIND "evictionHard: {nodefs.available: 100%, imagefs.inodesFree: 1k}", "0 0 0 1000" },
        { KIND "evictionHard: {nodefs.available: 20%}\nmergeDefaultEvictionSettings: true",
          "200 50 150 50" },
        { KIND "evictionSoft: {nodefs.available: 30%, imagefs.available: 1%}", "300 50 150 50" },
        { "{\"kind\":\"KubeletConfiguration\",\"evictionHard\":{\"nodefs.inodesFree\":\"7\"}}",
          "0 7 0 0" },
        { KIND "evictionHard: {nodefs.available: 20%}\nevictionHard: {imagefs.available: 30%}",
          "0 0 300 0" },
        { KIND "evictionHard: {nodefs.available: 20%, nodefs.available: 30%}", "300 0 0 0" },
    };

    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        struct pl_kubelet_config config;
        tree_put(*state, "/config", cases[i][0]);
        assert_ok(read_config(*state, "/config", &config, NULL));
        assert_true(config.isolation);
        assert_levels(&config.thresholds, cases[i][1]);
    }
}

static void put_drop_ins(const char *root)
{
    tree_put(root, "/d/20.conf",
             KIND "evictionHard: {imagefs.available: '4', nodefs.inodesFree: null}");
    tree_put(
        root, "/d/10/a.conf",
        KIND
        "localStorageCapacityIsolation: false\n"
        "evictionHard: {imagefs.available: '3', nodefs.inodesFree: '2', imagefs.inodesFree: '1'}");
    tree_put(root, "/d/30.conf.bak", "not read");
}

static void drop_ins_merge_in_order_and_bring_no_defaults(void **state)
{
    struct pl_kubelet_config config;

    put_drop_ins(*state);
    assert_ok(read_config(*state, "/d", &config, NULL));
    assert_levels(&config.thresholds, "0 0 4 1");
    assert_false(config.isolation);
}

static void the_kubelets_answer_is_taken_as_it_is(void **state)
{
    static const char *const cases[][2] = {
        { "{}", "0 0 0 0" },
        { "{'evictionHard':{'imagefs.available':'5%','nodefs.available':'5%'}}", "50 0 50 0" },
        { "{'mergeDefaultEvictionSettings':true,'evictionSoft':{'nodefs.available':'9'}}",
          "9 0 0 0" },
    };
    struct pl_kubelet_config config;

    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        PL_AUTO(pl_json_freep) pl_json *answer = quoted_json("{'kubeletconfig':%s}", cases[i][0]);
        assert_ok(pl_kubelet_config_from_configz(answer, &config, NULL));
        assert_levels(&config.thresholds, cases[i][1]);
    }
    assert_int_equal(pl_kubelet_config_from_configz(NULL, &config, NULL), -EINVAL);
}

static void an_override_replaces_only_the_signals_that_it_names(void **state)
{
    struct pl_thresholds thresholds = pl_thresholds_defaults("");
    struct pl_threshold overrides[PL_SIGNAL_COUNT] = { 0 };

    thresholds.soft[PL_SIGNAL_NODEFS_BYTES].amount = 900;
    assert_ok(pl_thresholds_apply_list(overrides, " nodefs.available < 20% ,imagefs.inodesFree<0,",
                                       "", NULL));
    pl_thresholds_override(&thresholds, overrides);
    assert_levels(&thresholds, "200 50 150 0");
}

static void mistakes_are_named(void **state)
{
    static const char *const cases[][2] = {
        { "nodefs.available=10%", "is not SIGNAL<VALUE" },
        { "nodefs.free<10%", "nodefs.inodesFree" },
        { "nodefs.available<120%", "0 to 100" },
        { "nodefs.available<1gi", "1Gi" },
        { "nodefs.available<-1", "-1" },
    };
    struct pl_thresholds thresholds;
    struct pl_kubelet_config config;
    struct pl_error error;

    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        assert_true(pl_thresholds_apply_list(thresholds.hard, cases[i][0], "", &error) < 0);
        assert_holds(error.text, cases[i][1]);
    }
    tree_put(*state, "/kubelet.conf", "kind: Config");
    assert_int_equal(read_config(*state, "/kubelet.conf", &config, &error), -EINVAL);
    assert_string_equal(error.text, "/kubelet.conf: it is not a KubeletConfiguration");
    tree_put(*state, "/kubelet.conf",
             "{kind: KubeletConfiguration, evictionHard: {nodefs.inodesFree: 4000}}");
    assert_int_equal(read_config(*state, "/kubelet.conf", &config, &error), -EINVAL);
    assert_holds(error.text, "nodefs.inodesFree: must be text");
}

static int read_once(void *root)
{
    struct pl_kubelet_config config;
    return read_config(root, "/d", &config, NULL);
}

static void failed_allocations_leak_nothing(void **state)
{
    put_drop_ins(*state);
    fail_each_allocation(read_once, *state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(percentages_round_as_the_kubelets_do),
        WITH_TREE(a_file_replaces_the_defaults_unless_it_merges),
        WITH_TREE(drop_ins_merge_in_order_and_bring_no_defaults),
        cmocka_unit_test(the_kubelets_answer_is_taken_as_it_is),
        cmocka_unit_test(an_override_replaces_only_the_signals_that_it_names),
        WITH_TREE(mistakes_are_named),
        WITH_TREE(failed_allocations_leak_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
