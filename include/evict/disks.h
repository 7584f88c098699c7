/* Relates the filesystems of the node's report to the node's directories. */
#pragma once

#include "enforce/judge.h"
#include "pods/node_view.h"
#include "report/report.h"

/* Lowers the input's node_room figures to those of the tightest filesystem, as a pod may write to
 * any of them. `report` may be NULL. */
void pl_disks_limit_room(const struct pl_node_view *view, const struct pl_report *report,
                         struct pl_judge_input *input);
/* Whether files with this device lie on the filesystem. */
bool pl_disk_holds(const struct pl_node_view *view, const struct pl_report_filesystem *disk,
                   dev_t device);
