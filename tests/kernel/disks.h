/* Filesystems of our own. Mounts live in a private namespace and loop devices clear themselves, so
 * nothing outlives us. */
#pragma once

#include <stddef.h>

enum disk {
    EXT4,
    EXT4_1K,
    EXT4_BIGALLOC,
    EXT4_LAZYTIME,
    EXT4_PROJECTS,
    XFS,
    XFS_1K,
    XFS_LAZYTIME,
    XFS_PROJECTS,
    BTRFS,
    TMPFS,
    DISK_COUNT
};

int enter_private_mounts(void **state);
/* The first directory on a disk makes and mounts that disk. */
void make_directory_on(enum disk disk, char *ret_path, size_t size);

/* Runs a shell command, and returns its status. */
__attribute__((format(printf, 1, 2))) int shell(const char *format, ...);
