/* The probes' size rule, for a file that userspace measures. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* Describes a name without following it, or the descriptor itself if the name is "". */
int pl_file_status(int dir_fd, const char *name, struct statx *ret);

/* Whether the file may hold blocks that XFS only guessed it would need. */
bool pl_file_may_hold_guess(const struct statx *status, bool may_be_xfs);

/* How many of an open XFS file's bytes are such a guess. */
int64_t pl_file_guessed_bytes(int fd, const struct statx *status);

static inline int64_t pl_file_allocated_bytes(const struct statx *status)
{
    return (int64_t)status->stx_blocks * 512;
}
