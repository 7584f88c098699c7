#include "disk/readings.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"

#define DELETED " (deleted)"
/* Bounds the memory of the files that are followed. */
#define LONGEST_PATH_BYTES 512
/* The kinds of file handle, from the kernel's exportfs.h and xfs_export.h. */
#define HANDLE_INODE_32 0x01
#define HANDLE_XFS_INODE_64 0x81

/* ---- Sites ---- */

/* The mount that shows the most of the filesystem. */
static const struct pl_mount *widest_mount(const struct pl_mounts *mounts, dev_t device)
{
    const struct pl_mount *widest = NULL;

    for (const struct pl_mount *each = mounts->items; each < mounts->items + mounts->count; each++)
        if (each->device == device && (!widest || strlen(each->root) < strlen(widest->root)) &&
            pl_mounts_holding(mounts, each->point)->device == device)
            widest = each;
    return widest;
}

static const char *unless_root(const char *path)
{
    return strcmp(path, "/") == 0 ? "" : path;
}

/* `reachable` has no symlink in it. The result stays NULL if `through` does not show it. */
static int respell(const struct pl_host *host, const struct pl_mounts *mounts,
                   const struct pl_mount *through, const char *reachable, char **ret)
{
    const char *path = pl_text_after(reachable, host->root);
    const struct pl_mount *mount = path ? pl_mounts_holding(mounts, path) : NULL;
    if (!mount || mount->device != through->device)
        return 0;

    PL_AUTO(pl_freep)
    char *on_disk =
        pl_text_format("%s%s", unless_root(mount->root), pl_path_below(path, mount->point));
    const char *rest = on_disk ? pl_path_below(on_disk, through->root) : NULL;
    *ret = rest ? pl_text_format("%s%s", unless_root(through->point), rest) : NULL;
    return !on_disk || (rest && !*ret) ? -ENOMEM : 0;
}

int pl_disk_site_locate(const struct pl_layout *layout, const struct pl_mounts *mounts,
                        const char *layers, dev_t device, struct pl_disk_site *site)
{
    const struct pl_host *host = &layout->host;
    const struct pl_mount *mount = widest_mount(mounts, device);
    if (!mount)
        return -ENODEV;
    *site = (struct pl_disk_site){ .device = device, .is_xfs = pl_text_equal(mount->type, "xfs") };
    if (!site->is_xfs && !pl_text_equal(mount->type, "ext4"))
        return -EOPNOTSUPP;

    PL_AUTO(pl_freep) char *pods = pl_text_format("%s/pods", layout->kubelet_root);
    PL_AUTO(pl_freep) char *volumes = NULL;
    PL_AUTO(pl_freep) char *logs = NULL;
    int r = pods ? pl_host_path(host, pods, &volumes) : -ENOMEM;
    r = r ?: pl_host_path(host, layout->pod_logs_root, &logs);
    r = r ?: respell(host, mounts, mount, volumes, &site->volumes);
    r = r ?: respell(host, mounts, mount, logs, &site->logs);
    r = r ?: respell(host, mounts, mount, layers, &site->layers);
    return r ?: pl_host_path(host, mount->point, &site->mount);
}

void pl_disk_site_done(struct pl_disk_site *site)
{
    free(site->mount);
    free(site->volumes);
    free(site->logs);
    free(site->layers);
    *site = (struct pl_disk_site){ 0 };
}

/* ---- Files ---- */

static int open_inode(int mount_fd, bool is_xfs, struct pl_inode_id id)
{
    _Alignas(struct file_handle) char buffer[sizeof(struct file_handle) + 3 * sizeof(uint32_t)];
    struct file_handle *handle = (struct file_handle *)buffer;
    uint32_t inode = (uint32_t)id.inode, generation = (uint32_t)id.generation;
    size_t inode_size = is_xfs ? sizeof(id.inode) : sizeof(inode);

    handle->handle_type = is_xfs ? HANDLE_XFS_INODE_64 : HANDLE_INODE_32;
    handle->handle_bytes = (unsigned)(inode_size + sizeof(generation));
    memcpy(handle->f_handle, is_xfs ? (void *)&id.inode : (void *)&inode, inode_size);
    memcpy(handle->f_handle + inode_size, &generation, sizeof(generation));
    int fd = open_by_handle_at(mount_fd, handle, O_PATH | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

/* A file whose name has left the cache, or that the mount does not show, reads as "/". */
static char *path_of(int fd, bool unlinked)
{
    char link[sizeof("/proc/self/fd/2147483647")], path[PATH_MAX];

    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, path, sizeof(path) - 1);
    path[length < 0 ? 0 : length] = '\0';
    if (unlinked && pl_text_ends_with(path, DELETED))
        path[strlen(path) - strlen(DELETED)] = '\0';
    return strlen(path) > 1 ? strndup(path, LONGEST_PATH_BYTES) : NULL;
}

static bool lies_in(const char *path, const char *directory)
{
    return directory && pl_path_below(path, directory);
}

/* The runtime writes among the layers too, as it unpacks an image. Beside them, containerd keeps
 * images' volumes and sandboxes' files. */
static bool is_of_a_pod(const struct pl_disk_site *site, const struct pl_file_reading *reading)
{
    const char *path = reading->path;
    return lies_in(path, site->volumes) || lies_in(path, site->logs) ||
           (reading->write.writer.kind == PL_GROWER_POD &&
            (lies_in(path, site->layers) || strstr(path, "/io.containerd.grpc.v1.cri/")));
}

static void read_file(const struct pl_disk_site *site, int mount_fd,
                      struct pl_file_reading *reading)
{
    struct stat status;
    PL_AUTO(pl_closep)
    int fd = mount_fd < 0 ? mount_fd : open_inode(mount_fd, site->is_xfs, reading->write.file);
    if (fd < 0 || fstat(fd, &status) < 0) {
        reading->error = fd < 0 ? fd : -errno;
        reading->state = fd == -ESTALE ? PL_FILE_GONE : PL_FILE_UNREADABLE;
        return;
    }

    int64_t allocated = status.st_blocks * 512;
    int64_t spanned = (status.st_size + status.st_blksize - 1) / status.st_blksize;
    reading->bytes = site->is_xfs ? pl_min(allocated, spanned * status.st_blksize) : allocated;
    reading->speculative_bytes = allocated - reading->bytes;
    reading->unlinked = status.st_nlink == 0;
    reading->path = path_of(fd, reading->unlinked);
    reading->state =
        reading->path && is_of_a_pod(site, reading) ? PL_FILE_OF_A_POD : PL_FILE_PRESENT;
}

void pl_files_read(const struct pl_disk_site *sites, size_t site_count,
                   struct pl_file_reading *readings, size_t count)
{
    for (const struct pl_disk_site *site = sites; site < sites + site_count; site++) {
        if (!site->mount)
            continue;
        PL_AUTO(pl_closep) int mount_fd = open(site->mount, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        mount_fd = mount_fd < 0 ? -errno : mount_fd;
        for (size_t i = 0; i < count; i++)
            if (readings[i].write.file.device == site->device)
                read_file(site, mount_fd, &readings[i]);
    }
}
