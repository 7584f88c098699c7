/* Whom the fence stops, when, and whom it leaves alone. */
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/text.h"
#include "kernel/files.h"
#include "kernel/truth.h"

#define MIB PL_MIB
#define LIMIT (20 * MIB)
#define KILLED (128 + SIGKILL)
#define CHURNERS 3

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

static int append_a_mib(void *name)
{
    int fd = open(name, O_WRONLY | O_CREAT | O_APPEND, 0644);
    append(fd, MIB);
    return 0;
}

static void each_new_writer_is_stopped_at_its_first_block(void **state)
{
    struct site *site = *state;
    site_arm(site, LIMIT);
    for (int i = 0; i < 100; i++)
        site_run(site, append_a_mib, "big");
    assert_true(pl_group_read(site->group).fired);
    /* The 80 that find it full each get one folio in. */
    assert_in_range(site_usage(site).bytes, LIMIT, LIMIT + 81 * 256 * PL_KIB);
}

/* As site_run(), for work that calls setsid(). It also waits for the children that it leaves. */
static int run_session(struct site *site, int (*work)(void *context), void *context)
{
    assert_ok(prctl(PR_SET_CHILD_SUBREAPER, true));
    pid_t leader = site_spawn(site, work, context);
    int status = site_wait(site, leader);
    while (waitpid(-leader, NULL, 0) > 0)
        continue;
    return status;
}

static int fork_for_every_write(void *name)
{
    setsid();
    for (int i = 0; i < 100; i++) {
        if (fork() == 0)
            _exit(append_a_mib(name));
        wait(NULL);
    }
    return 0;
}

static void a_loop_that_starts_writers_is_stopped_with_the_first(void **state)
{
    struct site *site = *state;
    site_arm(site, LIMIT);
    site_pause_meter(site);
    int status = run_session(site, fork_for_every_write, "big");
    site_resume_meter(site);
    assert_int_equal(status, KILLED);
    /* The last child is already born when its parent is signalled. */
    assert_in_range(site_usage(site).bytes, LIMIT, LIMIT + 4 * MIB);
}

static int fork_a_child(void *unused)
{
    setsid();
    if (fork() == 0)
        _exit(0);
    return wait(NULL) < 0;
}

/* As a runtime's monitor is: in the pod's cgroup, but in none of its containers. */
static int fork_from_another_cgroup(void *cgroup)
{
    assert_ok(pl_file_write(open(cgroup, O_PATH), "cgroup.procs", "0"));
    return fork_a_child(NULL);
}

static void only_the_stopped_writers_cgroup_cannot_fork(void **state)
{
    struct site *site = *state;
    site_arm(site, LIMIT);
    PL_AUTO(pl_freep) char *monitor = pl_text_format("%s/monitor", site->cgroup);
    assert_int_equal(site_run(site, fork_a_child, NULL), 0);
    assert_int_equal(site_run(site, write_too_much, "big"), KILLED);

    assert_int_equal(run_session(site, fork_a_child, NULL), KILLED);
    assert_ok(mkdir(monitor, 0755));
    assert_int_equal(site_run(site, fork_from_another_cgroup, monitor), 0);
    assert_ok(rmdir(monitor));

    site_start_over(site);
    site_arm(site, LIMIT);
    assert_int_equal(site_run(site, fork_a_child, NULL), 0);
}

static void a_raised_limit_lets_that_cgroup_fork_again(void **state)
{
    struct site *site = *state;
    site_arm(site, LIMIT);
    assert_int_equal(site_run(site, write_too_much, "big"), KILLED);
    site_fence(site, 2 * LIMIT, PL_UNLIMITED);
    assert_int_equal(run_session(site, fork_a_child, NULL), 0);
}

static int write_close_and_write_again(void *unused)
{
    for (int round = 0; round < SCALED(30, 4); round++) {
        int fd = open_file("scratch");
        append(fd, LIMIT * 3 / 4);
        assert_ok(sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE));
        assert_ok(unlink("scratch") | close(fd));
    }
    return 0;
}

static int rewrite_among_temporary_files(void *unused)
{
    for (int i = 0; i < 14; i++) {
        append(open_file("temporary"), MIB + 64 * PL_KIB);
        assert_ok(unlink("temporary"));
    }
    for (int round = 0; round < SCALED(200, 10); round++) {
        make_files("rewritten", 4, MIB);
        assert_ok(usleep(1000) | unlink("rewritten0") | unlink("rewritten1") |
                  unlink("rewritten2") | unlink("rewritten3"));
    }
    return 0;
}

static void allocate(const char *name, int64_t bytes)
{
    int fd = open_file(name);
    assert_ok(fallocate(fd, 0, 0, bytes) | close(fd));
}

