/* Refusals in words. */
#pragma once

#include "fit/filter.h"

/* The same for every node and pod, as the scheduler tallies equal reasons. Upstream causes are in
 * its words; NULL for those whose words depend on their subject. */
const char *pl_fit_cause_reason(enum pl_fit_cause cause);
/* One word, for JSON and metrics. */
const char *pl_fit_cause_name(enum pl_fit_cause cause);
const char *pl_fit_freshness_name(enum pl_fit_freshness freshness);

struct pl_fit_memory_text {
    char text[64];
};

/* "; an attach failed 3m ago", or "". The age is coarse, so that equal reasons stay equal. */
struct pl_fit_memory_text pl_fit_memory_text(struct pl_fit_memory memory);

/* New strings, or NULL when memory runs out. */
char *pl_fit_reason(const struct pl_fit_finding *finding);
/* The figures behind it: "needs 3Gi, 1.5Gi of 90Gi left". "" if it has none. */
char *pl_fit_figures(const struct pl_fit_finding *finding);
