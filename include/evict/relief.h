/* Shows the node to relief's state machine, and keeps its choice. */
#pragma once

#include "enforce/relief.h"
#include "evict/snapshot.h"
#include "pods/tracker.h"
#include "report/reporter.h"

#define PL_RELIEF_FILESYSTEMS 3 /* one for each role, at most */

struct pl_relief {
    const struct pl_relief_options *options;
    const struct pl_reporter *reporter;
    struct pl_eviction_counters *counters;

    struct pl_trend bytes[PL_RELIEF_FILESYSTEMS]; /* of what is used, in the report's order */
    struct pl_trend inodes[PL_RELIEF_FILESYSTEMS];
    size_t filesystem_count;

    struct pl_relief_state state;
    size_t filesystem; /* this and the cause say what the choice or the wait is for */
    enum pl_cause cause;
    char *chosen_uid;
};

void pl_relief_done(struct pl_relief *relief);
/* Call it each second. */
void pl_relief_tick(struct pl_relief *relief, struct pl_tracker *tracker, int64_t now_ns);
/* Replaces the decision if this pod was chosen, its wait is over, and it still qualifies. */
void pl_relief_decide(const struct pl_relief *relief, struct pl_tracked_pod *pod,
                      const struct pl_facts *facts, struct pl_decision *decision);
