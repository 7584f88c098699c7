/* The agent of the node that this process runs on. */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* Fails if there is none that the caller may ask. */
int pl_local_check(struct pl_error *error);
/* Finds it anew each time, since it may have been replaced. `path` may be NULL, from a failed
 * pl_kube_path(). */
int pl_local_get(const char *path, int64_t timeout_ns, pl_json **ret, struct pl_error *error);
