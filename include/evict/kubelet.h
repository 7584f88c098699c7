/* Records the kubelet's own evictions. They show in the API only after the pod's files have begun
 * to go, so its figures are kept from while it ran. */
#pragma once

#include "disk/monitor.h"
#include "evict/records.h"

#define PL_LAST_SCOPES 4

/* Zeroed, the pod has not been seen running. */
struct pl_last_figures {
    int64_t taken_ns;
    int64_t total_bytes;
    int64_t unlinked_bytes;
    int64_t inodes;
    struct pl_last_scope {
        enum pl_scope_kind kind;
        char name[64];
        bool enforced;
        int64_t bytes, unlinked_bytes, peak_bytes, inodes;
    } scopes[PL_LAST_SCOPES]; /* largest first */
    size_t scope_count;
};

/* Call it at each review. It publishes one record if the kubelet has evicted the pod for disk. */
int pl_kubelet_eviction_follow(struct pl_last_figures *last, const struct pl_tracked_pod *pod,
                               const struct pl_disk_monitor *monitor, struct pl_records *records);
