#include "images/runtimes.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"

const struct pl_runtime *pl_runtime_of(const char *layers)
{
    if (strstr(layers, "/io.containerd.snapshotter.v1.") && pl_text_ends_with(layers, "/snapshots"))
        return &pl_containerd;
    return pl_text_ends_with(layers, "/overlay") ? &pl_crio : NULL;
}

int64_t pl_changed_ns(const char *directory, const char *name)
{
    char path[PATH_MAX];
    struct stat status;

    snprintf(path, sizeof(path), "%s/%s", directory, name);
    return stat(path, &status) < 0 ? 0 : status.st_mtim.tv_sec * PL_SECOND + status.st_mtim.tv_nsec;
}
