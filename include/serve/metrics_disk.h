#pragma once

#include "api/view.h"
#include "base/prometheus.h"

/* The split of each disk, and its growers. */
void pl_metrics_write_disks(struct pl_prometheus *text, const struct pl_view *view);
