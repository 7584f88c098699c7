/* The probes' size rule, for a file that userspace measures. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* Describes a name without following it, or the descriptor itself if the name is "". */
int pl_file_status(int dir_fd, const char *name, struct statx *ret);

/* Whether some of the file's blocks may be XFS's own. */
bool pl_file_may_hold_xfs_blocks(const struct statx *status, bool may_be_xfs);

struct pl_file_size {
    int64_t bytes;
    /* In XFS's copy-on-write fork, and perhaps new data. Writeback tells. */
    int64_t staged_bytes;
};

/* For such a file, from the extents of an open descriptor. */
struct pl_file_size pl_file_size_on_xfs(int fd, const struct statx *status);

static inline int64_t pl_file_allocated_bytes(const struct statx *status)
{
    return (int64_t)status->stx_blocks * 512;
}
