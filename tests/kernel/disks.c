#include "kernel/disks.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "base/log.h"
#include "support/test.h"

/* Covered by a tmpfs in our own namespace. No checkout lives here. */
#define MOUNTS "/dev/shm"

/* Images are sparse. ext4 is told not to zero their tables in the background. */
static const struct {
    const char *name, *make, *options;
} disks[] = {
    [EXT4] = { "ext4", "mkfs.ext4 -q -m 0 -b 4096 -i 4096 -J size=16 -E lazy_journal_init",
               "noinit_itable" },
    [EXT4_1K] = { "ext4-1k", "mkfs.ext4 -q -b 1024 -J size=16 -E lazy_journal_init",
                  "noinit_itable" },
    [EXT4_BIGALLOC] = { "ext4-bigalloc", "mkfs.ext4 -q -b 4096 -O bigalloc -C 16384 -J size=16",
                        "noinit_itable" },
    [EXT4_LAZYTIME] = { "ext4-lazytime", "mkfs.ext4 -q -b 4096 -J size=16 -E lazy_journal_init",
                        "noinit_itable,lazytime,noatime" },
    [XFS_LAZYTIME] = { "xfs-lazytime", "mkfs.xfs -q", "lazytime,noatime" },
    [XFS] = { "xfs", "mkfs.xfs -q", "defaults" },
    [XFS_1K] = { "xfs-1k", "mkfs.xfs -q -b size=1024", "defaults" },
    [EXT4_PROJECTS] = { "ext4-projects",
                        "mkfs.ext4 -q -m 0 -b 4096 -O quota,project -J size=16 -E "
                        "lazy_journal_init",
                        "noinit_itable,prjquota" },
    [XFS_PROJECTS] = { "xfs-projects", "mkfs.xfs -q", "prjquota" },
    [BTRFS] = { "btrfs", "mkfs.btrfs -q >/dev/null", "defaults" },
    [TMPFS] = { "tmpfs" },
};

int shell(const char *format, ...)
{
    char command[4 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof(command), format, arguments);
    va_end(arguments);

    int status = system(command);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int enter_private_mounts(void **state)
{
    if (getenv("PLIMSOLL_TEST_VERBOSE"))
        pl_log_setup(PL_LOG_PLAIN, PL_LOG_DEBUG);
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("tmpfs", MOUNTS, "tmpfs", 0, NULL) < 0)
        return pl_error_errno(-errno, "the kernel tests need root");
    return 0;
}

static void mount_once(enum disk disk)
{
    const char *name = disks[disk].name;
    if (disk == TMPFS) {
        assert_ok(
            shell("cd " MOUNTS "; test -d tmpfs || { mkdir tmpfs && mount -t tmpfs none tmpfs; }"));
        return;
    }
    assert_ok(shell("cd " MOUNTS "; test -d %s && exit; mkdir %s; image=$(mktemp); "
                    "trap 'rm $image' EXIT; "
                    "truncate -s 4G $image && %s $image && mount -o loop,%s $image %s",
                    name, name, disks[disk].make, disks[disk].options, name));
}

void make_directory_on(enum disk disk, char *ret_path, size_t size)
{
    mount_once(disk);
    snprintf(ret_path, size, MOUNTS "/%s/XXXXXX", disks[disk].name);
    assert_non_null(mkdtemp(ret_path));
}
