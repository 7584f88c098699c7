/* With the hooks, one call that would pass the fence meets it before it has any effect. */
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>

#include "kernel/files.h"
#include "kernel/truth.h"
#include "kernel/ways.h"

#define FENCE (4 * PL_MIB)
#define METADATA (64 * PL_KIB)

static void arm(struct site *site)
{
    site_count(site);
    site_fence(site, FENCE, PL_UNLIMITED);
}

static int ask_for_too_much(void *way)
{
    return add_by(way, open_file("file"), 0, WAY_BYTES_MAX) < 0;
}

static void assert_nothing_reached_the_disk(struct site *site, const char *name, int64_t asked)
{
    struct pl_group_reading reading = pl_group_read(site->group);
    int64_t held = measure_truth(site, NULL, 0).bytes;
    if (!reading.fired || reading.fired_call_bytes != asked || held > METADATA ||
        reading.peak_bytes > METADATA)
        fail_msg("%s left %ld bytes, and %ld of it were latched", name, held,
                 reading.fired_call_bytes);
    assert_in_range(reading.fired_bytes, asked, asked + METADATA);
}

static void one_large_call_never_reaches_the_disk(void **state)
{
    struct site *site = *state;
    make_file("../source", WAY_BYTES_MAX);
    assert_ok(shell("sync ../source"));
    open_source("../source");
    site_load(site);

    for (size_t i = 0; i < way_count; i++) {
        if (ways[i].is_piped || (ways[i].clones && !site_is_xfs(site)))
            continue;
        site_start_over(site);
        arm(site);
        assert_int_equal(site_run(site, ask_for_too_much, (void *)&ways[i]), 128 + SIGKILL);
        assert_nothing_reached_the_disk(site, ways[i].name, WAY_BYTES_MAX);
    }
}

static int allocate_more_than_the_disk(void *unused)
{
    return fallocate(open_file("file"), 0, 0, 100 * PL_GIB);
}

static void fallocate_does_not_fill_the_disk(void **state)
{
    arm(*state);
    assert_int_equal(site_run(*state, allocate_more_than_the_disk, NULL), 128 + SIGKILL);
    assert_nothing_reached_the_disk(*state, "fallocate", 100 * PL_GIB);
}

static int ask_in_vain(void *unused)
{
    int fd = open_file("file");
    char *buffer =
        mmap(NULL, 2 * FENCE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(buffer, 1, 2 * FENCE);

    assert_ok(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, PL_GIB));
    assert_int_equal(fallocate(fd, 0, INT64_MAX - PL_MIB, PL_GIB), -1);
    assert_int_equal(shell("cp --reflink=always ../unwritten . 2>/dev/null; rm unwritten"), 0);

    assert_int_equal(
        sendfile(open("file", O_WRONLY | O_APPEND), open("../unwritten", O_RDONLY), NULL, PL_GIB),
        -1);

    assert_ok(munmap(buffer + PL_MIB, PL_MIB) | munmap(buffer + FENCE, FENCE));
    assert_in_range(pwrite(fd, buffer, 2 * FENCE, 0) + 1, 0, PL_MIB + 1);

    signal(SIGXFSZ, SIG_IGN);
    assert_ok(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ PL_MIB, PL_MIB }));
    assert_int_equal(fallocate(fd, 0, 0, PL_GIB), -1);
    assert_int_equal(add_by(&ways[0], fd, 0, WAY_BYTES_MAX), PL_MIB);
    return 0;
}

static void a_call_that_falls_short_by_itself_kills_nobody(void **state)
{
    assert_ok(shell("fallocate -l 64M ../unwritten"));
    open_source("../unwritten");
    arm(*state);
    assert_int_equal(site_run(*state, ask_in_vain, NULL), 0);
}

static int overwrite_it_all(void *unused)
{
    int fd = open_file("file");
    for (int round = 0; round < 3; round++)
        assert_int_equal(add_by(&ways[0], fd, 0, FENCE - METADATA), FENCE - METADATA);
    return fallocate(fd, 0, 0, FENCE - METADATA);
}

static void a_large_overwrite_is_no_growth(void **state)
{
    arm(*state);
    assert_int_equal(site_run(*state, overwrite_it_all, NULL), 0);
}

static int write_what_was_kept(void *unused)
{
    return add_by(&ways[0], open_file("old"), 2 * PL_MIB, 3 * PL_MIB) != 3 * PL_MIB;
}

static void blocks_kept_past_a_hole_long_ago_are_no_growth(void **state)
{
    assert_ok(shell("truncate -s 2M old && fallocate --keep-size --offset 2M --length 3M old"));
    drop_cached_files(".");
    arm(*state);
    assert_int_equal(site_run(*state, write_what_was_kept, NULL), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_ON_BOTH(one_large_call_never_reaches_the_disk),
        TEST_THROUGH_OVERLAY_ON_BOTH(fallocate_does_not_fill_the_disk),
        TEST_ON_BOTH(a_call_that_falls_short_by_itself_kills_nobody),
        TEST_ON_BOTH(a_large_overwrite_is_no_growth),
        TEST_ON(blocks_kept_past_a_hole_long_ago_are_no_growth, EXT4),
    };
    use_hooks();
    return RUN_KERNEL_TESTS("fence with hooks", tests);
}
