#include "meter/file_size.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

#include "base/number.h"

/* XFS guesses nothing for a file smaller than this, and never less. */
#define SMALLEST_GUESS_BYTES (64 * PL_KIB)
#define EXTENTS_MAX 64

int pl_file_status(int dir_fd, const char *name, struct statx *ret)
{
    int flags = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;
    unsigned wanted = STATX_TYPE | STATX_NLINK | STATX_INO | STATX_SIZE | STATX_BLOCKS |
                      STATX_CTIME | STATX_BTIME | STATX_MNT_ID;
    return statx(dir_fd, name, flags, wanted, ret) < 0 ? -errno : 0;
}

bool pl_file_may_hold_guess(const struct statx *status, bool may_be_xfs)
{
    return may_be_xfs && S_ISREG(status->stx_mode) &&
           pl_file_allocated_bytes(status) >= SMALLEST_GUESS_BYTES;
}

/* Once fallocate has touched a file, its blocks and XFS's guess look alike. A guess is at most
 * twice the file's size, so only a longer tail is sure to have been asked for. */
static bool is_asked_for(const struct fsxattr *attributes, const struct statx *status,
                         int64_t tail_bytes)
{
    int64_t size = (int64_t)status->stx_size;
    return attributes->fsx_xflags & FS_XFLAG_EXTSIZE ||
           (attributes->fsx_xflags & FS_XFLAG_PREALLOC &&
            (size < SMALLEST_GUESS_BYTES || tail_bytes / 2 > size));
}

int64_t pl_file_guessed_bytes(int fd, const struct statx *status)
{
    struct fsxattr attributes = { 0 };
    union {
        struct fiemap map;
        char room[sizeof(struct fiemap) + EXTENTS_MAX * sizeof(struct fiemap_extent)];
    } request;
    uint64_t block = status->stx_blksize,
             end_of_file = (status->stx_size + block - 1) / block * block;
    request.map = (struct fiemap){ .fm_start = end_of_file,
                                   .fm_length = FIEMAP_MAX_OFFSET,
                                   .fm_extent_count = EXTENTS_MAX };

    if (ioctl(fd, FS_IOC_FIEMAP, &request.map) < 0 || ioctl(fd, FS_IOC_FSGETXATTR, &attributes) < 0)
        return pl_max(0, pl_file_allocated_bytes(status) - (int64_t)end_of_file);
    /* An overlay may have any filesystem beneath it, and only XFS counts extents here. */
    if (attributes.fsx_nextents == 0)
        return 0;

    int64_t tail_bytes = 0;
    for (uint32_t i = 0; i < request.map.fm_mapped_extents; i++) {
        const struct fiemap_extent *extent = &request.map.fm_extents[i];
        tail_bytes += (int64_t)(extent->fe_logical + extent->fe_length) -
                      pl_max((int64_t)extent->fe_logical, (int64_t)end_of_file);
    }
    return is_asked_for(&attributes, status, tail_bytes) ? 0 : tail_bytes;
}
