#pragma once

/* Makes a cgroup beneath the caller's, so that the caller's limits still hold in it: in the unified
 * hierarchy, or else in the v1 pids hierarchy. Returns its path. */
int pl_cgroup_make_child(const char *name_prefix, char **ret_path);

/* Removes an empty cgroup, with any that were made inside it. */
int pl_cgroup_remove(const char *path);
