/* A read-only picture of the agent, for whatever shows it to people. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "api/grower.h"
#include "api/record.h"
#include "kube/client.h"
#include "meter/meter.h"

struct pl_report;

/* A container that has restarted may have several scopes of one kind, all but one exited. */
struct pl_view_scope {
    struct pl_scope_info info;
    struct pl_usage usage;  /* with the scope's state, and why it is walked */
    int64_t enforced_bytes; /* what it adds to the pod's total */
    int64_t kubelet_bytes;  /* what it adds to the kubelet's figure */
    int64_t growth_bytes_per_second;
};

/* In bytes, or in inodes for PL_CAUSE_INODES. */
struct pl_view_limit {
    const struct pl_limit *limit;
    int64_t used;
    int64_t peak;
    int64_t growth_per_second;
    int64_t fence; /* where the writer is killed; PL_UNLIMITED if no fence is armed */
    int64_t quota; /* a call that would pass it is refused; PL_UNLIMITED if none is */
    int64_t refusals;
};

/* Any container of the spec, with or without a limit of its own. */
struct pl_view_container {
    const char *name;
    bool running;
    int64_t used_bytes; /* what counts against its limit */
    int64_t peak_bytes;
    int64_t inodes;
    int64_t limit_bytes; /* PL_UNLIMITED if none is enforced */
    int64_t growth_bytes_per_second;
};

struct pl_view_pod {
    const struct pl_pod *pod; /* namespace, name, uid, labels and spec */
    /* "enforce", "observe", "exempt", "off" (the node has no storage isolation) or "unknown" (its
     * namespace or budgets are not known yet). */
    const char *mode;
    const char *mode_reason;
    const char *blocker; /* what defers its eviction up to the ceiling, or NULL */
    const char
        *state; /* "ok", "warning", "refusing", "deferred", "over", "evicting" or "finished" */
    const char *refusal_errno;  /* "EDQUOT" or "ENOSPC"; NULL unless it asks for refusals */
    const char *why_no_refusal; /* if it asks in vain */
    int64_t refusals;

    int64_t used_bytes;     /* what counts against the pod's limit */
    int64_t held_bytes;     /* all that it holds on disk, enforced or not */
    int64_t kubelet_bytes;  /* the kubelet's figure, were it fresh */
    int64_t unlinked_bytes; /* of held_bytes */
    int64_t memory_bytes;   /* in Memory emptyDirs; in none of the above */
    int64_t peak_bytes;     /* of used_bytes */
    int64_t inodes;
    int64_t limit_bytes; /* PL_UNLIMITED without one */
    int64_t growth_bytes_per_second;
    int64_t
        outside_bytes; /* lately added through hostPaths and local volumes; no limit counts it */
    int64_t outside_growth_bytes_per_second;

    struct pl_view_limit *limits; /* in the order in which they are checked */
    size_t limit_count;
    struct pl_view_container *containers;
    size_t container_count;
    struct pl_view_scope *scopes;
    size_t scope_count;
};

struct pl_eviction_counters {
    int64_t evictions_total[PL_CAUSE_COUNT][PL_OUTCOME_COUNT];
    int64_t kubelet_evictions_total;
    int64_t fence_kills_total; /* pods whose fence fired */
    int64_t spared_total;      /* evictions called off by the second decision */
    int64_t warnings_total;
    int64_t eviction_errors_total; /* requests that were refused or failed */
};

struct pl_view {
    const char *node_name;
    const char *mode;      /* the node's: "enforce", "observe", "off" or "unknown" */
    const char *not_ready; /* why, or NULL if the agent is ready */
    bool api_current;      /* its watches are not failing */
    struct pl_meter_health meter;
    struct pl_eviction_counters counters;
    struct pl_kube_counters api;
    int64_t report_writes_total;
    int64_t report_write_errors_total;
    int64_t report_written_ns;      /* wall clock; 0 before the first write */
    const struct pl_report *report; /* filesystems, CSI slots and eviction records; may be NULL */
    struct pl_view_pod *pods;       /* those that have not ended */
    size_t pod_count;
    struct pl_view_pod *finished_pods; /* those that have, and still hold space */
    size_t finished_pod_count;
    struct pl_view_grower *growers; /* disk by disk, the fastest first */
    size_t grower_count;
    const char *growers_problem; /* why growth outside pods' own scopes is not named, or NULL */
    int64_t grower_events_lost_total;
    const char *images_problem; /* why images and finished pods are not measured, or NULL */
};

void pl_view_done(struct pl_view *view);
