/* The CSI volumes that are mounted on the node. A vol_data.json alone proves nothing, so this
 * starts from the mounts and reads the file that belongs to each. It never touches a volume, which
 * may hang. */
#pragma once

#include <stdbool.h>

#include "base/mountinfo.h"

struct pl_csi_mount {
    char *data_path; /* of its vol_data.json */
    bool published;  /* to a pod; otherwise only staged */
    bool is_inline;  /* part of a pod's spec, so never attached or counted */
    char *driver;    /* NULL, like the next two, while the file cannot be read */
    char *handle;
    char *persistent_volume; /* a staging mount's file does not name it */
};

struct pl_csi_mounts {
    struct pl_csi_mount *items;
    size_t count;
};

/* Replaces the contents of `csi`. A mount whose file is being rewritten keeps its identity.
 * `kubelet_root` is spelt as in `mounts`, and `host_root` goes before it to open a file. */
int pl_csi_mounts_update(struct pl_csi_mounts *csi, const struct pl_mounts *mounts,
                         const char *host_root, const char *kubelet_root);
/* Tries the unread files again. Returns how many more are now known. */
int pl_csi_mounts_retry(struct pl_csi_mounts *csi);
void pl_csi_mounts_done(struct pl_csi_mounts *csi);
