#pragma once

#include "pods/tracker.h"
#include "report/sample.h"

/* The tracked pods, as the reporter takes them. */
int pl_agent_sample(const struct pl_tracker *tracker, struct pl_sample *sample);
