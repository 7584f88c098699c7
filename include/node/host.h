/* The node's filesystem, seen through one of its processes. The agent mounts none of it, so it can
 * keep no dead container's disk. */
#pragma once

#include "base/error.h"
#include "base/mountinfo.h"

/* The strings must outlive whatever is given them. */
struct pl_host {
    const char *root;      /* "/proc/1/root" */
    const char *mountinfo; /* "/proc/1/mountinfo" */
};

/* From an absolute path as the node spells it to one that this process can open. The node's
 * symlinks are resolved as the node would. -ENOENT if nothing is there. */
int pl_host_path(const struct pl_host *host, const char *path, char **ret);
int pl_host_read(const struct pl_host *host, const char *path, size_t max_size, char **ret,
                 size_t *ret_size);

/* The kubelet's root as the node spells it: where pods' volumes are mounted or, failing that, the
 * first of the distributions' roots that exists. */
int pl_host_kubelet_root(const struct pl_host *host, const struct pl_mounts *mounts, char **ret);

/* The mount point of the cgroup hierarchy that holds every container's tasks, or NULL. */
const char *pl_host_cgroup_root(const struct pl_mounts *mounts);
