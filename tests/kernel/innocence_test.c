/* Writers that stay within a limit, in ways that could make them look over it. */
#include <sys/wait.h>

#include "kernel/files.h"
#include "kernel/site.h"

#define MIB PL_MIB
#define LIMIT (20 * MIB)
#define CHURNERS 3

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
        TEST_ON_BOTH(a_deleted_file_that_only_a_sync_holds_is_not_charged),
        TEST_ON_BOTH(an_inode_that_only_our_scan_holds_is_not_charged),
        TEST_ON_BOTH(churning_near_the_threshold_kills_nobody),
    };
    return RUN_KERNEL_TESTS("innocence", tests);
}
