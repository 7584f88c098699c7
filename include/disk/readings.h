/* Reads the size and the name of files that are known only by their inodes. */
#pragma once

#include "disk/writes.h"
#include "node/layout.h"

/* A disk, and the directories on it that hold pods' own scopes. Paths are spelt through one mount
 * of the disk, as the names of its files will be. */
struct pl_disk_site {
    dev_t device;
    bool is_xfs;
    char *mount;   /* as this process opens it */
    char *volumes; /* each of these three is NULL if it lies elsewhere */
    char *logs;
    char *layers;
};

/* `layers` is as this process opens it, or NULL. -EOPNOTSUPP for other than ext4 and XFS. */
int pl_disk_site_locate(const struct pl_layout *layout, const struct pl_mounts *mounts,
                        const char *layers, dev_t device, struct pl_disk_site *site);
void pl_disk_site_done(struct pl_disk_site *site);

enum pl_file_state {
    PL_FILE_UNREADABLE,
    PL_FILE_GONE,
    PL_FILE_OF_A_POD, /* in one of a pod's own scopes, where the meter counts it */
    PL_FILE_PRESENT,
};

struct pl_file_reading {
    struct pl_write write; /* without a weight, only `file` and the writer's kind are set */

    enum pl_file_state state;
    int error; /* why it is unreadable */
    int64_t bytes;
    int64_t speculative_bytes; /* what XFS holds besides, for writes to come */
    bool unlinked;
    char *path; /* NULL if the kernel no longer has it at hand */
};

/* Fills in each reading. It may wait for the disks. */
void pl_files_read(const struct pl_disk_site *sites, size_t site_count,
                   struct pl_file_reading *readings, size_t count);
