/* Whom the fence stops, and at what sum. */
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/text.h"
#include "kernel/files.h"
#include "kernel/truth.h"

#define MIB PL_MIB
#define LIMIT (20 * MIB)
#define KILLED (128 + SIGKILL)

static int write_too_much(void *name)
{
    prctl(PR_SET_NAME, "hog");
    make_file(name, 5 * LIMIT);
    return 0;
}

static int write_too_much_in_one_call(void *name)
{
    void *zeros = mmap(NULL, 5 * LIMIT, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return write(open_file(name), zeros, 5 * LIMIT) < 0;
}

static int map_too_much(void *name)
{
    int fd = open_file(name);
    assert_ok(ftruncate(fd, 5 * LIMIT));
    memset(mmap(NULL, 5 * LIMIT, PROT_WRITE, MAP_SHARED, fd, 0), 1, 5 * LIMIT);
    return 0;
}

static void writers_are_stopped_at_the_threshold(void **state)
{
    int (*const writers[])(void *) = { write_too_much, write_too_much_in_one_call, map_too_much };
    struct site *site = *state;
    site_arm(site, LIMIT);

    for (size_t i = 0; i < PL_COUNT(writers); i++) {
        assert_int_equal(site_run(site, writers[i], "big"), KILLED);
        /* A fault on a mapping reserves a whole folio, which may be 2 MiB. */
        int64_t margin = site_is_xfs(site)            ? 4 * MIB
                         : writers[i] == map_too_much ? 2 * MIB + 8192
                                                      : MIB;
        assert_in_range(measure_truth(site, NULL, 0).bytes, LIMIT - MIB, LIMIT + margin);
        assert_ok(unlink("big"));
    }
}

static int write_too_much_unlinked(void *name)
{
    int fd = open_file(name);
    prctl(PR_SET_NAME, "hog");
    assert_ok(unlink(name));
    append(fd, 5 * LIMIT);
    return 0;
}

static void the_latch_outlives_the_evidence(void **state)
{
    struct site *site = *state;
    site_arm(site, LIMIT);
    pid_t writer = site_spawn(site, write_too_much_unlinked, "big");
    assert_int_equal(site_wait(site, writer), KILLED);
    AWAIT(site, pl_group_read(site->group).bytes < MIB);

    struct pl_group_reading reading = pl_group_read(site->group);
    assert_true(reading.fired);
    assert_in_range(reading.fired_bytes, LIMIT + 1, LIMIT + 4 * MIB);
    assert_in_range(reading.fired_unlinked_bytes, LIMIT - MIB, reading.fired_bytes);
    assert_int_equal(reading.writer.pid, writer);
    assert_string_equal(reading.writer.name, "hog");
}

static int write_bytes(void *bytes)
{
    make_file("exact", *(int64_t *)bytes);
    return 0;
}

static void the_threshold_itself_is_allowed(void **state)
{
    struct site *site = *state;
    site_arm(site, LIMIT);
    assert_int_equal(site_run(site, write_bytes, &(int64_t){ LIMIT - site_usage(site).bytes }), 0);
    assert_int_equal(pl_group_read(site->group).bytes, LIMIT);
    assert_int_equal(site_run(site, write_bytes, &(int64_t){ 1 }), KILLED);
}

static void only_the_tenants_own_writers_are_signalled(void **state)
{
    struct site *site = *state;
    site_arm(site, LIMIT);
    make_file("by-an-outsider", 2 * LIMIT);
    assert_int_equal(site_run(site, write_too_much, "../elsewhere"), 0);
    assert_false(pl_group_read(site->group).fired);
    assert_true(pl_group_read(site->group).bytes >= 2 * LIMIT);
}

static void a_scope_that_the_runtime_writes_signals_nobody(void **state)
{
    struct site *site = *state;
    site->spec.fenced = false;
    site_arm(site, LIMIT);
    assert_int_equal(site_run(site, write_too_much, "log"), 0);
    assert_string_equal(pl_group_read(site->group).writer.name, "hog");
}

static struct pl_scope *track_beside(struct site *site, const char *name)
{
    struct pl_scope *scope;
    PL_AUTO(pl_freep) char *path = pl_text_format("%s/%s", site->base, name);
    assert_ok(mkdir(path, 0755));
    assert_ok(pl_scope_new(site->tenant,
                           &(struct pl_scope_spec){ name, path, .fenced = true, .sealed = true },
                           &scope));
    return scope;
}

static void set_members(struct site *site, const struct pl_group_member *members, size_t count)
{
    assert_ok(
        pl_group_set(site->group, members, count,
                     (struct pl_group_thresholds){ LIMIT, LIMIT, PL_UNLIMITED, PL_UNLIMITED }));
    site_refresh(site);
}

static void a_group_sums_its_members(void **state)
{
    struct site *site = *state;
    site_arm(site, LIMIT);
    struct pl_scope *other = track_beside(site, "other");

    int unlinked = hold(open_file("../other/unlinked"));
    assert_ok(unlink("../other/unlinked"));
    append(unlinked, 8 * MIB);
    make_file("../other/linked", 5 * MIB);
    struct pl_group_member members[] = { { site->scope }, { other, .linked_only = true } };
    set_members(site, members, 2);

    assert_int_equal(site_run(site, write_too_much, "big"), KILLED);
    assert_in_range(site_usage(site).bytes, 14 * MIB, 16 * MIB);
    pl_scope_free(other);
    assert_int_equal(site_run(site, write_bytes, &(int64_t){ 2 * MIB }), 0);
}

#define VOLUMES 100

static int write_to_every_volume(void *unused)
{
    char path[32];
    for (int i = 0; i < VOLUMES; i++) {
        snprintf(path, sizeof(path), "../volume%d/file", i);
        make_file(path, 256 * PL_KIB);
    }
    return 0;
}

static void a_group_of_many_scopes_is_summed_whole(void **state)
{
    struct site *site = *state;
    struct pl_group_member members[VOLUMES] = { 0 };
    site_arm(site, LIMIT);
    for (int i = 0; i < VOLUMES; i++) {
        char name[16];
        snprintf(name, sizeof(name), "volume%d", i);
        members[i].scope = track_beside(site, name);
    }
    set_members(site, members, VOLUMES);

    site_pause_meter(site);
    assert_int_equal(site_run(site, write_to_every_volume, NULL), KILLED);
    site_resume_meter(site);
    assert_in_range(pl_group_read(site->group).fired_bytes, LIMIT, LIMIT + 256 * PL_KIB);
}

struct container {
    int volume_fd;
    int64_t bytes;
};

static int write_from_a_container(void *context)
{
    const struct container *container = context;
    assert_ok(chroot("."));
    append(openat(container->volume_fd, "file", O_WRONLY | O_CREAT, 0644), container->bytes);
    return 0;
}

/* The other container may have exited, and the kernel cannot know. */
static void the_fence_counts_only_the_writers_own_container(void **state)
{
    struct site *site = *state;
    site_arm(site, LIMIT);
    struct pl_scope *volume = track_beside(site, "volume"), *other = track_beside(site, "other");
    struct pl_group_member members[] = {
        { site->scope, .of_container = true, .layer = site->scope },
        { other, .of_container = true, .layer = other },
        { volume },
    };
    make_file("own", 8 * MIB);
    make_file("../other/left", 15 * MIB);
    set_members(site, members, PL_COUNT(members));
    struct container container = { hold(open("../volume", O_PATH)), 10 * MIB };

    assert_int_equal(site_run(site, write_from_a_container, &container), 0);
    assert_in_range(pl_group_read(site->group).bytes, 33 * MIB, 34 * MIB);
    assert_int_equal(site_run(site, write_from_a_container, &container), KILLED);
    assert_in_range(pl_group_read(site->group).fired_bytes, LIMIT, LIMIT + MIB);
}

static int make_many_files(void *unused)
{
    make_files("", 1000, 0);
    return 0;
}

static void inodes_have_a_fence_too(void **state)
{
    struct site *site = *state;
    site_count(site);
    site_fence(site, PL_UNLIMITED, 100);
    assert_int_equal(site_run(site, make_many_files, NULL), KILLED);
    assert_int_equal(pl_group_read(site->group).fired_inodes, 101);
    assert_exact(site, "the kill");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_ON_BOTH(writers_are_stopped_at_the_threshold),
        TEST_THROUGH_OVERLAY_ON_BOTH(writers_are_stopped_at_the_threshold),
        TEST_ON_BOTH(the_latch_outlives_the_evidence),
        TEST_ON_BOTH(the_threshold_itself_is_allowed),
        TEST_ON(only_the_tenants_own_writers_are_signalled, EXT4),
        TEST_ON(a_scope_that_the_runtime_writes_signals_nobody, EXT4),
        TEST_ON(a_group_sums_its_members, EXT4),
        TEST_ON(a_group_of_many_scopes_is_summed_whole, EXT4),
        TEST_THROUGH_OVERLAY_ON(the_fence_counts_only_the_writers_own_container, EXT4),
        TEST_ON_BOTH(inodes_have_a_fence_too),
    };
    return RUN_KERNEL_TESTS("fence", tests);
}
