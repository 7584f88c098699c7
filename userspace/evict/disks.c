#include "evict/disks.h"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

#include "base/number.h"
#include "base/text.h"
#include "disk/monitor.h"

/* The report's own figures are too old: a ceiling from them would run ahead of a fast writer. */
void pl_disks_limit_room(const struct pl_node_view *view, const struct pl_report *report,
                         struct pl_judge_input *input)
{
    for (size_t i = 0; report && i < report->filesystem_count; i++) {
        const struct pl_report_filesystem *disk = &report->filesystems[i];
        struct statvfs now;
        if (!pl_path_on_disk(view, disk->roles) ||
            statvfs(pl_path_on_disk(view, disk->roles), &now) < 0)
            continue;
        int64_t bytes = (int64_t)(now.f_bavail * now.f_frsize) - pl_max(disk->threshold_bytes, 0) +
                        disk->split_bytes[PL_PART_UNUSED_IMAGES];
        int64_t inodes =
            (int64_t)now.f_ffree - pl_max(disk->threshold_inodes, 0) + disk->unused_image_inodes;
        input->node_room_bytes = pl_min(input->node_room_bytes, bytes);
        if (now.f_files > 0)
            input->node_room_inodes = pl_min(input->node_room_inodes, inodes);
    }
}

static bool has_device(const char *path, dev_t device)
{
    struct stat status;
    return path && stat(path, &status) == 0 && status.st_dev == device;
}

/* On btrfs a file has its subvolume's device, so the directories of the disk's roles are asked. */
bool pl_disk_holds(const struct pl_node_view *view, const struct pl_report_filesystem *disk,
                   dev_t device)
{
    char name[32];
    snprintf(name, sizeof(name), "%u:%u", major(device), minor(device));
    return pl_text_equal(name, disk->device) ||
           (disk->roles & PL_ROLE_NODEFS && has_device(view->kubelet_path, device)) ||
           (disk->roles & PL_ROLE_IMAGEFS && has_device(view->layer_path, device)) ||
           (disk->roles & PL_ROLE_LOGS && has_device(view->logs_path, device));
}
