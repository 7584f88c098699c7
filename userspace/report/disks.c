#include "report/disks.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/number.h"
#include "base/text.h"
#include "report/report.h"

#define GROWTH_WINDOW_NS (10 * PL_SECOND)

double pl_growth_after(double bytes_per_second, int64_t added_bytes, int64_t elapsed_ns)
{
    return (bytes_per_second * (double)GROWTH_WINDOW_NS + (double)added_bytes * (double)PL_SECOND) /
           (double)(GROWTH_WINDOW_NS + elapsed_ns);
}

/* Each btrfs subvolume has a device number of its own; the mount table has the filesystem's. */
static dev_t btrfs_device(const struct pl_disk_paths *paths, const char *path, dev_t subvolume)
{
    const struct pl_mount *mount =
        pl_mounts_holding(paths->mounts, pl_text_after(path, paths->host_root) ?: path);
    return mount ? mount->device : subvolume;
}

static int measure(const struct pl_disk_paths *paths, const char *path, struct pl_disk *ret)
{
    struct stat status;
    struct statfs fs;

    if (stat(path, &status) < 0 || statfs(path, &fs) < 0)
        return -errno;
    *ret = (struct pl_disk){
        .device = fs.f_type == BTRFS_SUPER_MAGIC ? btrfs_device(paths, path, status.st_dev)
                                                 : status.st_dev,
        .capacity_bytes = (int64_t)fs.f_blocks * fs.f_bsize,
        .available_bytes = (int64_t)fs.f_bavail * fs.f_bsize,
        .used_bytes = (int64_t)(fs.f_blocks - fs.f_bfree) * fs.f_bsize,
        .inodes = pl_max(0, (int64_t)fs.f_files),
        .inodes_free = pl_max(0, (int64_t)fs.f_ffree),
    };
    return 0;
}

static struct pl_disk *find(struct pl_disks *disks, dev_t device)
{
    for (size_t i = 0; i < disks->count; i++)
        if (disks->items[i].device == device)
            return &disks->items[i];
    return NULL;
}

static void add_role(struct pl_disks *disks, const struct pl_disk_paths *paths, const char *path,
                     enum pl_role role)
{
    struct pl_disk measured = disks->items[0];

    if (path)
        measure(paths, path, &measured);
    struct pl_disk *disk = find(disks, measured.device);
    if (!disk) {
        disk = &disks->items[disks->count++];
        *disk = measured;
    }
    disk->roles |= role;
}

int pl_disks_measure(struct pl_disks *disks, const struct pl_disk_paths *paths, int64_t now_ns,
                     struct pl_error *error)
{
    struct pl_disks fresh = { .count = 1, .measured_ns = now_ns };

    int r = measure(paths, paths->kubelet_root, &fresh.items[0]);
    if (r < 0)
        return pl_fail(error, r, "%s: %m", paths->kubelet_root);
    fresh.items[0].roles = PL_ROLE_NODEFS;
    add_role(&fresh, paths, paths->layers, PL_ROLE_IMAGEFS);
    add_role(&fresh, paths, paths->logs, PL_ROLE_LOGS);

    for (size_t i = 0; i < fresh.count; i++) {
        struct pl_disk *disk = &fresh.items[i];
        const struct pl_disk *before = find(disks, disk->device);
        if (before)
            disk->growth_bytes_per_second =
                pl_growth_after(before->growth_bytes_per_second,
                                disk->used_bytes - before->used_bytes, now_ns - disks->measured_ns);
    }
    *disks = fresh;
    return 0;
}
