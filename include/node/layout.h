/* Where this node keeps its pods. */
#pragma once

#include <stdbool.h>

#include "kube/pod.h"
#include "node/container.h"

/* Paths are as the node spells them. */
struct pl_layout {
    struct pl_host host;
    char *kubelet_root;
    const char *pod_logs_root;
    const char *cgroup_root; /* NULL if there is none that we know */
    dev_t kubelet_device;
};

/* Fills in the rest of a layout whose host, logs and, if it is given, kubelet root are set. */
int pl_layout_survey(struct pl_layout *layout, struct pl_error *error);

/* Each returns a new string, or NULL when memory runs out. */
char *pl_layout_volume(const struct pl_layout *layout, const struct pl_pod *pod,
                       const struct pl_pod_volume *volume);
char *pl_layout_hosts_file(const struct pl_layout *layout, const struct pl_pod *pod);
/* A container's, or for "" the pod's own. */
char *pl_layout_logs(const struct pl_layout *layout, const struct pl_pod *pod,
                     const char *container);

/* A cgroup's directory, as this process can open it. -ENOENT without a hierarchy or a cgroup. */
int pl_layout_cgroup(const struct pl_layout *layout, const char *cgroup, char **ret);
/* The directory of the cgroup that holds a container's processes now: its own, or for one that
 * runs in its sandbox, the sandbox's or else the pod's. -ENOENT if none of them has a process. */
int pl_layout_cgroup_of_processes(const struct pl_layout *layout,
                                  const struct pl_container *container, char **ret);
