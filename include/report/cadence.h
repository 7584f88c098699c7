/* When a report is worth a write. */
#pragma once

#include "base/clock.h"
#include "report/disks.h"
#include "report/report.h"

#define PL_HEARTBEAT_SHORTEST_NS (60 * PL_SECOND)
#define PL_HEARTBEAT_LONGEST_NS (75 * PL_SECOND)
/* Survives two missed heartbeats. */
#define PL_REPORT_LIFETIME_NS (4 * PL_MINUTE)

/* Enough of a report to tell how a later one differs. */
struct pl_report_gist {
    uint64_t facts; /* a hash of all that is not a moving figure */
    uint64_t peaks; /* of the pods' summaries */
    struct pl_gist_figures {
        int64_t available_bytes;
        int64_t headroom_bytes;
        int64_t headroom_inodes;
        int64_t split_bytes[PL_PART_COUNT];
    } filesystems[PL_MAX_DISKS];
};

enum pl_change {
    PL_CHANGE_NONE, /* or too small to matter */
    PL_CHANGE_FIGURES,
    PL_CHANGE_FACTS, /* pods, volumes, limits, thresholds, evictions */
};

struct pl_report_gist pl_report_gist(const struct pl_report *report);
enum pl_change pl_report_change(const struct pl_report_gist *before,
                                const struct pl_report_gist *after);

/* A token bucket. Zeroed, it is full. */
struct pl_cadence {
    int64_t full_at_ns;
    int64_t heartbeat_at_ns;
};

bool pl_cadence_is_due(const struct pl_cadence *cadence, enum pl_change change, int64_t now_ns);
void pl_cadence_wrote(struct pl_cadence *cadence, int64_t now_ns);
