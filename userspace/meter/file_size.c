#include "meter/file_size.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/number.h"

/* XFS does not speculate for a smaller file, nor by less, nor by more than twice the file's size.
 */
#define SPECULATION_BYTES_MIN (64 * PL_KIB)
#define EXTENTS_A_CALL 256

int pl_file_status(int dir_fd, const char *name, struct statx *ret)
{
    int flags = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;
    unsigned wanted = STATX_TYPE | STATX_NLINK | STATX_INO | STATX_SIZE | STATX_BLOCKS |
                      STATX_CTIME | STATX_MTIME | STATX_BTIME | STATX_MNT_ID;
    return statx(dir_fd, name, flags, wanted, ret) < 0 ? -errno : 0;
}

bool pl_file_may_hold_xfs_blocks(const struct statx *status, bool may_be_xfs)
{
    return may_be_xfs && S_ISREG(status->stx_mode) &&
           pl_file_allocated_bytes(status) >= SPECULATION_BYTES_MIN;
}

struct extent_sums {
    int64_t body_bytes; /* before the end of the file */
    int64_t tail_bytes;
    int64_t delayed_tail_bytes;
};

static void add_extent(struct extent_sums *sums, const struct fiemap_extent *extent, int64_t from,
                       int64_t end_of_file)
{
    int64_t start = pl_max(from, (int64_t)extent->fe_logical);
    int64_t end = (int64_t)(extent->fe_logical + extent->fe_length);
    int64_t past_the_end = pl_max(0, end - pl_max(start, end_of_file));

    sums->body_bytes += end - start - past_the_end;
    if (extent->fe_flags & FIEMAP_EXTENT_DELALLOC)
        sums->delayed_tail_bytes += past_the_end;
    else
        sums->tail_bytes += past_the_end;
}

/* What cannot be read is left out. */
static struct extent_sums sum_extents(int fd, int64_t end_of_file)
{
    union {
        struct fiemap map;
        char room[sizeof(struct fiemap) + EXTENTS_A_CALL * sizeof(struct fiemap_extent)];
    } request;
    struct extent_sums sums = { 0 };

    for (uint64_t from = 0;;) {
        request.map = (struct fiemap){ .fm_start = from,
                                       .fm_length = FIEMAP_MAX_OFFSET - from,
                                       .fm_extent_count = EXTENTS_A_CALL };
        uint32_t count =
            ioctl(fd, FS_IOC_FIEMAP, &request.map) < 0 ? 0 : request.map.fm_mapped_extents;
        for (uint32_t i = 0; i < count; i++)
            add_extent(&sums, &request.map.fm_extents[i], (int64_t)from, end_of_file);
        if (count < EXTENTS_A_CALL)
            return sums;
        from = request.map.fm_extents[count - 1].fe_logical +
               request.map.fm_extents[count - 1].fe_length;
    }
}

/* Once fallocate has touched a file, its blocks and XFS's speculation look alike. */
static int64_t asked_for(const struct fsxattr *attributes, int64_t size, int64_t tail_bytes)
{
    if (attributes->fsx_xflags & FS_XFLAG_EXTSIZE)
        return tail_bytes;
    if (!(attributes->fsx_xflags & FS_XFLAG_PREALLOC))
        return 0;
    return pl_max(0,
                  tail_bytes - (size < SPECULATION_BYTES_MIN ? 0 : pl_add_saturating(size, size)));
}

struct pl_file_size pl_file_size_on_xfs(int fd, const struct statx *status)
{
    struct fsxattr attributes;
    int64_t allocated = pl_file_allocated_bytes(status), size = (int64_t)status->stx_size;
    /* With no way to look, as at a file that its user may not read, XFS's part is still bounded. */
    if (ioctl(fd, FS_IOC_FSGETXATTR, &attributes) < 0)
        return (struct pl_file_size){ pl_min(allocated, size), 0 };
    /* An overlay may have any filesystem beneath it, and only XFS counts extents here. */
    if (attributes.fsx_nextents == 0)
        return (struct pl_file_size){ allocated, 0 };

    /* A truncation lowers the size before it frees the blocks. An empty read waits for its end. */
    if (attributes.fsx_xflags & FS_XFLAG_PREALLOC && read(fd, &(char){ 0 }, 0) < 0)
        attributes.fsx_xflags = 0;

    int64_t block = status->stx_blksize;
    int64_t end_of_file = pl_add_saturating(size, block - 1) / block * block;
    struct extent_sums sums = sum_extents(fd, end_of_file);
    int64_t unmapped = allocated - sums.body_bytes - sums.tail_bytes - sums.delayed_tail_bytes;
    /* The extents may be newer than the status, so they are held to what it allows. */
    return (struct pl_file_size){
        pl_min(allocated, sums.body_bytes + asked_for(&attributes, size, sums.tail_bytes)),
        pl_max(0, pl_min(unmapped, end_of_file - sums.body_bytes)),
    };
}