static int delete_a_large_file_among_many(void *unused)
{
    char names[100][8];
    for (int round = 0; round < SCALED(30, 2); round++) {
        for (size_t i = 0; i < PL_COUNT(names); i++) {
            snprintf(names[i], sizeof(names[i]), "%zu", i);
            allocate(names[i], 128 * PL_KIB);
        }
        int fd = open_file("large");
        append(fd, 7 * MIB);
        assert_ok(sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE) | usleep(round * 100));
        assert_ok(unlink("large") | close(fd));
        for (size_t i = 0; i < PL_COUNT(names); i++)
            assert_ok(unlink(names[i]));
        allocate("next", LIMIT - MIB);
        assert_ok(unlink("next"));
    }
    return 0;
}

static void a_deleted_file_that_only_a_sync_holds_is_not_charged(void **state)
{
    int (*const writers[])(void *) = { write_close_and_write_again, rewrite_among_temporary_files,
                                       delete_a_large_file_among_many };
    struct site *site = *state;
    int status, root = hold(open(".", O_RDONLY));
    site_arm(site, LIMIT);

    for (size_t i = 0; i < PL_COUNT(writers); i++) {
        pid_t writer = site_spawn(site, writers[i], NULL);
        while (waitpid(writer, &status, WNOHANG) == 0)
            assert_ok(syncfs(root));
        assert_int_equal(status, 0);
        assert_in_range(pl_group_read(site->group).peak_bytes, LIMIT / 2, LIMIT);
    }
}

static int replace_files(void *unused)
{
    for (int i = 0; i < SCALED(20000, 500); i++) {
        char name[16];
        snprintf(name, sizeof(name), "%d", i % 99);
        assert_ok(unlink(name) | close(open_file(name)));
    }
    return 0;
}

static void an_inode_that_only_our_scan_holds_is_not_charged(void **state)
{
    struct site *site = *state;
    int status;
    make_files("", 99, 0);
    site_count(site);
    site_fence(site, PL_UNLIMITED, 100);

    pid_t writer = site_spawn(site, replace_files, NULL);
    while (waitpid(writer, &status, WNOHANG) == 0)
        site_refresh(site);
    assert_int_equal(status, 0);
}

/* Each churner never holds more than its share, by any route. */
#define SHARE (LIMIT * 95 / 100 / CHURNERS / 4096 * 4096)

static int churn(void *seed)
{
    char name[16];
    snprintf(name, sizeof(name), "churn%u", *(unsigned *)seed);

    for (int round = 0; round < SCALED(60, 8); round++) {
        int fd = open_file(name);
        append(fd, SHARE);
        switch (rand_r(seed) % 5) {
        case 0: /* allocated and reserved at once, for a moment */
            assert_ok(fallocate(fd, 0, 0, SHARE));
            break;
        case 1:
            assert_ok(fcntl(fd, F_SETFL, O_DIRECT));
            write_at(fd, 0, SHARE);
            break;
        case 2:
            assert_ok(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, SHARE / 2));
            write_at(fd, 0, SHARE / 2);
            break;
        case 3:
            assert_ok(sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE));
            break;
        }
        assert_ok(rand_r(seed) % 2 ? unlink(name) : ftruncate(fd, 0));
        close(fd);
    }
    return 0;
}

static void churning_near_the_threshold_kills_nobody(void **state)
{
    struct site *site = *state;
    site_arm(site, LIMIT);
    for (unsigned i = 0; i < CHURNERS; i++)
        site_spawn(site, churn, &i);

    for (int running = CHURNERS, status; running > 0;) {
        drop_cached_names(site->base);
        site_refresh(site);
        for (; waitpid(-1, &status, WNOHANG) > 0; running--)
            assert_int_equal(status, 0);
    }
    assert_false(pl_group_read(site->group).fired);
    /* Directories and extent trees are real, and add a few blocks to the shares. */
    assert_in_range(site_usage(site).peak_bytes, SHARE, CHURNERS * SHARE + 64 * PL_KIB);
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
        TEST_ON(each_new_writer_is_stopped_at_its_first_block, EXT4),
        TEST_ON_BOTH(a_loop_that_starts_writers_is_stopped_with_the_first),
        TEST_ON(only_the_stopped_writers_cgroup_cannot_fork, EXT4),
        TEST_ON(a_raised_limit_lets_that_cgroup_fork_again, EXT4),
        TEST_ON_BOTH(a_deleted_file_that_only_a_sync_holds_is_not_charged),
        TEST_ON_BOTH(an_inode_that_only_our_scan_holds_is_not_charged),
        TEST_ON_BOTH(churning_near_the_threshold_kills_nobody),
    };
    return RUN_KERNEL_TESTS("fence", tests);
}
