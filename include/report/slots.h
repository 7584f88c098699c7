/* How many volumes each CSI driver may attach. A driver leaves the CSINode while it restarts, and
 * the scheduler reads that as no limit, so the last one is remembered. Times are the wall clock's.
 */
#pragma once

#include "report/report.h"

/* Zeroed, it is empty. */
struct pl_slots {
    struct pl_driver_slots *drivers;
    size_t count;
};

/* From a list such as "ebs.csi.aws.com=2,pd.csi.storage.gke.io=1". */
int pl_slots_reserve(struct pl_slots *slots, const char *list, struct pl_error *error);
/* `csi_node` is NULL if there is none. */
int pl_slots_set_csi_node(struct pl_slots *slots, const pl_json *csi_node, int64_t now_ns);
/* Takes the limits that an earlier agent knew and this one does not. */
int pl_slots_recall(struct pl_slots *slots, const struct pl_report *stored);
/* Call once the report has its volumes: completes their drivers, and adds the others. */
int pl_slots_describe(const struct pl_slots *slots, struct pl_report *report, int64_t now_ns);
void pl_slots_done(struct pl_slots *slots);
