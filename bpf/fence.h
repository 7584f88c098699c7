#pragma once

#include "maps.h"

enum growth {
    GROWTH_DIRECTORY, /* never signals: the runtime makes mount points from inside the cgroup */
    GROWTH_FILE,
    GROWTH_INODES,
};

/* Compares the scope's gauges with their marks: wakes userspace, and stops the current task. */
int fence_check(__u32 scope_id, enum growth growth);
