#pragma once

#include "maps.h"

enum growth {
    GROWTH_DIRECTORY, /* never signals: the runtime makes mount points from inside the cgroup */
    GROWTH_FILE,
    GROWTH_INODES,
};

/* Compares a gauge with its marks: wakes userspace, and stops the current task. Returns how far the
 * scope may grow before the gauge needs another look. */
int fence_check_gauge(__u32 gauge_id, const struct pl_scope_slot *scope, enum growth growth);

static __always_inline void fence_check(struct pl_scope_slot *scope, enum growth growth)
{
    __s64 bytes = scope->linked_bytes + scope->unlinked_bytes;
    int room = PL_CHECK_STRIDE_BYTES;
    for (int i = 0; i < PL_SLOT_GAUGES; i++) {
        __u32 gauge_id = PL_ONCE(scope->gauges[i]);
        int left = gauge_id ? fence_check_gauge(gauge_id, scope, growth) : room;
        room = left < room ? left : room;
    }
    scope->check_above_bytes = bytes + room;
}
