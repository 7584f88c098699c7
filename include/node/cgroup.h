#pragma once

/* From an OCI cgroupsPath, in the form of either cgroup driver, to a path below the root. */
int pl_cgroup_expand(const char *cgroups_path, char **ret);

/* The UID of the pod whose cgroup this is, or -ENOENT. */
int pl_cgroup_pod_uid(const char *path, char **ret);

/* The processes in a cgroup directory and below. One that is gone has none. */
int pl_cgroup_count(const char *directory);

/* Kills them, and returns how many there were. Without cgroup v2's cgroup.kill, AppArmor can refuse
 * the signal and one that forks meanwhile can leave a child, so repeat until there are none. */
int pl_cgroup_kill(const char *directory);
