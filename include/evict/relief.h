/* Shows the node to relief's state machine, and keeps its choice. */
#pragma once

#include "disk/monitor.h"
#include "enforce/relief.h"
#include "evict/snapshot.h"
#include "pods/tracker.h"
#include "report/reporter.h"

struct pl_relief {
    const struct pl_relief_options *options;
    const struct pl_reporter *reporter;
    const struct pl_disk_monitor *disks;
    struct pl_eviction_counters *counters;

    struct pl_relief_state state;
    size_t filesystem; /* this and the cause say what the choice or the wait is for */
    enum pl_cause cause;
    char *chosen_uid;
    struct pl_reclaimable image_bytes, image_inodes;
};

void pl_relief_done(struct pl_relief *relief);
/* Call it each second. */
void pl_relief_tick(struct pl_relief *relief, struct pl_tracker *tracker, int64_t now_ns);
/* Replaces the decision if this pod was chosen, its wait is over, and it still qualifies. */
void pl_relief_decide(const struct pl_relief *relief, struct pl_tracked_pod *pod,
                      const struct pl_facts *facts, struct pl_decision *decision);
/* Whether the pod has written more than the slack since a snapshot, in its own scopes or outside.
 */
bool pl_relief_is_outgrown(const struct pl_relief *relief, const pl_json *snapshot,
                           const struct pl_tracked_pod *pod);
