/* How far past the fence each way of taking space gets before its process is dead. Each tries to
 * take 512 MiB against a fence at 100 MiB: as under `run`, as under an idle agent, and as under one
 * that is stopped. Also how long hidden space takes to be proven, and a figure to become exact. */
#include <linux/fs.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "kernel/files.h"
#include "kernel/holds.h"
#include "kernel/truth.h"

#define FENCE_BYTES (100 * PL_MIB)
#define WANTED_BYTES (512 * PL_MIB)

static int write_in_calls_of(size_t size, int flags)
{
    void *zeros = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int fd = open("big", O_WRONLY | O_CREAT | flags, 0644);
    for (size_t done = 0; done < WANTED_BYTES; done += size)
        assert_int_equal(write(fd, zeros, size), size);
    return 0;
}

static int buffered_small(void *unused)
{
    return write_in_calls_of(4096, 0);
}

static int buffered_large(void *unused)
{
    return write_in_calls_of(PL_MIB, 0);
}

static int many_files(void *unused)
{
    make_files("big", WANTED_BYTES / PL_MIB, PL_MIB);
    return 0;
}

static int buffered_at_once(void *unused)
{
    return write_in_calls_of(WANTED_BYTES, 0);
}

static int direct_small(void *unused)
{
    return write_in_calls_of(PL_MIB, O_DIRECT);
}

static int direct_at_once(void *unused)
{
    return write_in_calls_of(WANTED_BYTES, O_DIRECT);
}

static int mapped(void *unused)
{
    int fd = open_file("big");
    assert_ok(ftruncate(fd, WANTED_BYTES));
    memset(mmap(NULL, WANTED_BYTES, PROT_WRITE, MAP_SHARED, fd, 0), 1, WANTED_BYTES);
    return 0;
}

static int fallocated(void *unused)
{
    return fallocate(open_file("big"), 0, 0, WANTED_BYTES);
}

static int copied_up(void *unused)
{
    return chmod("huge", 0600);
}

static int reflinked(void *unused)
{
    return ioctl(open_file("big"), FICLONE, open("huge", O_RDONLY));
}

enum supervisor {
    RUN,
    IDLE_AGENT,
    STOPPED_AGENT,
};

static int64_t kib_past(struct site *site, int (*take)(void *), enum supervisor supervisor)
{
    site_start_over(site);
    site_count(site);
    site_set_fine_gear(site, supervisor == RUN);
    site_fence(site, FENCE_BYTES, PL_UNLIMITED);
    while (supervisor == IDLE_AGENT && site_is_in_fine_gear(site))
        site_pump(site);

    if (supervisor == STOPPED_AGENT)
        site_pause_meter(site);
    site_run(site, take, NULL);
    site_resume_meter(site);
    return (site_usage(site).peak_bytes - FENCE_BYTES) / PL_KIB;
}

static void bytes_past_the_fence(void **state)
{
    static const struct {
        const char *name;
        int (*take)(void *unused);
    } ways[] = {
        { "buffered, 4 KiB calls", buffered_small },
        { "buffered, 1 MiB calls", buffered_large },
        { "files of 1 MiB", many_files },
        { "buffered, one call", buffered_at_once },
        { "mmap", mapped },
        { "direct, 1 MiB calls", direct_small },
        { "direct, one call", direct_at_once },
        { "fallocate, one call", fallocated },
        { "reflink", reflinked },
        { "copy-up", copied_up },
    };
    struct site *site = *state;
    make_file("../image/huge", WANTED_BYTES);
    site_load(site);

    printf("%-24s %10s %10s %10s\n", "KiB past, worst of 3", "run", "agent", "stopped");
    for (size_t i = 0; i < PL_COUNT(ways); i++) {
        if (ways[i].take == reflinked && !site_is_xfs(site))
            continue;
        printf("%-24s", ways[i].name);
        for (enum supervisor supervisor = RUN; supervisor <= STOPPED_AGENT; supervisor++) {
            int64_t worst = 0;
            for (int trial = 0; trial < 3; trial++)
                worst = pl_max(worst, kib_past(site, ways[i].take, supervisor));
            printf(" %10ld", worst);
        }
        printf("\n");
    }
}

static int hide_files(void *holder)
{
    struct file_hold holds[20];
    for (size_t i = 0; i < PL_COUNT(holds); i++) {
        int fd = open_file("hidden");
        assert_ok(unlink("hidden"));
        append(fd, FENCE_BYTES / 10);
        hold_file(&holds[i], fd, *(enum holder *)holder);
    }
    return pause();
}

static void time_to_settle_a_doubt(void **state)
{
    struct site *site = *state;
    site_count(site);
    site_fence(site, FENCE_BYTES, PL_UNLIMITED);

    for (enum holder holder = HOLD_BY_SOCKET; holder < HOLDER_COUNT; holder++) {
        int64_t start_ns = pl_monotonic_ns();
        pid_t hider = site_spawn(site, hide_files, &holder);
        AWAIT(site, pl_group_read(site->group).bytes > FENCE_BYTES);
        printf("files that only a %s holds are proven %ld ms after the first write\n",
               holder == HOLD_BY_RING ? "ring" : "socket",
               (pl_monotonic_ns() - start_ns) / PL_MILLISECOND);
        kill(hider, SIGKILL);
        site_wait(site, hider);
        AWAIT(site, pl_group_read(site->group).possible_bytes < PL_MIB);
        site_refresh(site);
    }

    site_fence(site, PL_UNLIMITED, PL_UNLIMITED);
    AWAIT(site, !site_is_in_fine_gear(site));
    int64_t before = pl_scope_read(site->scope).bytes;
    make_files("last", 10, 3 * PL_MIB);
    int64_t stopped_ns = pl_monotonic_ns();
    AWAIT(site, pl_scope_read(site->scope).bytes == before + 30 * PL_MIB);
    printf("the figure is exact %ld ms after the last write\n",
           (pl_monotonic_ns() - stopped_ns) / PL_MILLISECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = { TEST_THROUGH_OVERLAY_ON_BOTH(bytes_past_the_fence),
                                        TEST_ON_BOTH(time_to_settle_a_doubt) };
    return RUN_KERNEL_TESTS("overshoot", tests);
}
