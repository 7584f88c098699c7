#include "node/kubelet_config.h"

#include "base/clock.h"
#include "base/number.h"
#include "base/text.h"
#include "support/allocation.h"
#include "support/contents.h"
#include "tree.h"

#define KIND "kind: KubeletConfiguration\n"
#define ON_THE_NODE(pid) "Name:\tkubelet\nUid:\t0\t0\t0\t0\nNSpid:\t" #pid "\n"

static void assert_levels(const struct pl_thresholds *thresholds, const char *expected)
{
    char levels[64] = "";
    const char *source;

    for (enum pl_signal signal = 0; signal < PL_SIGNAL_COUNT; signal++)
        snprintf(levels + strlen(levels), 16, signal ? " %d" : "%d",
                 (int)pl_thresholds_level(thresholds, signal, 1000, &source));
    assert_string_equal(levels, expected);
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
    };

    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        struct pl_thresholds thresholds;
        tree_put(*state, "/config", cases[i][0]);
        assert_ok(pl_kubelet_thresholds_at(*state, "/config", &thresholds, NULL));
        assert_levels(&thresholds, cases[i][1]);
    }
}

static void put_kubelet(const char *proc, const char *command_line)
{
    tree_put(proc, "/30/comm", "kubelet\n");
    tree_put(proc, "/30/status", ON_THE_NODE(30));
    tree_put(proc, "/30/cmdline", command_line);
    tree_put(proc, "/30/root/etc/main",
             KIND "evictionHard: {nodefs.available: '1', nodefs.inodesFree: '2'}");
    tree_put(proc, "/30/root/etc/d/20.conf", KIND "evictionHard: {imagefs.available: '4'}");
    tree_put(proc, "/30/root/etc/d/10/a.conf",
             KIND "evictionHard: {imagefs.available: '3', nodefs.inodesFree: null}");
    tree_put(proc, "/30/root/etc/d/30.conf.bak", "not read");
}

static void flags_beat_drop_ins_which_beat_the_file(void **state)
{
    static const char *const cases[][2] = {
        { "kubelet|", "100 50 150 50" },
        { "kubelet|--config|/etc/main|", "1 2 0 0" },
        { "kubelet|--config=/gone|--config=main|", "1 2 0 0" },
        { "kubelet|--config-dir=/etc/d|--config=/etc/main|", "1 0 4 0" },
        { "kubelet|--config=/etc/main|--eviction-hard|pid.available<1,imagefs.available<5|"
          "--eviction-hard=imagefs.inodesFree<6|--eviction-soft=nodefs.available<7|--eviction-soft-"
          "grace-period=x|",
          "7 0 5 6" },
    };
    PL_AUTO(pl_freep) char *cwd = pl_text_format("%s/30/cwd", (char *)*state);

    put_kubelet(*state, "");
    assert_ok(symlink("/etc", cwd));
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        struct pl_thresholds thresholds;
        put_kubelet(*state, cases[i][0]);
        assert_ok(pl_kubelet_thresholds_of_process(*state, 30, &thresholds, NULL));
        assert_levels(&thresholds, cases[i][1]);
    }
}

static void a_pod_cannot_pose_as_the_kubelet(void **state)
{
    tree_put(*state, "/10/comm", "kubelet\n");
    tree_put(*state, "/10/status", "Name:\tkubelet\nUid:\t0\t0\t0\t0\nNSpid:\t10\t1\n");
    tree_put(*state, "/20/comm", "kubelet\n");
    tree_put(*state, "/20/status", "Name:\tkubelet\nUid:\t1000\t0\t0\t0\nNSpid:\t20\n");
    assert_int_equal(pl_kubelet_find(*state), -ESRCH);
    put_kubelet(*state, "kubelet|");
    assert_int_equal(pl_kubelet_find(*state), 30);
}

static void the_thresholds_are_those_that_the_kubelet_started_with(void **state)
{
    struct pl_kubelet_follower follower;

    assert_ok(pl_kubelet_follower_init(&follower, *state, "", NULL, NULL));
    pl_kubelet_follow(&follower, 0);
    assert_string_equal(follower.thresholds.hard[0].source, "assumed: kubelet defaults");

    put_kubelet(*state, "kubelet|--config=/etc/main|");
    pl_kubelet_follow(&follower, PL_MINUTE);
    tree_put(*state, "/30/root/etc/main", KIND);
    pl_kubelet_follow(&follower, 2 * PL_MINUTE);
    tree_put(*state, "/30/comm", "other\n");
    pl_kubelet_follow(&follower, 3 * PL_MINUTE);
    assert_levels(&follower.thresholds, "1 2 0 0");
    assert_string_equal(follower.thresholds.hard[0].source, "/etc/main");
}

static void an_override_replaces_only_the_signals_that_it_names(void **state)
{
    struct pl_thresholds thresholds = pl_thresholds_defaults("");
    struct pl_threshold overrides[PL_SIGNAL_COUNT] = { 0 };

    thresholds.soft[PL_SIGNAL_NODEFS_BYTES].amount = 900;
    assert_ok(pl_thresholds_apply_list(overrides, " nodefs.available < 20% ,imagefs.inodesFree<0,",
                                       true, "", NULL));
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
    struct pl_error error;

    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        assert_true(pl_thresholds_apply_list(thresholds.hard, cases[i][0], true, "", &error) < 0);
        assert_holds(error.text, cases[i][1]);
    }
    tree_put(*state, "/kubelet.conf", "kind: Config");
    assert_int_equal(pl_kubelet_thresholds_at(*state, "/kubelet.conf", &thresholds, &error),
                     -EINVAL);
    assert_string_equal(error.text, "/kubelet.conf: it is not a KubeletConfiguration");
    tree_put(*state, "/kubelet.conf",
             "{kind: KubeletConfiguration, evictionHard: {nodefs.inodesFree: 4000}}");
    assert_int_equal(pl_kubelet_thresholds_at(*state, "/kubelet.conf", &thresholds, &error),
                     -EINVAL);
    assert_holds(error.text, "nodefs.inodesFree: must be text");
}

static int read_once(void *proc)
{
    struct pl_thresholds thresholds;
    return pl_kubelet_thresholds_of_process(proc, 30, &thresholds, NULL);
}

static void failed_allocations_leak_nothing(void **state)
{
    put_kubelet(
        *state,
        "kubelet|--config=/etc/main|--config-dir=/etc/d|--eviction-soft=nodefs.available<7|");
    fail_each_allocation(read_once, *state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(percentages_round_as_the_kubelets_do),
        WITH_TREE(a_file_replaces_the_defaults_unless_it_merges),
        WITH_TREE(flags_beat_drop_ins_which_beat_the_file),
        WITH_TREE(a_pod_cannot_pose_as_the_kubelet),
        WITH_TREE(the_thresholds_are_those_that_the_kubelet_started_with),
        cmocka_unit_test(an_override_replaces_only_the_signals_that_it_names),
        WITH_TREE(mistakes_are_named),
        WITH_TREE(failed_allocations_leak_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
