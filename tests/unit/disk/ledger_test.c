#include "disk/ledger.h"

#include <string.h>

#include "base/clock.h"
#include "support/test.h"

#define LEDGER(name) PL_AUTO(pl_ledger_done) struct pl_ledger name = { 0 }

/* A new file, or a write to a known one, which then holds `mib`. */
static void see(struct pl_ledger *ledger, const char *writer, uint64_t inode, const char *path,
                int64_t mib, int64_t seconds)
{
    struct pl_file_reading reading = {
        .write = { .file = { 1, inode }, .writer.kind = PL_GROWER_POD, .weight = 1 },
        .state = PL_FILE_PRESENT,
        .bytes = mib * PL_MIB,
        .path = strdup(path),
    };
    snprintf(reading.write.writer.name, PL_CGROUP_NAME_BYTES, "%s", writer);
    pl_ledger_post(ledger, &reading, seconds * PL_SECOND);
    free(reading.path);
}

static struct pl_grower *grower(const struct pl_ledger *ledger, const char *name)
{
    struct pl_grower *found = pl_ledger_find(ledger, 1, PL_GROWER_POD, name);
    assert_non_null(found);
    return found;
}

static void a_pod_that_only_turns_its_cache_over_is_no_sure_grower(void **state)
{
    LEDGER(ledger);
    for (int64_t second = 1; second <= 6; second++) {
        see(&ledger, "cache", (uint64_t)second + 10, "/cache/new", 20, second);
        see(&ledger, "filler", 1, "/big", 30 * second, second);
        pl_ledger_sample(&ledger, second * PL_SECOND);
    }
    assert_int_equal(pl_ledger_sure_pace(&ledger, grower(&ledger, "cache"), 50 * PL_MIB),
                     20 * PL_MIB);
    assert_int_equal(pl_ledger_sure_pace(&ledger, grower(&ledger, "cache"), 30 * PL_MIB), 0);
}

static void nobody_is_sure_of_a_file_that_two_write(void **state)
{
    LEDGER(ledger);
    for (int64_t second = 1; second <= 8; second++) {
        see(&ledger, "heavy", 1, "/shared", 50 * second - 50, second);
        see(&ledger, "light", 1, "/shared", 50 * second, second);
        pl_ledger_sample(&ledger, second * PL_SECOND);
    }
    assert_int_equal(pl_ledger_sure_pace(&ledger, grower(&ledger, "light"), 50 * PL_MIB), 0);

    for (int64_t second = 9; second <= 25; second++) {
        see(&ledger, "light", 1, "/shared", 50 * second, second);
        pl_ledger_sample(&ledger, second * PL_SECOND);
    }
    assert_int_equal(pl_ledger_sure_pace(&ledger, grower(&ledger, "light"), 50 * PL_MIB),
                     50 * PL_MIB);
}

static void a_files_maker_is_not_sure_of_what_others_add_unseen(void **state)
{
    LEDGER(ledger);
    see(&ledger, "maker", 1, "/mapped", 0, 1);
    for (int64_t second = 2; second <= 9; second++) {
        struct pl_file_reading again = { .write.file = { 1, 1 },
                                         .state = PL_FILE_PRESENT,
                                         .bytes = 60 * second * PL_MIB };
        pl_ledger_post(&ledger, &again, second * PL_SECOND);
        pl_ledger_sample(&ledger, second * PL_SECOND);
    }
    assert_int_equal(pl_trend_rate(&grower(&ledger, "maker")->outside.trend), 60 * PL_MIB);
    assert_int_equal(pl_ledger_sure_pace(&ledger, grower(&ledger, "maker"), 60 * PL_MIB), 0);
}

static void a_writer_whose_events_name_its_log_is_still_sure(void **state)
{
    LEDGER(ledger);
    see(&ledger, "writer", 1, "/data", 0, 1);
    for (int64_t second = 2; second <= 9; second++) {
        struct pl_write_author writer = { .kind = PL_GROWER_POD, .name = "writer" };
        struct pl_file_reading data = { .write.file = { 1, 1 },
                                        .state = PL_FILE_PRESENT,
                                        .bytes = 60 * second * PL_MIB };
        for (int event = 0; event < 15; event++)
            pl_ledger_note_pacing(&ledger, 1, &writer);
        pl_ledger_post(&ledger, &data, second * PL_SECOND);
        pl_ledger_sample(&ledger, second * PL_SECOND);
    }
    assert_int_equal(pl_ledger_sure_pace(&ledger, grower(&ledger, "writer"), 60 * PL_MIB),
                     60 * PL_MIB);
}

static void a_pods_own_file_counts_only_for_its_speculation(void **state)
{
    LEDGER(ledger);
    const struct pl_followed_file *listed;
    struct pl_file_reading own = {
        .write = { .file = { 1, 1 }, .writer = { PL_GROWER_POD, "pod" }, .weight = 1 },
        .state = PL_FILE_OF_A_POD,
        .bytes = 5,
        .speculative_bytes = 3,
        .path = "/pods/secret",
    };
    struct pl_file_reading nameless = {
        .write.file = { 1, 1 }, .state = PL_FILE_PRESENT, .bytes = 9, .speculative_bytes = 7
    };

    pl_ledger_post(&ledger, &own, PL_SECOND);
    assert_int_equal(grower(&ledger, "pod")->speculative_bytes, 3);
    pl_ledger_post(&ledger, &nameless, 2 * PL_SECOND);
    assert_int_equal(grower(&ledger, "pod")->speculative_bytes, 7);
    assert_int_equal(pl_ledger_files(&ledger, grower(&ledger, "pod"), &listed, 1), 0);
    nameless.state = PL_FILE_GONE;
    pl_ledger_post(&ledger, &nameless, 3 * PL_SECOND);
    assert_int_equal(grower(&ledger, "pod")->speculative_bytes, 0);
    assert_int_equal(grower(&ledger, "pod")->outside.total_bytes, 0);
}

