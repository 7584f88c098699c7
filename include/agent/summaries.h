/* Keeps the summaries of the node's pods in step with the meter. */
#pragma once

#include "history/summaries.h"
#include "pods/tracker.h"

/* Call it after each review: a pod's usage is freed as soon as it has ended. Reviews can come
 * in bursts, so it passes over most of those of a running pod. */
void pl_agent_summarize(struct pl_summaries *summaries, const struct pl_tracked_pod *pod,
                        int64_t now_ns);
void pl_agent_summarize_now(struct pl_summaries *summaries, const struct pl_tracked_pod *pod,
                            int64_t now_ns);
/* Ends those of the pods that are gone, also if they went while no agent ran. */
void pl_agent_end_summaries(struct pl_summaries *summaries, const struct pl_tracker *tracker,
                            int64_t now_ns);
/* Raises a view's peaks to those that an earlier agent saw. */
void pl_agent_restore_peaks(const struct pl_summaries *summaries, struct pl_view *view);
