/* A quota by the hooks beside the filesystem's own project quota: where each call fails, and what
 * each costs far from the limit. tests/bench/hooks_bench.sh runs it in a guest. */
#include <linux/fs.h>
#include <linux/quota.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "kernel/cached_calls.h"
#include "kernel/files.h"
#include "kernel/holds.h"
#include "kernel/site.h"
#include "kernel/ways.h"

#define QUOTA (8 * PL_MIB)
#define FAR (2 * PL_GIB)
#define STEP (192 * PL_KIB)
#define NOBODY 65534

static bool has_projects(const struct site *site)
{
    return site->layout.disk == EXT4_PROJECTS || site->layout.disk == XFS_PROJECTS;
}

static void set_project_quota(int64_t bytes)
{
    struct fsxattr attributes = { .fsx_xflags = FS_XFLAG_PROJINHERIT, .fsx_projid = 1 };
    struct if_dqblk limits = { .dqb_bhardlimit = bytes / QIF_DQBLKSIZE, .dqb_valid = QIF_BLIMITS };
    PL_AUTO(pl_closep) int fd = open(".", O_RDONLY);
    assert_ok(ioctl(fd, FS_IOC_FSSETXATTR, &attributes));
    assert_ok(syscall(SYS_quotactl_fd, fd, QCMD(Q_SETQUOTA, PRJQUOTA), 1, &limits));
}

static void set_quota(struct site *site, int64_t bytes)
{
    if (has_projects(site))
        set_project_quota(bytes);
    else
        site_quota(site, (struct pl_quota){ EDQUOT, bytes, PL_UNLIMITED, PL_UNLIMITED });
}

/* ext4 lets root pass a project quota. */
static int fill_in_every_way(void *site)
{
    assert_ok(chmod(".", 0777) | setuid(NOBODY));
    for (const struct way *way = ways; way < ways + way_count; way++) {
        if (way->clones && !site_is_xfs(site))
            continue;
        int fd = open_file("file");
        int64_t size = 0, result = 0;
        while (size <= 2 * QUOTA && (result = add_by(way, fd, size, STEP)) > 0)
            size += result;
        printf("  %-24s %-7s %5ld KiB short\n", way->name, strerrorname_np((int)-result) ?: "never",
               (QUOTA - size) / PL_KIB);
        assert_ok(ftruncate(fd, 0) | close(fd) | unlink("file"));
    }
    return fflush(stdout);
}

static int store_through_a_mapping(void *unused)
{
    assert_ok(setuid(NOBODY));
    signal(SIGBUS, SIG_DFL);
    fill_file(open_file("file"), 8 * QUOTA, FILL_MAPPED);
    return 0;
}

static void where_calls_fail(void **state)
{
    struct site *site = *state;
    make_file("../source", WAY_BYTES_MAX);
    open_source("../source");
    if (!has_projects(site))
        site_count(site);
    set_quota(site, QUOTA);
    fflush(stdout);
    assert_int_equal(site_run(site, fill_in_every_way, site), 0);

    struct stat status;
    int signal_number = site_run(site, store_through_a_mapping, NULL) - 128;
    assert_ok(stat("file", &status) | unlink("file"));
    printf("  %-24s SIG%-4s %5ld KiB short\n", "a mapping", sigabbrev_np(signal_number),
           (QUOTA - status.st_blocks * 512) / PL_KIB);
}

static int time_all(void *label)
{
    printf("  %-16s", (const char *)label);
    for (size_t i = 0; i < cached_call_count; i++) {
        struct calls fewer = cached_calls[i];
        fewer.count /= 4;
        printf(" %9.0f", time_cached_calls(&fewer));
    }
    putchar('\n');
    return fflush(stdout);
}

static void time_side(struct site *site, const char *label)
{
    fflush(stdout);
    assert_int_equal(site_run(site, time_all, (void *)label), 0);
}

static void instructions_a_call(void **state)
{
    struct site *site = *state;
    for (size_t i = 0; i < cached_call_count; i++)
        printf("%s%s", cached_calls[i].name, i + 1 < cached_call_count ? "; " : "\n");
    if (has_projects(site)) {
        set_quota(site, FAR);
        time_side(site, "project quota");
        return;
    }
    time_side(site, "nothing");
    site_count(site);
    time_side(site, "probes");
    site_fence(site, FAR, PL_UNLIMITED);
    time_side(site, "hooks, to evict");
    set_quota(site, FAR);
    time_side(site, "hooks, to refuse");
}

#define TEST_ON_ALL(test)                                                                          \
    TEST_ON(test, EXT4), TEST_ON(test, EXT4_PROJECTS), TEST_ON(test, XFS),                         \
        TEST_ON(test, XFS_PROJECTS)

int main(void)
{
    const struct CMUnitTest tests[] = { TEST_ON_ALL(where_calls_fail),
                                        TEST_ON_ALL(instructions_a_call) };
    use_hooks();
    return RUN_KERNEL_TESTS("hooks", tests);
}