static void growth_is_forgotten_after_ten_minutes(void **state)
{
    LEDGER(ledger);
    pl_ledger_post_own(&ledger, 1, "pod", -500, 0);
    pl_ledger_sample(&ledger, PL_MINUTE);
    pl_ledger_post_own(&ledger, 1, "pod", 100, PL_MINUTE);
    pl_ledger_sample(&ledger, 9 * PL_MINUTE);
    pl_ledger_post_own(&ledger, 1, "pod", 7, 9 * PL_MINUTE);
    assert_int_equal(pl_growth_lately(&grower(&ledger, "pod")->own), 107);
    pl_ledger_sample(&ledger, 11 * PL_MINUTE);
    assert_int_equal(pl_growth_lately(&grower(&ledger, "pod")->own), 7);
    pl_ledger_sample(&ledger, 20 * PL_MINUTE);
    assert_null(ledger.growers);
}

static void memory_is_bounded_and_the_largest_stay(void **state)
{
    LEDGER(ledger);
    const struct pl_followed_file *largest;
    char name[16];

    see(&ledger, "large", 1, "/data/large", 900, 1);
    for (uint64_t i = 2; i < 3 * PL_FOLLOWED_FILES_MAX; i++)
        see(&ledger, "flood", i, "/small", 1, 2);
    assert_int_equal(HASH_COUNT(ledger.files), PL_FOLLOWED_FILES_MAX);
    for (int i = 0; i < PL_GROWERS_MAX + 50; i++) {
        snprintf(name, sizeof(name), "%d", i);
        see(&ledger, name, 100000 + (uint64_t)i, "/small", 1, 3);
    }
    assert_int_equal(HASH_COUNT(ledger.growers), PL_GROWERS_MAX);
    assert_int_equal(pl_ledger_files(&ledger, grower(&ledger, "large"), &largest, 1), 1);
    assert_string_equal(largest->path, "/data/large");
}

static void the_directory_is_the_deepest_that_holds_most(void **state)
{
    static const struct {
        const char *path;
        int64_t mib;
        const char *directory;
    } steps[] = {
        { "/var/a/x/1", 100, "/var/a/x" },
        { "/tmp/2", 10, "/var/a/x" },
        { "/var/a/y/3", 90, "/var/a" },
        { "/top", 500, "/" },
    };
    LEDGER(ledger);
    for (size_t i = 0; i < PL_COUNT(steps); i++) {
        see(&ledger, "pod", i, steps[i].path, steps[i].mib, 1);
        PL_AUTO(pl_freep) char *directory = pl_ledger_directory(&ledger, grower(&ledger, "pod"));
        assert_string_equal(directory, steps[i].directory);
    }
}

#define UID "0a1b2c3d-0000-4000-8000-00000000000f"
#define SLICED_UID "0a1b2c3d_0000_4000_8000_00000000000f"

static void a_writer_is_a_pod_a_unit_or_a_process(void **state)
{
    static const struct {
        struct pl_cgroup_names cgroup;
        enum pl_grower_kind kind;
        const char *name;
    } cases[] = {
        { { { "abc", "pod" UID, "burstable", "kubepods" } }, PL_GROWER_POD, UID },
        { { { "cri-containerd-abc.scope", "kubepods-besteffort-pod" SLICED_UID ".slice" } },
          PL_GROWER_POD,
          UID },
        { { { "nested.service", "pod11", "abc", "pod" UID } }, PL_GROWER_POD, UID },
        { { { "backup.service", "system.slice" } }, PL_GROWER_UNIT, "backup.service" },
        { { { "udev", "systemd-udevd.service" } }, PL_GROWER_UNIT, "systemd-udevd.service" },
        { { { "session-4.scope", "user-0.slice" } }, PL_GROWER_PROCESS, "dd" },
        { { { "podruntime" } }, PL_GROWER_PROCESS, "dd" },
        { { { "" } }, PL_GROWER_PROCESS, "dd" },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        struct pl_write_author writer =
            pl_write_author_of(&cases[i].cgroup, (struct pl_process){ 7, "dd" });
        assert_int_equal(writer.kind, cases[i].kind);
        assert_string_equal(writer.name, cases[i].name);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pod_that_only_turns_its_cache_over_is_no_sure_grower),
        cmocka_unit_test(nobody_is_sure_of_a_file_that_two_write),
        cmocka_unit_test(a_files_maker_is_not_sure_of_what_others_add_unseen),
        cmocka_unit_test(a_writer_whose_events_name_its_log_is_still_sure),
        cmocka_unit_test(a_pods_own_file_counts_only_for_its_speculation),
        cmocka_unit_test(growth_is_forgotten_after_ten_minutes),
        cmocka_unit_test(memory_is_bounded_and_the_largest_stay),
        cmocka_unit_test(the_directory_is_the_deepest_that_holds_most),
        cmocka_unit_test(a_writer_is_a_pod_a_unit_or_a_process),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
