#pragma once

/* From an OCI cgroupsPath, in the form of either cgroup driver, to a path below the root. */
int pl_cgroup_expand(const char *cgroups_path, char **ret);

/* The UID of the pod whose cgroup this is, or -ENOENT. */
int pl_cgroup_pod_uid(const char *path, char **ret);

/* Sends SIGKILL to each process in a cgroup directory and below, and returns how many there were.
 * One that forks meanwhile can leave a child, so repeat until there are none. */
int pl_cgroup_kill(const char *directory);
