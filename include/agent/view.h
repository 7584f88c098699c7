/* A read-only picture of the agent, for whatever shows it to people. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "agent/reporter.h"
#include "base/json.h"
#include "enforce/limits.h"
#include "enforce/part.h"
#include "enforce/record.h"
#include "kube/client.h"
#include "meter/meter.h"

struct pl_agent;

/* A container that has restarted may have several parts of one kind, all but one exited. */
struct pl_view_part {
    struct pl_part part;
    struct pl_usage usage;  /* with the scope's state, and why it is walked */
    int64_t enforced_bytes; /* what it adds to the pod's total */
    int64_t growth_bytes_per_second;
};

/* In bytes, or in inodes for PL_CAUSE_INODES. */
struct pl_view_limit {
    const struct pl_limit *limit;
    int64_t used;
    int64_t peak;
    int64_t growth_per_second;
    int64_t fence; /* where the writer is killed; PL_UNLIMITED if no fence is armed */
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
    const char *state;   /* "ok", "warning", "deferred", "over" or "evicting" */

    int64_t used_bytes;     /* what counts against the pod's limit */
    int64_t held_bytes;     /* all that it holds on disk, enforced or not */
    int64_t kubelet_bytes;  /* the kubelet's figure, were it fresh */
    int64_t unlinked_bytes; /* of held_bytes */
    int64_t memory_bytes;   /* in Memory emptyDirs; in none of the above */
    int64_t peak_bytes;     /* of used_bytes */
    int64_t inodes;
    int64_t limit_bytes; /* PL_UNLIMITED without one */
    int64_t growth_bytes_per_second;

    struct pl_view_limit *limits; /* in the order in which they are checked */
    size_t limit_count;
    struct pl_view_container *containers;
    size_t container_count;
    struct pl_view_part *parts;
    size_t part_count;
};

struct pl_agent_counters {
    int64_t evictions_total[PL_CAUSE_COUNT][PL_OUTCOME_COUNT];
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
    struct pl_agent_counters counters;
    struct pl_kube_counters api;
    struct pl_reporter_counters reporter;
    const struct pl_report *report; /* filesystems, CSI slots and eviction records; may be NULL */
    struct pl_view_pod *pods;       /* those that have not ended */
    size_t pod_count;
};

/* What the view points to lasts until control returns to the loop. */
int pl_agent_view(struct pl_agent *agent, struct pl_view *ret);
void pl_view_done(struct pl_view *view);

/* As in the view, without building one. */
const char *pl_agent_not_ready(const struct pl_agent *agent);

/* Finds a pod's largest files; -ENOENT if it is not measured here. On success `done` runs exactly
 * once, later: with no files if the pod or the agent goes first. A file's `scope` is its part, as
 * "kind/name" or "kind". */
int pl_agent_survey(struct pl_agent *agent, const char *uid, pl_survey_done *done, void *context);
