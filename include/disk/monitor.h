/* Keeps account of the node's whole disks: who makes them grow, and what lies on them besides
 * running pods. It warns when one is filling. Everything here runs on the client's loop. */
#pragma once

#include "api/grower.h"
#include "disk/census.h"
#include "disk/job.h"
#include "disk/ledger.h"
#include "disk/warning.h"
#include "pods/tracker.h"
#include "report/disks.h"
#include "report/reporter.h"

/* In the order of the report's filesystems. */
struct pl_monitored_disk {
    dev_t device;
    char name[24]; /* the device, as the report spells it */
    unsigned roles;
    /* Of what is used, without what XFS holds for writes to come: that comes in leaps. */
    struct pl_trend bytes;
    struct pl_trend inodes;
    int64_t pods_unlinked_bytes;
    int site_error; /* why its files are not followed */
    struct pl_warning_state warning;
    struct pl_warning_state inode_warning;
};

/* It must not move. */
struct pl_disk_monitor {
    struct pl_tracker *tracker;
    const struct pl_reporter *reporter;
    const struct pl_kubelet_state *kubelet;
    struct pl_writes *writes; /* NULL without probes */
    struct event *timer;
    int64_t started_ns; /* on the wall clock */
    int64_t round_ns;   /* when the present round began; 0 between rounds */
    char *node_uid;

    struct pl_monitored_disk disks[PL_MAX_DISKS];
    size_t disk_count;
    struct pl_ledger ledger;
    struct pl_table pods; /* what each held at the last round, by UID */

    struct pl_job reader; /* while it runs, the next three are its own */
    struct pl_disk_site sites[PL_MAX_DISKS];
    struct pl_file_reading *readings;
    size_t reading_count;
    int64_t located_ns;
    int reading_error;

    struct pl_census *census;
    int64_t looked_at_ns;
    struct pl_error images_problem; /* the last one that was logged */
};

/* The arguments must outlive it. */
int pl_disk_monitor_start(struct pl_disk_monitor *monitor, struct pl_tracker *tracker,
                          const struct pl_reporter *reporter,
                          const struct pl_kubelet_state *kubelet, struct pl_writes *writes);
void pl_disk_monitor_done(struct pl_disk_monitor *monitor);
/* Pass on each version of the agent's own Node. */
int pl_disk_monitor_set_node(struct pl_disk_monitor *monitor, const pl_json *node);

/* A directory on the disk with these roles, or NULL if none is known. */
const char *pl_path_on_disk(const struct pl_node_view *view, unsigned roles);
/* The role of the disk on which a scope of this kind lies, or 0 for memory. */
unsigned pl_role_of_scope(enum pl_scope_kind kind);
