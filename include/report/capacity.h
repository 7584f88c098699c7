#pragma once

#include "node/thresholds.h"
#include "report/disks.h"
#include "report/report.h"
#include "report/sample.h"

#define PL_REPORT_CONSUMERS 10

/* Fills in a report's filesystems, included pods and largest consumers. */
int pl_capacity_describe(const struct pl_disks *disks, const struct pl_thresholds *thresholds,
                         const struct pl_sample *sample, struct pl_report *report);
