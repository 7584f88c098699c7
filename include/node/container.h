/* From the mount of a container's root to its pod, its cgroup and its directories. */
#pragma once

#include <stdbool.h>

#include "base/cleanup.h"
#include "base/json.h"
#include "node/host.h"

/* Paths are as the node spells them. */
struct pl_container {
    char *id;
    char *pod_uid;
    char *name;       /* NULL for the pod's sandbox */
    char *cgroup;     /* below the root of the hierarchy */
    char *pod_cgroup; /* NULL where the kubelet makes no cgroup for each pod */
    char *pid_file;
    /* Under gVisor or Kata its processes are its sandbox's, and its own cgroup stays empty. */
    bool runs_in_sandbox;
    char *sandbox_cgroup; /* or NULL */

    char *rootfs;
    dev_t rootfs_device;
    char *upperdir; /* NULL, as is workdir, if the root is not an overlay */
    char *workdir;
    char *termination_log; /* or NULL */
    char *sandbox_files;   /* the directory of its /etc/hostname and /etc/resolv.conf, or NULL */
    char **image_volumes;
    size_t image_volume_count;
};

/* Whether a mount lies where containerd or CRI-O puts containers' roots. */
bool pl_mount_is_container_root(const struct pl_mount *mount);

/* -ENOENT if its runtime has not written a whole config.json yet, -EINVAL if it is not a pod's. */
int pl_container_load(const struct pl_host *host, const struct pl_mount *mount,
                      struct pl_container **ret);
/* The part of that which reads an OCI config.json. */
int pl_container_from_config(const char *id, const pl_json *config, struct pl_container **ret);
void pl_container_free(struct pl_container *container);
PL_DEFINE_CLEANUP(struct pl_container *, pl_container_free)
