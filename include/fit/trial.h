/* Within fit/: one pod against one node, as the filters see it. */
#pragma once

#include "fit/filter.h"

struct pl_fit_trial {
    const struct pl_fit_demand *demand;
    const struct pl_fit_node *node;
    struct pl_fit_findings *findings; /* or NULL */
    struct pl_fit_verdict verdict;
};

static inline void pl_fit_refuse(struct pl_fit_trial *trial, struct pl_fit_finding finding)
{
    if (trial->verdict.cause == PL_FIT_FITS) {
        trial->verdict.cause = finding.cause;
        trial->verdict.memory = finding.memory;
    }
    trial->verdict.unresolvable |= finding.unresolvable;
    if (trial->findings && trial->findings->count < PL_FIT_MAX_FINDINGS)
        trial->findings->items[trial->findings->count++] = finding;
}

static inline void pl_fit_refuse_outright(struct pl_fit_trial *trial, enum pl_fit_cause cause,
                                          const char *subject)
{
    pl_fit_refuse(
        trial, (struct pl_fit_finding){ .cause = cause, .unresolvable = true, .subject = subject });
}

static inline bool pl_fit_is_refused(const struct pl_fit_trial *trial)
{
    return trial->verdict.cause != PL_FIT_FITS;
}

/* NodeUnschedulable, NodeName, TaintToleration and NodeAffinity: see fit/placement.h. */
void pl_fit_check_placement(struct pl_fit_trial *trial);
/* VolumeBinding: see fit/binding.h. */
void pl_fit_check_binding(struct pl_fit_trial *trial);
/* The measured layer's sum of the claims: see fit/capacity.h. */
void pl_fit_check_capacity(struct pl_fit_trial *trial);
