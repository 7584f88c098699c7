#pragma once

#include "node/gaps.h"
#include "pods/tracker.h"

/* Adds all that the agent cannot do now, for the node and for each pod. */
int pl_tracker_gaps(const struct pl_tracker *tracker, struct pl_gaps *gaps);
