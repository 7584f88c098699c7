#pragma once

#include "api/view.h"
#include "base/prometheus.h"

/* The families that have a series for each pod, container, volume or scope. */
void pl_metrics_write_pods(struct pl_prometheus *text, const struct pl_view *view);
